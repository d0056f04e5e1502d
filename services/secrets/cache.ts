import { LRUCache } from "lru-cache";
import { LIMITS, MIB } from "../../model/limits.ts";

/** For a failure, which includes a secret that has no value. */
const FAILURE_KEPT_MS = 5000;
const MOST_SIZE = 32 * MIB;
const ENTRY_SIZE = 1024;

interface Entry {
  result: Promise<string>;
  /** Never, while it is being fetched. */
  expiresAt: number;
}

/** In memory only. All who miss a key at once share one fetch, which must have a deadline of its own. */
export class SecretCache {
  readonly #entries = new LRUCache<string, Entry>({ maxSize: MOST_SIZE });
  readonly #now: () => number;

  constructor(now: () => number) {
    this.#now = now;
  }

  find(key: string): Promise<string> | undefined {
    const entry = this.#entries.get(key);
    return entry && this.#now() < entry.expiresAt ? entry.result : undefined;
  }

  fill(key: string, result: Promise<string>): Promise<string> {
    const startedAt = this.#now();
    const entry = { result, expiresAt: Number.POSITIVE_INFINITY };
    this.#entries.set(key, entry, { size: ENTRY_SIZE });
    // What was dropped while it was being fetched may be out of date already, and does not come back.
    const settle = (expiresAt: number, size: number): void => {
      if (this.#entries.peek(key) === entry) this.#entries.set(key, { result, expiresAt }, { size });
    };
    result.then(
      (value) => settle(startedAt + LIMITS.secretCacheMs, ENTRY_SIZE + value.length),
      () => settle(this.#now() + FAILURE_KEPT_MS, ENTRY_SIZE),
    );
    return result;
  }

  drop(key: string): void {
    this.#entries.delete(key);
  }

  dropUnder(prefix: string): void {
    for (const key of [...this.#entries.keys()]) if (key.startsWith(prefix)) this.drop(key);
  }
}
