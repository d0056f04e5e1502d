/** The most by which the kernel's CPU counter lags. */
const COUNTER_LAG_MS = 5;

/** Keeps calls that have ended until the counter has caught up with them, then settles them together. */
export class Lingering<Call> {
  readonly #settle: (call: Call) => void;
  #newer = new Set<Call>();
  #older = new Set<Call>();
  #isTurning = false;

  constructor(settle: (call: Call) => void) {
    this.#settle = settle;
  }

  add(call: Call): void {
    (this.#isTurning ? this.#newer : this.#older).add(call);
    if (!this.#isTurning) this.#turnLater();
  }

  delete(call: Call): void {
    this.#newer.delete(call);
    this.#older.delete(call);
  }

  /** Timers run before I/O. The immediate lets a `hold` that is already in the pipe be read first. */
  #turnLater(): void {
    this.#isTurning = true;
    setTimeout(() => setImmediate(() => this.#turn()), COUNTER_LAG_MS);
  }

  #turn(): void {
    const due = this.#older;
    this.#older = this.#newer;
    this.#newer = new Set();
    this.#isTurning = false;
    if (this.#older.size > 0) this.#turnLater();
    for (const call of due) this.#settle(call);
  }
}
