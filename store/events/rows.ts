/** What the queue and its dead letters do alike. */
import { randomBytes } from "node:crypto";
import type { CloudEvent } from "../../model/cloud-event.ts";
import { ENTRY_BYTES, refund } from "../data-quota.ts";
import type { Database, Tables } from "../tables.ts";

export const ROWS_PER_STATEMENT = 500;

/** With room for its last error, so that a failure never has to ask the quota. */
export const DELIVERY_BYTES = 4 * ENTRY_BYTES;

let last = 0;

/** They sort in the order of their making. */
export function newId(): string {
  last = Math.max(last + 1, Date.now() * 1000);
  return last.toString(16).padStart(14, "0") + randomBytes(3).toString("hex");
}

export function iso(time: number): string {
  return new Date(time).toISOString();
}

export function* pagesOf<Row>(rows: readonly Row[]): Generator<Row[]> {
  for (let i = 0; i < rows.length; i += ROWS_PER_STATEMENT) yield rows.slice(i, i + ROWS_PER_STATEMENT);
}

export function storedEvent({ attributes, data }: Pick<Tables["events"], "attributes" | "data">): CloudEvent {
  return { attributes: JSON.parse(attributes), data: data ?? undefined };
}

/** With the events that have no other delivery. */
export async function removeDeliveries(transaction: Database, ids: string[]): Promise<void> {
  if (ids.length === 0) return;
  const deliveries = await transaction
    .deleteFrom("deliveries")
    .where("id", "in", ids)
    .returning(["event", "project"])
    .execute();
  const events = await transaction
    .deleteFrom("events")
    .where("id", "in", [...new Set(deliveries.map((it) => it.event))])
    .where(({ not, exists, selectFrom }) =>
      not(exists(selectFrom("deliveries").select("event").whereRef("event", "=", "events.id"))),
    )
    .returning(["project", "bytes"])
    .execute();
  await refundAll(transaction, [...events, ...deliveries.map((it) => ({ ...it, bytes: DELIVERY_BYTES }))]);
}

export async function refundAll(
  transaction: Database,
  rows: { project: string; bytes: number }[],
): Promise<void> {
  for (const [project, its] of Map.groupBy(rows, (row) => row.project)) {
    const bytes = its.reduce((sum, row) => sum + row.bytes, 0);
    await refund(transaction, project, bytes);
  }
}
