/** The thread that holds the SQLite connection, so that no query or fsync stops the event loop. */
import { DatabaseSync, type SQLInputValue } from "node:sqlite";
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../model/errors.ts";

type Query = { sql: string; parameters: SQLInputValue[] } | "close";
type Answer = { rows: unknown[] } | { error: string };

const path: string = workerData;

// The kernel drops this lock with the process, however that ends. It is a file of its own so
// that other tools can still read the database.
const lock = new DatabaseSync(`${path}.lock`);
lock.exec("pragma journal_mode = off; begin exclusive");

const database = new DatabaseSync(path, { timeout: 5000 });
database.exec("pragma journal_mode = wal; pragma synchronous = full");

parentPort?.on("message", (query: Query) => {
  if (query === "close") {
    database.close();
    lock.close();
    parentPort?.close();
  } else {
    parentPort?.postMessage(answer(query.sql, query.parameters));
  }
});

function answer(sql: string, parameters: SQLInputValue[]): Answer {
  try {
    return { rows: database.prepare(sql).all(...parameters) };
  } catch (error) {
    return { error: messageOf(error) };
  }
}
