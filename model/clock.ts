export interface Clock {
  /** In milliseconds since 1970. */
  now(): number;
  /** Returns the way to call it off. */
  after(ms: number, ring: () => void): () => void;
}

/** Node can't wait longer. Whoever is woken early finds nothing due, and waits again. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: Date.now,
  after(ms, ring) {
    const timer = setTimeout(ring, Math.min(ms, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

/** Rings once, at the earliest of the times that it was set for. */
export class Alarm {
  readonly #clock: Clock;
  readonly #ring: () => void;
  #pending: { at: number; cancel(): void } | undefined;

  constructor(clock: Clock, ring: () => void) {
    this.#clock = clock;
    this.#ring = ring;
  }

  setFor(at: number): void {
    if (this.#pending && this.#pending.at <= at) return;
    this.clear();
    const cancel = this.#clock.after(Math.max(0, at - this.#clock.now()), () => {
      this.#pending = undefined;
      this.#ring();
    });
    this.#pending = { at, cancel };
  }

  clear(): void {
    this.#pending?.cancel();
    this.#pending = undefined;
  }
}
