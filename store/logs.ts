import type { Insertable } from "kysely";
import type { LogQuery } from "../model/api.ts";
import { LIMITS } from "../model/limits.ts";
import type { LogEntry, Logger, LogLine } from "../model/log.ts";
import type { LogSource } from "../model/revision.ts";
import { Batch } from "./batch.ts";
import type { Database, Tables } from "./tables.ts";
import { holding } from "./transactions.ts";

type Row = Insertable<Tables["logs"]>;
type Owner = { org: string; name: string };

/** The newest lines of each project. They are written in batches, so logging never holds up a call. */
export class Logs {
  readonly #database: Database;
  readonly #batch: Batch<Row>;

  constructor(database: Database, logger: Logger) {
    this.#database = database;
    this.#batch = new Batch({
      database,
      subject: "log lines",
      logger,
      insert: (transaction, rows) => transaction.insertInto("logs").values(rows).execute(),
      afterwards: dropOldest,
      lockOf,
    });
  }

  append(revision: LogSource, { level, message, invocationId }: LogEntry): void {
    const { org, project, environment, function: fn, version } = revision;
    const time = new Date().toISOString();
    const row = { org, project, environment, function: fn, version, time, level, message };
    this.#batch.add({ ...row, invocation_id: invocationId ?? null }, message.length);
  }

  /** Oldest first: the newest `limit` lines, or with `after` the next ones. */
  async read(
    { org, name }: Owner,
    { environment, function: fn, invocation_id, after, limit }: LogQuery,
  ): Promise<LogLine[]> {
    await this.flush();
    const lines = await this.#database
      .selectFrom("logs")
      .select(["id", "time", "environment", "function", "version", "invocation_id", "level", "message"])
      .where(({ and }) => and({ org, project: name, environment, function: fn, invocation_id }))
      .where("id", ">", after ?? 0)
      .orderBy("id", after === undefined ? "desc" : "asc")
      .limit(limit)
      .execute();
    return lines.sort((a, b) => a.id - b.id);
  }

  async delete({ org, name }: Owner): Promise<void> {
    await this.flush();
    await holding(this.#database, [lockOf(org)], (transaction) =>
      transaction.deleteFrom("logs").where("org", "=", org).where("project", "=", name).execute(),
    );
  }

  flush(): Promise<void> {
    return this.#batch.flush();
  }
}

/** Readers go on from an id, so an org's lines must be committed in the order of theirs. */
function lockOf(org: string): string {
  return `logs/${org}`;
}

async function dropOldest(transaction: Database, rows: Row[]): Promise<void> {
  for (const { org, project } of new Map(rows.map((row) => [`${row.org}/${row.project}`, row])).values()) {
    const newestDropped = transaction
      .selectFrom("logs")
      .select("id")
      .where(({ and }) => and({ org, project }))
      .orderBy("id", "desc")
      .limit(1)
      .offset(LIMITS.logLinesPerProject);
    await transaction
      .deleteFrom("logs")
      .where(({ and }) => and({ org, project }))
      .where("id", "<=", newestDropped)
      .execute();
  }
}
