import { sql } from "kysely";
import type { Database } from "./tables.ts";

/** The database has one connection, so other users get a turn after this long. */
const LONGEST_GROUP_MS = 20;

interface Waiting {
  /** Resolves with the way to tell its caller. */
  run(transaction: Database): Promise<() => void>;
  reject(error: unknown): void;
}

/** Lets the tasks that wait at one time share a transaction, and so one write to the disk. Callers bound them. */
export class GroupCommit {
  readonly #database: Database;
  /** In the order of their turns. */
  readonly #lines = new Map<string, Waiting[]>();
  #isBusy = false;

  constructor(database: Database) {
    this.#database = database;
  }

  /**
   * Resolves once the task's changes are durable. One that fails changes nothing, and fails no other.
   * Lines take turns, so a long one holds up no other.
   */
  run<T>(line: string, task: (transaction: Database) => Promise<T>): Promise<T> {
    const { promise, resolve, reject } = Promise.withResolvers<T>();
    const run: Waiting["run"] = (transaction) => task(transaction).then((result) => () => resolve(result));
    const waiting = this.#lines.get(line) ?? [];
    waiting.push({ run, reject });
    this.#lines.set(line, waiting);
    if (!this.#isBusy) void this.#drain();
    return promise;
  }

  #next(): Waiting | undefined {
    const [first] = this.#lines;
    if (!first) return undefined;
    const [line, waiting] = first;
    this.#lines.delete(line);
    if (waiting.length > 1) this.#lines.set(line, waiting);
    return waiting.shift();
  }

  async #drain(): Promise<void> {
    this.#isBusy = true;
    for (let first = this.#next(); first; first = this.#next()) {
      const group = [first];
      try {
        const answers = await this.#database.transaction().execute((it) => this.#runGroup(it, group));
        for (const answer of answers) answer();
      } catch (error) {
        for (const { reject } of group) reject(error);
      }
    }
    this.#isBusy = false;
  }

  /** The group grows as it is gone through. */
  async #runGroup(transaction: Database, group: Waiting[]): Promise<(() => void)[]> {
    const endAt = performance.now() + LONGEST_GROUP_MS;
    const answers = [];
    for (const { run, reject } of group) {
      await sql`savepoint task`.execute(transaction);
      try {
        answers.push(await run(transaction));
      } catch (error) {
        reject(error);
        await sql`rollback to savepoint task`.execute(transaction);
      }
      await sql`release savepoint task`.execute(transaction);
      const next = performance.now() < endAt && this.#next();
      if (next) group.push(next);
    }
    return answers;
  }
}
