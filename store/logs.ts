import type { Insertable } from "kysely";
import type { LogQuery } from "../model/api.ts";
import { LIMITS, MIB } from "../model/limits.ts";
import type { LogEntry, Logger, LogLine } from "../model/log.ts";
import type { LogSource } from "../model/revision.ts";
import type { Database, Tables } from "./tables.ts";

const WRITE_AFTER_MS = 200;
const ROWS_PER_STATEMENT = 500;
/** Of one org, for a disk that can't keep up. One revision's burst fits. */
const MOST_WAITING_BYTES = 24 * MIB;

type Row = Insertable<Tables["logs"]>;
type Owner = { org: string; name: string };

/** The newest lines of each project. They are written in batches, so logging never holds up a call. */
export class Logs {
  readonly #database: Database;
  readonly #logger: Logger;
  #waiting: Row[] = [];
  readonly #waitingBytes = new Map<string, number>();
  #timer: NodeJS.Timeout | undefined;
  #written: Promise<void> = Promise.resolve();

  constructor(database: Database, logger: Logger) {
    this.#database = database;
    this.#logger = logger;
  }

  append(revision: LogSource, { level, message, invocationId }: LogEntry): void {
    const before = this.#waitingBytes.get(revision.org) ?? 0;
    if (before > MOST_WAITING_BYTES) return;
    const { org, project, environment, function: fn, version } = revision;
    const time = new Date().toISOString();
    this.#waiting.push({
      org,
      project,
      environment,
      function: fn,
      version,
      time,
      level,
      message,
      invocation_id: invocationId ?? null,
    });
    const bytes = before + 256 + message.length;
    this.#waitingBytes.set(org, bytes);
    if (bytes > MOST_WAITING_BYTES)
      this.#logger.warn({ org }, "An org logs faster than is stored, and loses lines");
    this.#timer ??= setTimeout(() => this.flush(), WRITE_AFTER_MS);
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
    await this.#database.deleteFrom("logs").where("org", "=", org).where("project", "=", name).execute();
  }

  flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#written = this.#written
      .then(() => this.#write())
      .catch((error) => this.#logger.error({ err: error }, "Function logs could not be stored"));
    return this.#written;
  }

  async #write(): Promise<void> {
    const rows = this.#waiting;
    if (rows.length === 0) return;
    this.#waiting = [];
    this.#waitingBytes.clear();
    await this.#database.transaction().execute(async (transaction) => {
      for (let i = 0; i < rows.length; i += ROWS_PER_STATEMENT) {
        await transaction
          .insertInto("logs")
          .values(rows.slice(i, i + ROWS_PER_STATEMENT))
          .execute();
      }
      for (const { org, project } of new Map(rows.map((row) => [row.project, row])).values()) {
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
    });
  }
}
