import { buffer } from "node:stream/consumers";
import { LRUCache } from "lru-cache";
import { KIB, MIB } from "../../../model/limits.ts";
import type { Span } from "../../../model/static-site.ts";
import { parseRules } from "../../../model/workers/assets-rules.ts";
import { READ_MS, type ReadArtifact, type Stored } from "../pieces.ts";
import { Rules } from "./rules.ts";
import type { ThreadShares } from "./thread-shares.ts";

const MOST_BYTES = 64 * MIB;
/** About how much larger rules are in memory than as JSON. */
const GROWTH = 8;

/** The rules of the sites that were asked last, so that an old deployment does not keep its own in memory. */
export class RuleCache {
  readonly #read: ReadArtifact;
  readonly #shares: ThreadShares;
  readonly #cache = new LRUCache<string, Promise<Rules>>({ maxSize: MOST_BYTES });

  constructor(read: ReadArtifact, shares: ThreadShares) {
    this.#read = read;
    this.#shares = shares;
  }

  async get(artifact: Stored, span: Span): Promise<Rules> {
    const key = `${artifact.org}/${artifact.digest}`;
    const known = this.#cache.get(key);
    if (known) return known;
    // An org with more rules than fit here could have them read and parsed for every request.
    const spend = <T>(work: () => T): T => this.#shares.spend(artifact.org, work);
    const reading = spend(() => buffer(this.#read(artifact, span, AbortSignal.timeout(READ_MS))));
    const rules = reading.then((bytes) => spend(() => new Rules(parseRules(bytes))));
    this.#cache.set(key, rules, { size: KIB + GROWTH * span.length });
    rules.catch(() => this.#cache.delete(key));
    return rules;
  }
}
