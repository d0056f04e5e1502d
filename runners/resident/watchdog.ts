import type { Isolation } from "../../sandbox/sandboxes.ts";

/** An idle engine keeps house with less than this between two looks. Over hours that would add up to any limit. */
const HOUSEKEEPING_USEC: Record<Isolation, number> = { none: 1000, bubblewrap: 1000, runsc: 5000 };

/**
 * Decides when an instance has passed its CPU limit. It goes by readings alone, never by the
 * ledger's estimates, so a long quiet stream beside busy calls is never blamed for them.
 */
export class Watchdog {
  readonly #limitMs: number;
  readonly #housekeepingUsec: number;
  #calls = 0;
  #budgetUsec = 0;
  /**
   * These are set at the first look after the event, which errs on the function's side.
   * A period lasts while the instance is idle, or while it is not.
   */
  #periodFromUsec: number | undefined;
  #aloneFromUsec: number | undefined;
  #silentFromUsec: number | undefined;
  #probeFromUsec: number | undefined;
  #lastAuthor: unknown;
  #lastUsec: number;

  constructor(limitMs: number, cpuUsec: number, isolation: Isolation) {
    this.#limitMs = limitMs;
    this.#housekeepingUsec = HOUSEKEEPING_USEC[isolation];
    this.#periodFromUsec = cpuUsec;
    this.#lastUsec = cpuUsec;
  }

  /** `cpuUsec` need be fresh only when the instance goes from idle to busy. `limitMs` is a new call's. */
  callsChanged(calls: number, cpuUsec: number, limitMs = this.#limitMs): void {
    const wasIdle = this.#calls === 0;
    if (wasIdle || calls === 0) {
      this.#periodFromUsec = wasIdle ? cpuUsec : undefined;
      this.#budgetUsec = 0;
      this.#silentFromUsec = undefined;
    }
    if (calls > this.#calls) this.#budgetUsec += limitMs * 1000;
    this.#aloneFromUsec = wasIdle ? cpuUsec : undefined;
    this.#calls = calls;
  }

  /** A spinning call can write output. But if another did since, the thread has changed hands. */
  heardFrom(author: unknown): void {
    if (author !== this.#lastAuthor) this.#silentFromUsec = undefined;
    this.#lastAuthor = author;
  }

  probeAnswered(): void {
    this.#silentFromUsec = undefined;
  }

  /** "probe" asks for a liveness probe. `limitMs` is the largest of those whose calls may have the thread. */
  look(cpuUsec: number, limitMs = this.#limitMs): "fine" | "probe" | "stop" {
    const limitUsec = limitMs * 1000;
    const usedUsec = cpuUsec - this.#lastUsec;
    this.#lastUsec = cpuUsec;
    if (this.#periodFromUsec === undefined) this.#periodFromUsec = cpuUsec;
    else if (this.#calls === 0 && usedUsec < this.#housekeepingUsec) this.#periodFromUsec += usedUsec;
    if (cpuUsec - this.#periodFromUsec > Math.max(limitUsec, this.#budgetUsec)) return "stop";
    if (this.#calls === 0) return "fine";
    if (this.#calls === 1) {
      this.#aloneFromUsec ??= cpuUsec;
      return cpuUsec - this.#aloneFromUsec > limitUsec ? "stop" : "fine";
    }
    this.#silentFromUsec ??= cpuUsec;
    // The probe goes out after a quarter of the limit, and has the whole limit to be answered in.
    const silentUsec = cpuUsec - this.#silentFromUsec;
    if (silentUsec <= limitUsec / 4) {
      this.#probeFromUsec = undefined;
      return "fine";
    }
    this.#probeFromUsec ??= cpuUsec;
    return cpuUsec - this.#probeFromUsec > limitUsec ? "stop" : "probe";
  }
}
