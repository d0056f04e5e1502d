import { LRUCache } from "lru-cache";
import { sha256 } from "../../model/digest.ts";
import { LoamsError } from "../../model/errors.ts";
import { Serial } from "../../model/serial.ts";
import { type Claims, Verdict } from "./biscuit-jobs.ts";
import { BiscuitThread, JobFailed } from "./biscuit-thread.ts";
import type { Label } from "./label.ts";

const CHECK_MS = 1000;
const MOST_WAITING_PER_ORG = 1000;
/** How long an org whose token has stalled the thread gets no turn in it. */
const REST_MS = 10_000;

interface Known {
  org: string;
  verdict: Promise<Verdict>;
  /** Biscuit tells time in seconds, so whatever a holder's block says of it holds for the second of the check. */
  second: number;
}

/** What the Biscuits of labelled tokens say. Orgs take turns in the thread, as do the tokens of an org. */
export class Verdicts {
  readonly #thread = new BiscuitThread(CHECK_MS);
  readonly #known = new LRUCache<string, Known>({ max: 10_000 });
  readonly #resting = new LRUCache<string, true>({ max: 10_000, ttl: REST_MS });
  readonly #byLabel = new Serial();
  readonly #byOrg = new Serial(MOST_WAITING_PER_ORG);

  /** What this server has just signed needs no check. Returns the way to free its place. */
  remember(label: Label, biscuit: string, claims: Claims): () => void {
    const key = keyOf(label, biscuit);
    const verdict = Promise.resolve({ claims, isAttenuated: false });
    this.#known.set(key, { org: label.org, verdict, second: 0 });
    return () => void this.#known.delete(key);
  }

  async of(label: Label, biscuit: string, now: number): Promise<Verdict> {
    const key = keyOf(label, biscuit);
    const second = Math.floor(now / 1000);
    const known = this.#known.get(key);
    if (known) {
      const verdict = await known.verdict;
      if (known.second === second || !verdict?.isAttenuated) return verdict;
      if (this.#known.peek(key) !== known) return this.of(label, biscuit, Date.now());
    }
    const { id, org } = label;
    const verdict = this.#byLabel.run(id, () => this.#byOrg.run(org, () => this.#check(label, biscuit, now)));
    this.#known.set(key, { org, verdict, second });
    verdict.catch(() => this.#known.delete(key));
    return verdict;
  }

  forget(org: string): void {
    for (const [key, known] of [...this.#known.entries()]) if (known.org === org) this.#known.delete(key);
  }

  close(): Promise<void> {
    return this.#thread.close();
  }

  async #check({ org, key }: Label, biscuit: string, now: number): Promise<Verdict> {
    if (this.#resting.has(org)) {
      const retryAfterSeconds = Math.ceil(this.#resting.getRemainingTTL(org) / 1000);
      const message = "One of the org's sandbox tokens took too long to check; try again shortly";
      throw new LoamsError("RATE_LIMITED", message, { retryAfterSeconds });
    }
    try {
      return Verdict.parse(await this.#thread.run({ check: { seed: key.seed, biscuit, now } }));
    } catch (error) {
      if (!(error instanceof JobFailed)) throw error;
      this.#resting.set(org, true);
      // No verdict is kept, since the fault may have been a busy machine's.
      throw new LoamsError("UNAUTHENTICATED", `The sandbox token can't be checked within ${CHECK_MS} ms`);
    }
  }
}

function keyOf({ id }: Label, biscuit: string): string {
  return sha256(`${id}.${biscuit}`);
}
