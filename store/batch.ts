import { MIB } from "../model/limits.ts";
import type { Logger } from "../model/log.ts";
import type { Database } from "./tables.ts";

const WRITE_AFTER_MS = 200;
const ROWS_PER_STATEMENT = 500;
/** Of one org, for a disk that can't keep up. One revision's burst of log lines fits. */
const MOST_WAITING_BYTES = 24 * MIB;
const ROW_BYTES = 256;

interface BatchParts<Row> {
  database: Database;
  /** What the rows are, for the server's log. */
  subject: string;
  insert(transaction: Database, rows: Row[]): Promise<unknown>;
  /** In the same transaction, with all the rows. */
  afterwards?(transaction: Database, rows: Row[]): Promise<void>;
  logger: Logger;
}

/** Rows that no call waits for. They are written together, and dropped if an org makes them faster than that. */
export class Batch<Row extends { org: string }> {
  readonly #parts: BatchParts<Row>;
  readonly #waitingBytes = new Map<string, number>();
  #waiting: Row[] = [];
  #timer: NodeJS.Timeout | undefined;
  #written: Promise<void> = Promise.resolve();

  constructor(parts: BatchParts<Row>) {
    this.#parts = parts;
  }

  add(row: Row, textLength: number): void {
    const { org } = row;
    const before = this.#waitingBytes.get(org) ?? 0;
    if (before > MOST_WAITING_BYTES) return;
    const bytes = before + ROW_BYTES + textLength;
    this.#waiting.push(row);
    this.#waitingBytes.set(org, bytes);
    if (bytes > MOST_WAITING_BYTES)
      this.#parts.logger.warn(
        { org },
        `An org makes ${this.#parts.subject} faster than they are stored, and loses some`,
      );
    this.#timer ??= setTimeout(() => this.flush(), WRITE_AFTER_MS);
  }

  /** It never rejects. */
  flush(): Promise<void> {
    const { subject, logger } = this.#parts;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#written = this.#written
      .then(() => this.#write())
      .catch((error) => logger.error({ err: error }, `Some ${subject} could not be stored`));
    return this.#written;
  }

  async #write(): Promise<void> {
    const { database, insert, afterwards } = this.#parts;
    const rows = this.#waiting;
    if (rows.length === 0) return;
    this.#waiting = [];
    this.#waitingBytes.clear();
    await database.transaction().execute(async (transaction) => {
      for (let i = 0; i < rows.length; i += ROWS_PER_STATEMENT)
        await insert(transaction, rows.slice(i, i + ROWS_PER_STATEMENT));
      await afterwards?.(transaction, rows);
    });
  }
}
