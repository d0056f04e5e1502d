import { LoamsError } from "../../model/errors.ts";
import type { Org } from "../../model/org.ts";
import type { Serial } from "../../model/serial.ts";
import { charge, ENTRY_BYTES, refund } from "../data-quota.ts";
import type { GroupCommit } from "../group-commit.ts";
import type { Database, Tables } from "../tables.ts";
import { addKeys, indexesOf, keysOf, removeKeys } from "./indexes.ts";
import type { CollectionSpace } from "./tables.ts";

export type RecordRow = Tables["records"];

export interface RecordChange {
  id: string;
  data: string;
  schemaVersion: string;
  /** What the record must be at. One that is not there is at 0. */
  revision: number;
}

/** One record at a time. A record and its keys change in one transaction. */
export class Records {
  readonly #database: Database;
  readonly #commits: GroupCommit;
  readonly #turns: Serial;

  constructor(database: Database, commits: GroupCommit, turns: Serial) {
    this.#database = database;
    this.#commits = commits;
    this.#turns = turns;
  }

  get(space: CollectionSpace, id: string): Promise<RecordRow | undefined> {
    return this.#turns.run(space.org, () => find(this.#database, space, id));
  }

  write(
    org: Org,
    space: CollectionSpace,
    { id, data, schemaVersion, revision }: RecordChange,
    now: Date,
  ): Promise<RecordRow> {
    return this.#commits.run(org.name, async (transaction) => {
      const old = await find(transaction, space, id);
      checkRevision(id, old, revision);
      const updated_at = now.toISOString();
      const record: RecordRow = {
        ...keyIn(space, id),
        data,
        updated_at,
        revision: revision + 1,
        schema_version: schemaVersion,
        created_at: old?.created_at ?? updated_at,
        bytes: ENTRY_BYTES + Buffer.byteLength(space.tenant + id + data),
      };
      const indexes = await indexesOf(transaction, space);
      const freed = old ? await remove(transaction, old, indexes) : 0;
      await transaction.insertInto("records").values(record).execute();
      const taken = record.bytes + (await addKeys(transaction, keysOf(record, indexes)));
      await charge(transaction, org, space.project, taken - freed);
      return record;
    });
  }

  /** Resolves with whether there was one. */
  delete(space: CollectionSpace, id: string, revision: number | undefined): Promise<boolean> {
    return this.#commits.run(space.org, async (transaction) => {
      const old = await find(transaction, space, id);
      if (revision !== undefined) checkRevision(id, old, revision);
      if (old)
        await refund(
          transaction,
          space.project,
          await remove(transaction, old, await indexesOf(transaction, space)),
        );
      return old !== undefined;
    });
  }
}

function keyIn({ project, environment, collection, tenant }: Omit<CollectionSpace, "org">, id: string) {
  return { project, environment, collection, tenant, id };
}

function find(database: Database, space: CollectionSpace, id: string): Promise<RecordRow | undefined> {
  return database
    .selectFrom("records")
    .selectAll()
    .where(({ and }) => and(keyIn(space, id)))
    .executeTakeFirst();
}

/** Resolves with what to refund. */
async function remove(
  transaction: Database,
  record: RecordRow,
  indexes: Parameters<typeof keysOf>[1],
): Promise<number> {
  await transaction
    .deleteFrom("records")
    .where(({ and }) => and(keyIn(record, record.id)))
    .execute();
  return record.bytes + (await removeKeys(transaction, keysOf(record, indexes)));
}

function checkRevision(id: string, record: RecordRow | undefined, expected: number): void {
  if ((record?.revision ?? 0) === expected) return;
  const cause = !record
    ? "is not there"
    : expected === 0
      ? "already exists"
      : `is at revision ${record.revision}`;
  throw new LoamsError("CONFLICT", `The record ${JSON.stringify(id)} ${cause}`);
}
