/**
 * Holds what an org's asset rules cost to a share of the server's thread. They are matched before admission and outside
 * any sandbox, and the worst that the limits allow take tens of milliseconds for one request.
 */
import { LRUCache } from "lru-cache";
import { LoamsError } from "../../../model/errors.ts";

const SHARE = 0.1;
/** How far an org may get ahead of its share. */
const BURST_MS = 200;
/** Ordinary rules take a fraction of this, and so are never counted however busy their site is. */
const FREE_MS = 0.5;
/** Any visitor can make rules slow with a long URL. Those have a share of their own, so that others are not refused. */
const LONG_URL = 256;
const MOST_SHARES = 10_000;

interface ThreadClock {
  now(): number;
  cpuMs(): number;
}

const CLOCK: ThreadClock = {
  now: () => performance.now(),
  cpuMs() {
    const { user, system } = process.threadCpuUsage();
    return (user + system) / 1000;
  },
};

export class ThreadShares {
  readonly #clock: ThreadClock;
  /** When each share will have made up for all that was counted against it. */
  readonly #evenAt = new LRUCache<string, number>({ max: MOST_SHARES });

  constructor(clock = CLOCK) {
    this.#clock = clock;
  }

  /** Counts `work` up to its first `await`, or throws `RATE_LIMITED` while the share is used up. */
  spend<T>(org: string, work: () => T, url?: URL): T {
    const key = url && url.hostname.length + url.pathname.length > LONG_URL ? `${org}/long` : org;
    const { now, cpuMs } = this.#clock;
    const [began, cpuBefore] = [now(), cpuMs()];
    const evenAt = Math.max(began, this.#evenAt.get(key) ?? 0);
    if ((evenAt - began) * SHARE > BURST_MS) {
      const message = "The org's asset rules are taking too long to match; try again, or use a shorter path";
      throw new LoamsError("RATE_LIMITED", message);
    }
    const result = work();
    // The clock goes on while the thread is set aside, and the CPU counter moves in steps.
    const tookMs = now() - began;
    if (tookMs > FREE_MS) this.#evenAt.set(key, evenAt + Math.min(tookMs, cpuMs() - cpuBefore) / SHARE);
    return result;
  }
}
