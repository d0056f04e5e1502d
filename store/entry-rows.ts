/** The statements on the rows of KV values, objects and multipart uploads. */
import type { Expression, ExpressionBuilder, SqlBool } from "kysely";
import type { Environment } from "../model/names.ts";
import { refund } from "./data-quota.ts";
import type { Database, Tables } from "./tables.ts";

/** One set of keys. A bucket's unfinished uploads are a set of their own, by their ids. */
export interface Shelf {
  org: string;
  project: string;
  environment: Environment;
  kind: Tables["entries"]["kind"];
  store: string;
}

export interface Entry {
  key: string;
  /** New with each write. */
  id: string;
  size: number;
  /** What its service keeps beside the value. */
  details: string;
  expiresAt: Date | undefined;
}

/** With its value, unless that is in blobs. */
export type FoundEntry = Entry & { value: Uint8Array | null };

/** Keys are compared as UTF-8. `from` is within the range, and `before` is not. */
export interface KeyRange {
  from: Uint8Array;
  before: Uint8Array;
}

export type Filter = (row: ExpressionBuilder<Tables, "entries">) => Expression<SqlBool>;

const COLUMNS = ["key", "id", "size", "details", "expires_at"] as const;

export function withKeys(shelf: Shelf, keys: string[]): Filter {
  const bytes = keys.map((key) => Buffer.from(key));
  return (row) => row.and([row.and({ ...shelf }), row("key", "in", bytes)]);
}

const unexpired: Filter = (row) =>
  row.or([row("expires_at", "is", null), row("expires_at", ">", new Date().toISOString())]);

export async function findEntry(
  database: Database,
  shelf: Shelf,
  key: string,
): Promise<FoundEntry | undefined> {
  const row = await database
    .selectFrom("entries")
    .select([...COLUMNS, "value"])
    .where(withKeys(shelf, [key]))
    .where(unexpired)
    .executeTakeFirst();
  return row && { ...entryOf(row), value: row.value };
}

export async function listEntries(
  database: Database,
  shelf: Shelf,
  range: KeyRange,
  limit: number,
): Promise<Entry[]> {
  const rows = await database
    .selectFrom("entries")
    .select(COLUMNS)
    .where(({ and }) => and({ ...shelf }))
    .where("key", ">=", range.from)
    .where("key", "<", range.before)
    .where(unexpired)
    .orderBy("key")
    .limit(limit)
    .execute();
  return rows.map(entryOf);
}

/** Removes and refunds the rows, and returns their ids. */
export async function deleteEntries(transaction: Database, filter: Filter): Promise<string[]> {
  const rows = await transaction
    .deleteFrom("entries")
    .where(filter)
    .returning(["project", "id", "bytes"])
    .execute();
  for (const [project, own] of Map.groupBy(rows, (row) => row.project)) {
    const bytes = own.reduce((sum, row) => sum + row.bytes, 0);
    await refund(transaction, project, bytes);
  }
  return rows.map((row) => row.id);
}

/** Takes the entries' blobs from them, or only those at some positions, and returns the blobs' ids. */
export async function loosenBlobs(
  transaction: Database,
  entries: string[],
  positions?: number[],
): Promise<string[]> {
  if (entries.length === 0 || positions?.length === 0) return [];
  const rows = await transaction
    .updateTable("blobs")
    .set({ entry: null })
    .where("entry", "in", entries)
    .$call((query) => (positions ? query.where("position", "in", positions) : query))
    .returning("id")
    .execute();
  return rows.map((row) => row.id);
}

export interface Part {
  id: string;
  position: number;
  size: number;
  etag: string;
}

export function partsOf(database: Database, entry: string): Promise<Part[]> {
  const parts = database.selectFrom("blobs").select(["id", "position", "size", "etag"]);
  return parts.where("entry", "=", entry).orderBy("position").execute();
}

function entryOf(row: Pick<Tables["entries"], (typeof COLUMNS)[number]>): Entry {
  const { key, id, size, details, expires_at } = row;
  const expiresAt = expires_at === null ? undefined : new Date(expires_at);
  return { key: Buffer.from(key).toString(), id, size, details, expiresAt };
}
