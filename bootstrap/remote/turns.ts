import { clearTimeout, setTimeout } from "node:timers";

/** Each request takes a connection. Lambda has 1,024 file descriptors, and one page of a list has 1,000 keys. */
const AT_ONCE = 64;
/** Requests that the network has lost must not hold up the rest. */
const LONGEST_TURN_MS = 5000;

/** Lets only so many requests wait for their answers at once. The others go in the order in which they came. */
export class Turns {
  readonly #waiting: (() => void)[] = [];
  #free = AT_ONCE;

  async take<T>(request: () => Promise<T>): Promise<T> {
    if (this.#free > 0) this.#free -= 1;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    const { promise: over, resolve: end } = Promise.withResolvers<void>();
    const timer = setTimeout(end, LONGEST_TURN_MS).unref();
    void over.then(() => {
      clearTimeout(timer);
      const next = this.#waiting.shift();
      if (next) next();
      else this.#free += 1;
    });
    return request().finally(end);
  }
}
