/** A deploy's functions come closer together than this, so it is packed once. */
const QUIET_MS = 1000;
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;

/**
 * Says when a pack may be started anew for no call. That loads every member again, and after a restart of the
 * server they come one by one, each with its first call. So the pause doubles for as long as they keep coming.
 */
export class Repacking {
  #changedAt = Number.NEGATIVE_INFINITY;
  #restlessSince = 0;
  #begunAt = Number.NEGATIVE_INFINITY;
  #pauseMs = 0;

  changed(now: number): void {
    if (now - this.#changedAt >= QUIET_MS) this.#restlessSince = now;
    this.#changedAt = now;
  }

  /** Returns whether it may, and if so counts it. */
  begin(now: number): boolean {
    const isQuiet = now - this.#changedAt >= QUIET_MS;
    const isOverdue = now - this.#restlessSince >= LONGEST_PAUSE_MS;
    const sinceMs = now - this.#begunAt;
    if (sinceMs < this.#pauseMs || !(isQuiet || isOverdue)) return false;
    this.#pauseMs =
      sinceMs > 2 * LONGEST_PAUSE_MS ? FIRST_PAUSE_MS : Math.min(LONGEST_PAUSE_MS, 2 * this.#pauseMs);
    this.#begunAt = now;
    this.#restlessSince = now;
    return true;
  }
}
