/** How long an instance in doubt may show no sign of life before it counts as stuck. */
const STUCK_AFTER_MS = 500;

interface DoubtsOptions {
  probe(): Promise<void>;
  onAnswer(): void;
  /** The instance takes no connection, or drops it. */
  onFailure(): void;
}

/**
 * Probes an instance. A call that was cut off may be spinning still, and would then block
 * every call after it. Until a probe or another call shows otherwise, new calls are held back.
 */
export class Doubts {
  readonly #options: DoubtsOptions;
  /** Waiting for a probe that has not gone out yet: one already under way proves nothing new. */
  #unasked: (() => void)[] = [];
  #isProbing = false;
  #holdBack: (PromiseWithResolvers<void> & { since: number }) | undefined;

  constructor(options: DoubtsOptions) {
    this.#options = options;
  }

  /** What a new call should wait for, if anything. */
  get pending(): Promise<void> | undefined {
    return this.#holdBack?.promise;
  }

  get isStuck(): boolean {
    return this.#holdBack !== undefined && performance.now() - this.#holdBack.since > STUCK_AFTER_MS;
  }

  raise(onCleared: () => void): void {
    this.#unasked.push(onCleared);
    this.#holdBack ??= { ...Promise.withResolvers(), since: performance.now() };
    this.probe();
  }

  /** Lets the held calls go on, to this instance or to its successor. */
  lift(): void {
    this.#holdBack?.resolve();
    this.#holdBack = undefined;
  }

  probe(): void {
    if (this.#isProbing) return;
    const asked = this.#unasked;
    this.#unasked = [];
    this.#isProbing = true;
    this.#options.probe().then(() => {
      this.#isProbing = false;
      this.#options.onAnswer();
      for (const onCleared of asked) onCleared();
      if (this.#unasked.length > 0) this.probe();
      if (asked.length > 0) this.lift();
    }, this.#options.onFailure);
  }
}
