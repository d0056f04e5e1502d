import { LoamsError } from "./errors.ts";

/** Runs the tasks that share a key one after another. */
export class Serial {
  readonly #queues = new Map<string, { tail: Promise<unknown>; length: number }>();
  readonly #mostWaiting: number;

  constructor(mostWaiting = 64) {
    this.#mostWaiting = mostWaiting;
  }

  async run<T>(key: string, task: () => Promise<T>): Promise<T> {
    const queue = this.#queues.get(key) ?? { tail: Promise.resolve(), length: 0 };
    if (queue.length >= this.#mostWaiting) {
      throw new LoamsError(
        "RATE_LIMITED",
        `${this.#mostWaiting} others are already waiting; try again shortly`,
      );
    }
    this.#queues.set(key, queue);
    queue.length += 1;
    const result = queue.tail.then(task);
    queue.tail = result.catch(() => {});
    try {
      return await result;
    } finally {
      if (--queue.length === 0) this.#queues.delete(key);
    }
  }

  /** Whether a task with this key runs or waits. */
  has(key: string): boolean {
    return this.#queues.has(key);
  }

  /** Resolves when the tasks that are queued now have ended. */
  async idle(): Promise<void> {
    await Promise.all(this.#queues.values().map((queue) => queue.tail));
  }
}
