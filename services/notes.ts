import { LRUCache } from "lru-cache";
import type { LogEntry } from "../model/log.ts";
import { functionKey, type LogSource } from "../model/revision.ts";
import { TokenBucket } from "../model/token-bucket.ts";

const LINES_PER_SECOND = 2;
const LINES_AT_ONCE = 100;

/** Tells a function's log what became of its events and runs, but not so often that its own lines are pushed out. */
export class FunctionNotes {
  readonly #log: (source: LogSource, entry: LogEntry) => void;
  readonly #rates = new LRUCache<string, TokenBucket>({ max: 10_000, memoMethod: () => new TokenBucket() });

  constructor(log: (source: LogSource, entry: LogEntry) => void) {
    this.#log = log;
  }

  write(source: LogSource, entry: LogEntry): void {
    const rate = this.#rates.memo(`${functionKey(source)}/${entry.level}`);
    if (rate.take(performance.now(), LINES_PER_SECOND, LINES_AT_ONCE)) this.#log(source, entry);
  }
}
