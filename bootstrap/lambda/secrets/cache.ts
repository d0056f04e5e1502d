import { LIMITS } from "../../../model/limits.ts";
import { ServiceError } from "../../env/ask.ts";

const FAILURE_KEPT_MS = 5000;
const LASTING = ["NOT_FOUND", "FORBIDDEN", "CONFIGURATION_ERROR", "VALIDATION_ERROR"];

interface Entry {
  stamp: string | undefined;
  result: Promise<string>;
  /** Never, while it is being fetched. */
  expiresAt: number;
}

/** Whether a failure says nothing about the secret itself. */
export function isPassing(error: unknown): boolean {
  return !(error instanceof ServiceError && LASTING.includes(error.code));
}

/** Has an entry for each declared name. All who miss one at once share a fetch. */
export class SecretCache {
  readonly #entries = new Map<string, Entry>();
  readonly #now: () => number;

  /** The clock must go on while the environment is frozen. */
  constructor(now: () => number) {
    this.#now = now;
  }

  read(name: string, stamp: string | undefined, fetch: () => Promise<string>): Promise<string> {
    const last = this.#entries.get(name);
    const known = last?.stamp === stamp ? last : undefined;
    if (known && this.#now() < known.expiresAt) return known.result;

    // As on a node, an instance outlives its store's outage with the value that it has.
    const result = fetch().catch((error: unknown) =>
      known && isPassing(error) ? known.result.catch(() => Promise.reject(error)) : Promise.reject(error),
    );
    const entry = { stamp, result, expiresAt: Number.POSITIVE_INFINITY };
    const keepFor = (ms: number) => (): void => {
      entry.expiresAt = this.#now() + ms;
    };
    result.then(keepFor(LIMITS.secretCacheMs), keepFor(FAILURE_KEPT_MS));
    this.#entries.set(name, entry);
    return result;
  }
}
