import { LIMITS } from "../../model/limits.ts";
import type { Logger } from "../../model/log.ts";
import type { Placement } from "../../model/revision.ts";
import { type Execution, type ExecutionQuery, timeOf } from "../../model/typed/execution.ts";
import { Batch } from "../batch.ts";
import type { Database, Tables } from "../tables.ts";
import { holding } from "../transactions.ts";
import { type Filter, newestIds } from "./execution-search.ts";
import {
  drain,
  horizonOf,
  newest,
  oldestOf,
  REMOVED_AT_ONCE,
  type Retention,
  type Span,
  spanOf,
} from "./history.ts";

type Row = Tables["executions"];
type Owner = Pick<Placement, "org" | "project">;
type Details = Omit<Execution, keyof Row | "started_at">;

export class Executions {
  readonly #database: Database;
  readonly #batch: Batch<Row>;

  constructor(database: Database, logger: Logger) {
    this.#database = database;
    this.#batch = new Batch({
      database,
      subject: "executions",
      logger,
      insert: (transaction, rows) =>
        transaction
          .insertInto("executions")
          .values(rows)
          .onConflict((conflict) => conflict.doNothing())
          .execute(),
    });
  }

  add({ org, project }: Owner, execution: Execution): void {
    const { id, root_id, environment, function: fn, source, status, started_at: _, ...more } = execution;
    const { correlation_id, endpoint, schedule, ...rest } = more;
    const details = JSON.stringify(rest satisfies Details);
    const row: Row = {
      id,
      org,
      project,
      environment,
      function: fn,
      source,
      status,
      correlation_id,
      endpoint,
      schedule,
      details,
      tenant: rest.caller.tenant,
      root_id: root_id === id ? null : root_id,
    };
    this.#batch.add(row, details.length);
  }

  /** Newest first. */
  async list({ org, project }: Owner, query: ExecutionQuery): Promise<Execution[]> {
    const { since, before, limit, ...asked } = query;
    const [filter, span] = [{ ...asked, org, project }, spanOf({ since, before })];
    const { tenant, correlation_id } = filter;
    await this.flush();
    const rows = await this.#firstOfCorrelation(filter, span);
    // No index has both, so the correlation id's executions are gone through for the tenant's.
    const step = tenant !== undefined && correlation_id !== undefined ? LIMITS.recordsPerPage : limit;
    const wanted = rows.length + limit;
    for (let to: string | undefined = span.to; to !== undefined && rows.length < wanted; ) {
      const ids: string[] = await newestIds(this.#database, filter, { ...span, to }, step);
      if (ids.length === 0) break;
      const found = await this.#all().where("id", "in", ids).execute();
      rows.push(...found.filter((row) => tenant === undefined || row.tenant === tenant));
      to = ids[step - 1];
    }
    return newest(rows, limit).map(executionOf);
  }

  /** The executions that share a root with this one, oldest first. It is itself always among them, if it is kept. */
  async tree({ org, project }: Owner, id: string): Promise<Execution[]> {
    await this.flush();
    const all = this.#all();
    const isOwn = (row: Row): boolean => row.org === org && row.project === project;
    const asked = await all.where("id", "=", id).executeTakeFirst();
    if (!asked || !isOwn(asked)) return [];
    const root = asked.root_id ?? id;
    const rows = [
      ...(await all.where("id", "=", root).execute()),
      ...(await all.where("root_id", "=", root).limit(LIMITS.recordsPerPage).execute()),
      asked,
    ];
    const distinct = new Map(rows.filter(isOwn).map((row) => [row.id, executionOf(row)]));
    return [...distinct.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
  }

  async expire(org: string, retention: Retention, now: Date): Promise<void> {
    const upTo = await horizonOf(this.#database, "executions", { org }, retention, now);
    const oldest = oldestOf(this.#database, "executions", { org }, upTo);
    await drain(oldest, () => this.#remove(org, oldest));
  }

  /** By time, since those of one time share their pages. */
  async delete({ org, project }: Owner): Promise<void> {
    await this.flush();
    for (let span = spanOf({}); ; ) {
      const ids = await newestIds(this.#database, { org, project }, span, REMOVED_AT_ONCE);
      const last = ids.at(-1);
      if (last === undefined) return;
      await this.#remove(org, ids);
      span = { ...span, to: last };
    }
  }

  flush(): Promise<void> {
    return this.#batch.flush();
  }

  /** A call that is given no correlation id has its own id for one. */
  async #firstOfCorrelation(filter: Filter, { from, to }: Span): Promise<Row[]> {
    const id = filter.correlation_id;
    if (id === undefined || id < from || id >= to) return [];
    return this.#all()
      .where(({ and }) => and({ ...filter, id }))
      .execute();
  }

  #all() {
    return this.#database.selectFrom("executions").selectAll();
  }

  #remove(org: string, ids: string[] | ReturnType<typeof oldestOf>): Promise<unknown[]> {
    return holding(this.#database, [`executions/${org}`], (transaction) =>
      transaction.deleteFrom("executions").where("id", "in", ids).returning("id").execute(),
    );
  }
}

function executionOf({ org: _, project: __, tenant: ___, details, root_id, ...columns }: Row): Execution {
  const rest: Details = JSON.parse(details);
  return { ...columns, started_at: timeOf(columns.id), root_id: root_id ?? columns.id, ...rest };
}
