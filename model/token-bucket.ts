/** A rate limit that allows bursts. The caller passes the time, in milliseconds of a monotonic clock. */
export class TokenBucket {
  #tokens = Number.POSITIVE_INFINITY;
  #refilledAt = 0;

  /** Takes one token if there is one. The rate is an argument so that a changed quota holds at once. */
  take(now: number, perSecond: number, burst = perSecond): boolean {
    this.#tokens = Math.min(burst, this.#tokens + ((now - this.#refilledAt) * perSecond) / 1000);
    this.#refilledAt = now;
    if (this.#tokens < 1) return false;
    this.#tokens -= 1;
    return true;
  }
}
