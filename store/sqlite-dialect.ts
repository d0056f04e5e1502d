import { once } from "node:events";
import { extname } from "node:path";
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

/** Kysely over `node:sqlite` in a worker thread. Kysely hands its one connection to one user at a time. */
export function sqliteDialect(path: string, readOnly = false): Dialect {
  return {
    createDriver: () => new WorkerDriver(path, readOnly),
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
  #failure: unknown;

  constructor(path: string, readOnly: boolean) {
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
    this.#worker.postMessage(query);
    const [answer] = await once(this.#worker, "message");
    if ("error" in answer) throw new Error(answer.error);
    return answer;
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

  async releaseConnection(): Promise<void> {}

  async beginTransaction(): Promise<void> {
    await this.executeQuery(CompiledQuery.raw("begin immediate"));
  }

  async commitTransaction(): Promise<void> {
    await this.executeQuery(CompiledQuery.raw("commit"));
  }

  async rollbackTransaction(): Promise<void> {
    await this.executeQuery(CompiledQuery.raw("rollback"));
  }

  async destroy(): Promise<void> {
    this.#failure ??= new Error("The database is closed");
    this.#worker.postMessage("close");
    await this.#exited;
  }
}
