import type { Logger } from "../model/log.ts";

const SWEEP_EVERY_MS = 60_000;

/** Removes and refunds one batch of what has expired by `now`, and says whether there may be more. */
export type Sweep = (now: Date) => Promise<boolean>;

/** Clears away what has expired, in batches so that other queries get their turn. */
export class Sweeper {
  readonly #logger: Logger;
  readonly #sweeps: Sweep[] = [];
  #timer: NodeJS.Timeout | undefined;
  #running: Promise<void> | undefined;
  #isClosed = false;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  add(sweep: Sweep): void {
    this.#sweeps.push(sweep);
    this.#timer ??= setInterval(() => void this.run(), SWEEP_EVERY_MS).unref();
  }

  /** Joins the round that is under way, if there is one. */
  run(now = new Date()): Promise<void> {
    this.#running ??= Promise.all(this.#sweeps.map((sweep) => this.#finish(sweep, now))).then(() => {
      this.#running = undefined;
    });
    return this.#running;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearInterval(this.#timer);
    await this.#running;
  }

  async #finish(sweep: Sweep, now: Date): Promise<void> {
    try {
      for (let hasMore = true; hasMore && !this.#isClosed; ) hasMore = await sweep(now);
    } catch (error) {
      this.#logger.error({ err: error }, "Expired data could not be removed");
    }
  }
}
