/** What executions and the audit log have in common: ids that sort by time, pages, and an end to their keeping. */
import type { ExpressionBuilder } from "kysely";
import { firstIdAt } from "../../model/typed/execution.ts";
import type { Database, Tables } from "../tables.ts";

/** Rows that one statement looks at, so that a filter which few rows pass keeps nobody from the database. */
const WINDOW = 10_000;
export const REMOVED_AT_ONCE = 1000;
const AFTER_EVERY_ID = "g";

export type History = "executions" | "audit";

/** The first columns of an index that ends in the id. */
export type Scope = { org: string; kind?: Tables["audit"]["kind"] };

function within(scope: Scope) {
  return (row: ExpressionBuilder<Tables, History>) => row.and(scope);
}

/** The id that has so many newer ones in the scope, below `before`. */
async function idAfter(
  database: Database,
  table: History,
  scope: Scope,
  count: number,
  before = AFTER_EVERY_ID,
): Promise<string | undefined> {
  const ids = database.selectFrom(table).select("id").where(within(scope)).where("id", "<", before);
  return (await ids.orderBy("id", "desc").limit(1).offset(count).executeTakeFirst())?.id;
}

/** Ids or keys, from one up to but without another. */
export interface Span {
  from: string;
  to: string;
}

interface Paging {
  since?: string | undefined;
  before?: string | undefined;
  limit: number;
}

export function spanOf({ since, before = AFTER_EVERY_ID }: Omit<Paging, "limit">): Span {
  return { from: since === undefined ? "" : firstIdAt(Math.max(0, Date.parse(since))), to: before };
}

export function newest<Row extends { id: string }>(rows: Row[], limit: number): Row[] {
  return rows.toSorted((a, b) => (a.id < b.id ? 1 : -1)).slice(0, limit);
}

/** Newest first. `read` gives the newest of the rows that pass the filter, from one id up to but without another. */
export async function pageOf<Row>(
  database: Database,
  table: History,
  scope: Scope,
  paging: Paging,
  read: (from: string, to: string, limit: number) => Promise<Row[]>,
): Promise<Row[]> {
  const { limit } = paging;
  const { from: oldest, to: before } = spanOf(paging);
  const page: Row[] = [];
  for (let to = before; page.length < limit && to > oldest; ) {
    const from = later(oldest, await idAfter(database, table, scope, WINDOW, to));
    page.push(...(await read(from, to, limit - page.length)));
    to = from;
  }
  return page;
}

/** The ids of one statement's worth of a scope's oldest rows. */
export function oldestOf(database: Database, table: History, scope: Scope, upTo: string) {
  const ids = database.selectFrom(table).select("id").where(within(scope)).where("id", "<=", upTo);
  return ids.orderBy("id").limit(REMOVED_AT_ONCE);
}

/** Calls `remove` until it has left none of `oldest`. Mostly there are none, and then no lock is taken. */
export async function drain(
  oldest: ReturnType<typeof oldestOf>,
  remove: () => Promise<unknown[]>,
): Promise<void> {
  if (!(await oldest.limit(1).executeTakeFirst())) return;
  while ((await remove()).length === REMOVED_AT_ONCE);
}

export interface Retention {
  days: number;
  /** Of one org. */
  count?: number;
}

/** The newest id that is no longer kept. */
export async function horizonOf(
  database: Database,
  table: History,
  scope: Scope,
  { days, count }: Retention,
  now: Date,
): Promise<string> {
  const byAge = firstIdAt(Math.max(0, now.getTime() - days * 86_400_000));
  const byCount = count === undefined ? undefined : await idAfter(database, table, scope, count);
  return later(byAge, byCount);
}

function later(id: string, other: string | undefined): string {
  return other !== undefined && other > id ? other : id;
}
