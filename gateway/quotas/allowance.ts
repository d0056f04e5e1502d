/**
 * This server's part of one quota that a cluster shares. It takes a little more than it needs, so that most calls ask
 * nobody; of a small quota, nothing more. Together the servers never hold more than the quota.
 */
import { coalesced } from "../../model/repeat.ts";

/** Undefined when the others can't be asked. */
type Verdict = boolean | undefined;

abstract class Allowance {
  /** Calls that wait are answered by the first request that begins after they came. It never rejects. */
  protected readonly ask = coalesced(() => this.#ask());
  readonly #waiting: ((verdict: Verdict) => void)[] = [];

  take(): true | Promise<Verdict> {
    if (this.#waiting.length === 0 && this.takeInHand()) return true;
    const { promise, resolve } = Promise.withResolvers<Verdict>();
    if (this.#waiting.push(resolve) === 1) void this.ask();
    return promise;
  }

  protected abstract takeInHand(): boolean;

  /** Resolves with whether the others could be asked. */
  protected abstract restock(waiting: number): Promise<boolean>;

  async #ask(): Promise<void> {
    const waiting = this.#waiting.splice(0);
    const isAnswered = await this.restock(waiting.length);
    for (const resolve of waiting) resolve(isAnswered ? this.takeInHand() : undefined);
  }
}

interface Terms {
  limit(): number;
  /** How much it may hold beyond its need. */
  spare(): number;
}

/** Of calls at once. */
export class Places extends Allowance {
  used = 0;
  readonly #terms: Terms;
  readonly #hold: (places: { kept: number; wanted: number; limit: number }) => Promise<number | undefined>;
  #held = 0;
  #isWanted = false;

  constructor(
    terms: Terms,
    hold: (places: { kept: number; wanted: number; limit: number }) => Promise<number | undefined>,
  ) {
    super();
    this.#terms = terms;
    this.#hold = hold;
  }

  give(): void {
    this.used -= 1;
    if (this.#held - this.used > 2 * this.#terms.spare()) void this.ask();
  }

  /** To be called each second, which keeps what is held. One that has had no call since gives back its spare places. */
  async renew(): Promise<void> {
    if (this.used > 0 || this.#held > 0) await this.ask();
    this.#isWanted = false;
  }

  protected takeInHand(): boolean {
    this.#isWanted = true;
    if (this.used >= this.#held) return false;
    this.used += 1;
    return true;
  }

  protected async restock(waiting: number): Promise<boolean> {
    const limit = this.#terms.limit();
    const wanted = this.used + waiting + (this.#isWanted ? this.#terms.spare() : 0);
    // What is being given back must not be used meanwhile.
    this.#held = Math.max(this.used, Math.min(this.#held, wanted, limit));
    const held = await this.#hold({ kept: this.#held, wanted, limit });
    this.#held = held ?? 0;
    return held !== undefined;
  }
}

/** Tokens that have not been used by then are forfeit, so none can be saved up. */
const TOKENS_LAST_MS = 1000;

/** Of calls a second. */
export class Tokens extends Allowance {
  readonly #terms: Terms;
  readonly #take: (wanted: number, perSecond: number) => Promise<number | undefined>;
  #inHand = 0;
  #takenAt = 0;
  #takenUnder = 0;

  constructor(terms: Terms, take: (wanted: number, perSecond: number) => Promise<number | undefined>) {
    super();
    this.#terms = terms;
    this.#take = take;
  }

  protected takeInHand(): boolean {
    this.#forfeit();
    return this.#inHand > 0 && this.#inHand-- > 0;
  }

  protected async restock(waiting: number): Promise<boolean> {
    this.#forfeit();
    if (this.#inHand >= waiting) return true;
    this.#takenUnder = this.#terms.limit();
    const taken = await this.#take(waiting - this.#inHand + this.#terms.spare(), this.#takenUnder);
    this.#inHand += taken ?? 0;
    this.#takenAt = performance.now();
    return taken !== undefined;
  }

  #forfeit(): void {
    const isOld = performance.now() - this.#takenAt > TOKENS_LAST_MS;
    if (isOld || this.#takenUnder > this.#terms.limit()) this.#inHand = 0;
  }
}
