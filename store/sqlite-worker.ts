/** The thread that holds a SQLite connection, so that no query or fsync stops the event loop. */
import { dirname } from "node:path";
import { DatabaseSync, type SQLInputValue, type SQLOutputValue, type StatementSync } from "node:sqlite";
import { parentPort, workerData } from "node:worker_threads";
import { LRUCache } from "lru-cache";
import { messageOf } from "../model/errors.ts";
import { MIB } from "../model/limits.ts";

/** A paged query gives its first rows, and "more" the next, until there are none. */
type Query = { sql: string; parameters: SQLInputValue[]; paged?: true } | "more" | "close";
type Row = Record<string, SQLOutputValue>;

export interface Failure {
  error: string;
  /** SQLite's primary result code. */
  code: number;
  /** After some errors, as on a full disk, SQLite ends the transaction by itself. */
  hasRolledBack: boolean;
}

const PAGE = { rows: 1000, bytes: MIB };
/** Preparing a statement costs more than running most. A longer one has a list of rows, and seldom comes again. */
const LONGEST_KEPT = 2048;

const { path, readOnly }: { path: string; readOnly: boolean } = workerData;

// The kernel drops this lock with the process, however that ends. It is a file of its own so
// that other tools can still read the database.
const lock = readOnly ? undefined : new DatabaseSync(`${path}.lock`);
lock?.exec("pragma journal_mode = off; begin exclusive");

const database = new DatabaseSync(path, { timeout: 5000, readOnly });
if (!readOnly) {
  // The log grows while a backup reads, and is cut back to this size afterwards.
  database.exec(
    `pragma journal_mode = wal; pragma synchronous = full; pragma journal_size_limit = ${64 * MIB}`,
  );
  // Sorts and savepoints spill rows into files, which would otherwise depend on a second disk.
  database.exec(`pragma temp_store_directory = '${dirname(path).replaceAll("'", "''")}'`);
}

const prepared = new LRUCache<string, StatementSync>({
  max: 500,
  memoMethod: (sql) => database.prepare(sql),
});
let cursor: Iterator<Row> | undefined;

parentPort?.on("message", (query: Query) => {
  if (query === "close") {
    database.close();
    lock?.close();
    parentPort?.close();
    return;
  }
  const wasInTransaction = database.isTransaction;
  try {
    if (query === "more") return parentPort?.postMessage({ rows: nextPage() });
    const isKept = !query.paged && query.sql.length <= LONGEST_KEPT;
    const statement = isKept ? prepared.memo(query.sql) : database.prepare(query.sql);
    cursor = query.paged && statement.iterate(...query.parameters);
    parentPort?.postMessage({ rows: cursor ? nextPage() : statement.all(...query.parameters) });
  } catch (error) {
    const failure: Failure = {
      error: messageOf(error),
      code: Number(Object(error).errcode) & 0xff,
      hasRolledBack: wasInTransaction && !database.isTransaction,
    };
    parentPort?.postMessage(failure);
  }
});

function nextPage(): Row[] {
  const rows: Row[] = [];
  for (let bytes = 0; cursor && rows.length < PAGE.rows && bytes < PAGE.bytes; ) {
    const { value: row, done } = cursor.next();
    if (done) {
      cursor = undefined;
    } else {
      rows.push(row);
      for (const value of Object.values(row))
        if (typeof value === "string" || value instanceof Uint8Array) bytes += value.length;
    }
  }
  return rows;
}
