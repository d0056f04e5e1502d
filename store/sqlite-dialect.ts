import { once } from "node:events";
import { dirname, extname } from "node:path";
import { Worker } from "node:worker_threads";
import {
  CompiledQuery,
  type DatabaseConnection,
  type Dialect,
  type Driver,
  type QueryResult,
  SqliteAdapter,
  SqliteIntrospector,
  SqliteQueryCompiler,
} from "kysely";
import { type FullDisk, hasNoRoom } from "./full-disk.ts";
import type { Failure } from "./sqlite-worker.ts";

/** https://www.sqlite.org/rescode.html */
const SQLITE_IOERR = 10;
const SQLITE_FULL = 13;
const SQLITE_CANTOPEN = 14;

/** Kysely over `node:sqlite` in a worker thread. Kysely hands its one connection to one user at a time. */
export function sqliteDialect(path: string, fullDisk: FullDisk, readOnly = false): Dialect {
  return {
    createDriver: () => new WorkerDriver(path, fullDisk, readOnly),
    createQueryCompiler: () => new SqliteQueryCompiler(),
    createAdapter: () => new TransactionalAdapter(),
    createIntrospector: (database) => new SqliteIntrospector(database),
  };
}

/** So that a migration that is killed leaves nothing half done. */
class TransactionalAdapter extends SqliteAdapter {
  override get supportsTransactionalDdl(): boolean {
    return true;
  }
}

class WorkerDriver implements Driver, DatabaseConnection {
  readonly #worker: Worker;
  readonly #exited: Promise<unknown>;
  readonly #folder: string;
  readonly #fullDisk: FullDisk;
  #failure: unknown;
  /** Why SQLite has ended the transaction. Its further statements fail too, or each would be committed alone. */
  #abortedBy: Error | undefined;

  constructor(path: string, fullDisk: FullDisk, readOnly: boolean) {
    this.#folder = dirname(path);
    this.#fullDisk = fullDisk;
    const source = new URL(`./sqlite-worker${extname(import.meta.url)}`, import.meta.url);
    this.#worker = new Worker(source, {
      workerData: { path, readOnly },
      execArgv: ["--disable-warning=ExperimentalWarning"],
    });
    this.#exited = new Promise((resolve) => this.#worker.once("exit", resolve));
    this.#worker.on("error", (error) => {
      this.#failure = error;
    });
  }

  async #ask<Row>(query: object | "more"): Promise<QueryResult<Row>> {
    if (this.#failure) throw this.#failure;
    if (this.#abortedBy) throw this.#abortedBy;
    this.#worker.postMessage(query);
    const [answer] = await once(this.#worker, "message");
    if (!("error" in answer)) return answer;
    const error = this.#errorOf(answer);
    if (answer.hasRolledBack) this.#abortedBy = error;
    throw error;
  }

  #errorOf({ error, code }: Failure): Error {
    if (code === SQLITE_FULL || (code === SQLITE_CANTOPEN && hasNoRoom(this.#folder)))
      return this.#fullDisk.refusal();
    // The log's index grows only after a commit is in the log, where a recovery would find it.
    if (code === SQLITE_IOERR && hasNoRoom(this.#folder)) return this.#fullDisk.refusal(true);
    return new Error(error);
  }

  executeQuery<Row>({ sql, parameters }: CompiledQuery): Promise<QueryResult<Row>> {
    return this.#ask({ sql, parameters });
  }

  async *streamQuery<Row>({ sql, parameters }: CompiledQuery): AsyncIterableIterator<QueryResult<Row>> {
    let page = await this.#ask<Row>({ sql, parameters, paged: true });
    for (; page.rows.length > 0; page = await this.#ask("more")) yield page;
  }

  async init(): Promise<void> {}

  async acquireConnection(): Promise<DatabaseConnection> {
    return this;
  }

  async releaseConnection(): Promise<void> {
    this.#abortedBy = undefined;
  }

  async beginTransaction(): Promise<void> {
    await this.executeQuery(CompiledQuery.raw("begin immediate"));
  }

  async commitTransaction(): Promise<void> {
    await this.executeQuery(CompiledQuery.raw("commit"));
  }

  async rollbackTransaction(): Promise<void> {
    if (!this.#abortedBy) await this.executeQuery(CompiledQuery.raw("rollback"));
  }

  async destroy(): Promise<void> {
    this.#failure ??= new Error("The database is closed");
    this.#worker.postMessage("close");
    await this.#exited;
  }
}
