import { LIMITS } from "../../model/limits.ts";
import type { LogEntry } from "../../model/log.ts";
import { CUT_MARK } from "../../model/redactor.ts";
import { TokenBucket } from "../../model/token-bucket.ts";
import type { Stacks } from "./stacks.ts";

const DROPS_TOLD_AFTER_MS = 1000;

/** Bounds what one revision writes to its log, keeps it in order, and says how much was left out. */
export class FunctionLog {
  /** Resolves when all that has been logged so far is written. */
  written: Promise<void> = Promise.resolve();
  readonly #write: (entry: LogEntry) => void;
  readonly #stacks: Pick<Stacks, "rewrite">;
  readonly #bucket = new TokenBucket();
  #waiting = 0;
  #dropped = 0;

  constructor(stacks: Pick<Stacks, "rewrite">, write: (entry: LogEntry) => void) {
    this.#stacks = stacks;
    this.#write = write;
  }

  /** What the platform has to say about the function is never dropped. */
  platform(message: string, level: LogEntry["level"] = "error"): void {
    this.written = this.written.then(() => this.#write({ level, message }));
  }

  console({ level, message, invocationId }: LogEntry): void {
    const { logLinesPerSecond, logLinesBurst, logLineLength } = LIMITS;
    if (
      this.#waiting >= logLinesBurst ||
      !this.#bucket.take(performance.now(), logLinesPerSecond, logLinesBurst)
    ) {
      if (this.#dropped++ === 0) setTimeout(() => this.#tellDrops(), DROPS_TOLD_AFTER_MS).unref();
      return;
    }
    this.#waiting += 1;
    this.written = this.written.then(async () => {
      const text = (await this.#stacks.rewrite(message.slice(0, logLineLength))).slice(0, logLineLength);
      this.#waiting -= 1;
      this.#write({ level, invocationId, message: message.length > logLineLength ? text + CUT_MARK : text });
    });
  }

  #tellDrops(): void {
    this.platform(
      `${this.#dropped} lines were dropped; a function may log ${LIMITS.logLinesPerSecond} a second`,
      "warn",
    );
    this.#dropped = 0;
  }
}
