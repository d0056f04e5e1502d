import type { BurstObstacle, BurstReason } from "../model/burst.ts";
import { LoamsError } from "../model/errors.ts";
import { headerValue } from "../model/headers.ts";
import type { Org } from "../model/org.ts";
import type { Revision } from "../model/revision.ts";
import type { SiteFunction } from "../model/site.ts";
import { TransientMap } from "../model/transients.ts";
import type { InvocationRequest, Runner } from "../runners/runner.ts";
import type { BurstCaps } from "./burst-caps.ts";
import type { NodeWatch } from "./node-watch.ts";

/** After its burst runner has failed a function, it is not asked again for this long. */
const UNAVAILABLE_MS = 2000;
/** One broken connection is no outage. */
const FAILURES_IN_AN_OUTAGE = 3;

interface PlacementParts {
  orgOf(name: string): Org;
  watch: Pick<NodeWatch, "reasonToLeave">;
  caps: BurstCaps;
}

/** Counts where each function's calls are, and says where the next may go. Nothing queues for a place. */
export class Placement {
  readonly #parts: PlacementParts;
  readonly #atHome = new Counts();
  readonly #away = new Counts();
  /** At home on a runner that charges for a call until it settles. */
  readonly #charged = new Counts();
  readonly #unavailable = new Set<string>();
  readonly #providerFailures = new Map<string, number>();

  constructor(parts: PlacementParts) {
    this.#parts = parts;
  }

  inFlight({ key }: SiteFunction): { home: number; away: number } {
    return { home: this.#atHome.of(key), away: this.#away.of(key) };
  }

  /** Why the call should try its burst runner first, if it should. */
  reasonToBurst(
    fn: SiteFunction,
    { body, headers }: InvocationRequest,
    home?: Runner,
  ): BurstReason | undefined {
    if (this.#isFull(fn, home)) return "concurrency";
    const reason = this.#parts.watch.reasonToLeave(fn);
    // A body of unknown length may be one side of a conversation, which would stall if it were read whole.
    const isOpenEnded = body !== null && headerValue(headers, "content-length") === undefined;
    return reason === "cpu" && isOpenEnded ? undefined : reason;
  }

  /** Throws if the function has no room. */
  enterHome(fn: SiteFunction, runner: Runner): { answered(): void; settled(): void } {
    if (this.#isFull(fn, runner)) {
      const message = `The function is at its limit of ${fn.revision.limits.concurrency} calls at once`;
      throw new LoamsError("RATE_LIMITED", message);
    }
    const answered = this.#atHome.add(fn.key);
    if (!runner.chargedMemoryMb) return { answered, settled: answered };
    const uncharge = this.#charged.add(fn.key);
    return {
      answered,
      settled() {
        answered();
        uncharge();
      },
    };
  }

  /** Returns what stands in the way, or else the way to leave, with the time to be charged. */
  enterBurst(
    fn: SiteFunction,
    revision: Revision,
    runner: Runner,
  ): BurstObstacle | ((chargedMs: number) => void) {
    const { orgOf, caps } = this.#parts;
    const now = performance.now();
    const obstacle = this.#unavailable.has(fn.key)
      ? "unavailable"
      : caps.obstacleFor(orgOf(revision.org), now);
    if (obstacle) return obstacle;
    const charge = caps.enter(revision.org, runner.chargedMemoryMb?.(revision) ?? 0, now);
    const leave = this.#away.add(fn.key);
    return (chargedMs) => {
      leave();
      charge(chargedMs);
    };
  }

  /** The burst runner has turned a call away, so those that follow at once need not make the trip. */
  backOff({ key, revision }: SiteFunction, obstacle: BurstObstacle): void {
    if (obstacle === "throttled") this.#parts.caps.throttled(revision.org, performance.now());
    if (obstacle !== "unavailable" || this.#unavailable.has(key)) return;
    this.#unavailable.add(key);
    setTimeout(() => this.#unavailable.delete(key), UNAVAILABLE_MS).unref();
  }

  /** For each burst call that started. One that the provider failed can't be tried again, but the next can be spared. */
  noteProvider(fn: SiteFunction, hasFailed: boolean): void {
    const inARow = hasFailed ? (this.#providerFailures.get(fn.key) ?? 0) + 1 : 0;
    if (hasFailed) this.#providerFailures.set(fn.key, inARow);
    else this.#providerFailures.delete(fn.key);
    if (inARow >= FAILURES_IN_AN_OUTAGE) this.backOff(fn, "unavailable");
  }

  /** An answered call gives up its place. But where its `waitUntil` work is charged, only as many again may linger. */
  #isFull({ key, revision: { limits } }: SiteFunction, home: Runner | undefined): boolean {
    if (home?.capabilities.remote) return false;
    return this.#atHome.of(key) >= limits.concurrency || this.#charged.of(key) >= 2 * limits.concurrency;
  }
}

class Counts {
  readonly #byKey = new TransientMap<string, number>();

  of(key: string): number {
    return this.#byKey.get(key) ?? 0;
  }

  /** Returns the way to take that one off again, once. */
  add(key: string): () => void {
    let isCounted = true;
    this.#byKey.set(key, this.of(key) + 1);
    return () => {
      if (!isCounted) return;
      isCounted = false;
      if (this.of(key) > 1) this.#byKey.set(key, this.of(key) - 1);
      else this.#byKey.delete(key);
    };
  }
}
