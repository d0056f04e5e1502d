import { LIMITS } from "../../model/limits.ts";
import type { LogEntry } from "../../model/log.ts";
import { TokenBucket } from "../../model/token-bucket.ts";

const DROPS_TOLD_AFTER_MS = 1000;

/** Bounds what one revision writes to its log, and says how much was left out. */
export class FunctionLog {
  readonly #write: (entry: LogEntry) => void;
  readonly #bucket = new TokenBucket();
  #dropped = 0;

  constructor(write: (entry: LogEntry) => void) {
    this.#write = write;
  }

  /** What the platform has to say about the function is never dropped. */
  platform(message: string): void {
    this.#write({ level: "error", message });
  }

  /** `rewrite` is only run on a line that is kept. */
  console({ level, message, invocationId }: LogEntry, rewrite: (message: string) => string): void {
    if (this.#bucket.take(performance.now(), LIMITS.logLinesPerSecond, LIMITS.logLinesBurst)) {
      const text = rewrite(message.slice(0, LIMITS.logLineLength)).slice(0, LIMITS.logLineLength);
      const isCut = message.length > LIMITS.logLineLength;
      this.#write({ level, invocationId, message: isCut ? `${text}… (cut)` : text });
    } else if (this.#dropped++ === 0) {
      setTimeout(() => this.#tellDrops(), DROPS_TOLD_AFTER_MS).unref();
    }
  }

  #tellDrops(): void {
    const message = `${this.#dropped} lines were dropped; a function may log ${LIMITS.logLinesPerSecond} a second`;
    this.#dropped = 0;
    this.#write({ level: "warn", message });
  }
}
