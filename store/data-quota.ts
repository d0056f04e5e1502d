/** One quota for all that an org's functions store. */
import { LoamsError } from "../model/errors.ts";
import { MIB } from "../model/limits.ts";
import type { Org } from "../model/org.ts";
import type { Database } from "./tables.ts";

/** What each entry counts for beyond its own bytes, so that empty ones are not free. */
export const ENTRY_BYTES = 128;

/** To be called in the transaction that stores the bytes. Throws if they would pass the quota. */
export async function charge(transaction: Database, org: Org, project: string, bytes: number): Promise<void> {
  if (bytes <= 0) return refund(transaction, project, -bytes);
  // The project may have gone while the bytes were on their way.
  const owned = transaction
    .selectFrom("projects")
    .select("name")
    .where("name", "=", project)
    .where("org", "=", org.name);
  if (!(await owned.executeTakeFirst())) throw projectIsGone();
  if ((await bytesStoredBy(transaction, org.name)) + bytes > org.policy.data_mb * MIB) {
    const remedy = "delete some, or ask the operator for more";
    throw new LoamsError("FORBIDDEN", `The org's data would pass its ${org.policy.data_mb} MB; ${remedy}`);
  }
  await transaction
    .insertInto("data_usage")
    .values({ project, org: org.name, bytes })
    .onConflict((conflict) =>
      conflict.column("project").doUpdateSet((row) => ({ bytes: row("data_usage.bytes", "+", bytes) })),
    )
    .execute();
}

/** To be called in the transaction that removes the bytes. */
export async function refund(transaction: Database, project: string, bytes: number): Promise<void> {
  if (bytes === 0) return;
  await transaction
    .updateTable("data_usage")
    .set((row) => ({ bytes: row("bytes", "-", bytes) }))
    .where("project", "=", project)
    .execute();
}

export async function bytesStoredBy(database: Database, org: string): Promise<number> {
  const { bytes } = await database
    .selectFrom("data_usage")
    .select(({ fn }) => fn.sum<number | null>("bytes").as("bytes"))
    .where("org", "=", org)
    .executeTakeFirstOrThrow();
  return Number(bytes);
}

export function projectIsGone(): LoamsError {
  return new LoamsError("FORBIDDEN", "The function's project has been deleted");
}
