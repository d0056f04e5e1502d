/**
 * Works off each subscription's backlog. The store holds the truth; memory holds only when to look at it next,
 * so nothing is read while nothing is due.
 */
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Alarm } from "../../model/clock.ts";
import { LoamsError } from "../../model/errors.ts";
import { FairShare } from "../../model/fair-share.ts";
import { LIMITS } from "../../model/limits.ts";
import type { Org } from "../../model/org.ts";
import { functionKey } from "../../model/revision.ts";
import type { SubscriptionName } from "../../model/subscription.ts";
import type { Claim, EventQueue } from "../../store/events/queue.ts";
import { isUnavailable } from "../../store/outage.ts";
import { type AttemptParts, attempt } from "./attempt.ts";
import type { Subscriber, Subscribers } from "./subscribers.ts";

const NEVER = Number.POSITIVE_INFINITY;
/** Beyond the time that the calls of one attempt may take. */
const CLAIM_MARGIN_MS = 60_000;
const AFTER_STORE_FAILURE_MS = 5000;
const INSIST_MS = 500;

interface DispatcherParts extends AttemptParts {
  queue: EventQueue;
  subscribers: Subscribers;
  orgOf(name: string): Org;
  /** The member of a cluster that this is. */
  holder?: string | undefined;
}

/** A subscription that has a backlog. */
interface Lane {
  readonly name: SubscriptionName;
  readonly alarm: Alarm;
  /** Nothing of it is due before this. */
  dueAt: number;
  pausedUntil: number;
  /** The places that it holds, for deliveries under way and for those that it is reading. */
  places: number;
  isReading: boolean;
}

export class Dispatcher {
  readonly #parts: DispatcherParts;
  readonly #lanes = new Map<string, Lane>();
  /** Those that found no place, in the order of their turns. */
  readonly #starved = new Set<Lane>();
  readonly #places = new FairShare(LIMITS.deliveriesAtOnce);
  /** Half of the places are only for a lane's first delivery, so slow lanes can't keep out their org's others. */
  readonly #furtherPlaces = new FairShare(LIMITS.deliveriesAtOnce / 2);
  readonly #work = new Set<Promise<void>>();
  readonly #closing = new AbortController();
  #isStopping = false;

  constructor(parts: DispatcherParts) {
    this.#parts = parts;
    setMaxListeners(0, this.#closing.signal);
  }

  /** The subscription has something that is due now. */
  wake(name: SubscriptionName): void {
    const lane: Lane = this.#lanes.get(keyOf(name)) ?? {
      name,
      dueAt: NEVER,
      pausedUntil: 0,
      places: 0,
      isReading: false,
      alarm: new Alarm(this.#parts.clock, () => this.#advance(lane)),
    };
    this.#lanes.set(keyOf(name), lane);
    lane.dueAt = 0;
    this.#advance(lane);
  }

  /** Subscriptions or orgs have changed. */
  review(): void {
    for (const lane of this.#lanes.values()) this.#advance(lane);
  }

  /** Starts no more deliveries. */
  stop(): void {
    this.#isStopping = true;
    for (const lane of this.#lanes.values()) lane.alarm.clear();
  }

  /** Resolves when nothing is being read, delivered or written. */
  async idle(): Promise<void> {
    while (this.#work.size > 0) await Promise.all(this.#work);
  }

  /** Cancels the deliveries under way, which then wait for the next start. */
  close(): Promise<void> {
    this.stop();
    this.#closing.abort();
    return this.idle();
  }

  #advance(lane: Lane): void {
    const { subscribers, orgOf, clock } = this.#parts;
    if (this.#isStopping || lane.isReading) return;
    this.#starved.delete(lane);
    if (lane.dueAt === NEVER) {
      lane.alarm.clear();
      if (lane.places === 0) this.#lanes.delete(keyOf(lane.name));
      return;
    }
    if (orgOf(lane.name.org).suspended) return;
    const to = subscribers.find(lane.name);
    const at = Math.max(to ? lane.dueAt : 0, lane.pausedUntil);
    if (at > clock.now()) lane.alarm.setFor(at);
    else if (to) this.#fill(lane, to);
    else if (lane.places === 0) this.#read(lane, () => this.#bury(lane));
  }

  #fill(lane: Lane, to: Subscriber): void {
    const most = concurrencyOf(to);
    const held = lane.places;
    while (lane.places < most && this.#takePlace(lane));
    const taken = lane.places - held;
    if (taken > 0) this.#read(lane, () => this.#claim(lane, to, taken));
    else if (held < most) this.#starved.add(lane);
  }

  /** `look` gives when the lane is next due. A wake that comes meanwhile is kept, since it may have missed that. */
  #read(lane: Lane, look: () => Promise<number>): void {
    lane.isReading = true;
    lane.dueAt = NEVER;
    this.#track(lane, async () => {
      try {
        const dueAt = await look();
        lane.dueAt = Math.min(lane.dueAt, dueAt);
      } finally {
        lane.isReading = false;
      }
    });
  }

  async #claim(lane: Lane, to: Subscriber, places: number): Promise<number> {
    const { queue, holder, clock } = this.#parts;
    const now = clock.now();
    const until = now + 2 * to.fn.revision.limits.wall_ms + CLAIM_MARGIN_MS;
    const shared =
      holder === undefined ? undefined : { holder, room: concurrencyOf(to) - lane.places + places };
    let unused = places;
    try {
      const { claims, nextAt = NEVER } = await queue.claim(lane.name, places, now, until, shared);
      unused -= claims.length;
      for (const claim of claims)
        this.#track(lane, () => this.#deliver(lane, claim).finally(() => this.#givePlace(lane)));
      return nextAt;
    } catch (error) {
      // It may have been written, with only the answer lost.
      if (error instanceof LoamsError && error.started)
        await this.#insist(until, () => queue.release(clock.now(), { ...lane.name, holder, until }));
      throw error;
    } finally {
      while (unused-- > 0) this.#givePlace(lane);
    }
  }

  async #deliver(lane: Lane, claim: Claim): Promise<void> {
    const { queue, subscribers, clock } = this.#parts;
    // A deploy may have come while the claim was written.
    const to = this.#isStopping ? undefined : subscribers.find(lane.name);
    const circumstances = { signal: this.#closing.signal, isStopping: () => this.#isStopping };
    const fate = to
      ? await attempt(this.#parts, to, claim, circumstances)
      : { state: "waiting" as const, at: clock.now() };
    // What put this one off would put off the rest of the backlog too.
    if (fate.state === "waiting" && !fate.failure) lane.pausedUntil = fate.at;
    await this.#insist(claim.until, () => queue.settle(lane.name, claim, fate));
    if (fate.state === "waiting") lane.dueAt = Math.min(lane.dueAt, fate.at);
  }

  /** While the database is away. Otherwise a claim would stay until it ran out, and its event be delivered again. */
  async #insist(until: number, write: () => Promise<void>): Promise<void> {
    const { signal } = this.#closing;
    for (;;) {
      try {
        return await write();
      } catch (error) {
        if (!isUnavailable(error) || signal.aborted || this.#parts.clock.now() > until) throw error;
        await sleep(INSIST_MS, undefined, { signal }).catch(() => {});
      }
    }
  }

  async #bury({ name }: Lane): Promise<number> {
    const { queue, clock } = this.#parts;
    const hasMore = await queue.bury(name, "The subscription was removed", clock.now());
    return hasMore ? 0 : NEVER;
  }

  #track(lane: Lane, task: () => Promise<void>): void {
    const { clock, logger } = this.#parts;
    const work = task()
      .catch((error) => {
        logger.error({ err: error, ...lane.name }, "A subscription's backlog could not be read or written");
        lane.dueAt = 0;
        lane.pausedUntil = clock.now() + AFTER_STORE_FAILURE_MS;
      })
      .then(() => {
        this.#work.delete(work);
        for (const next of [...this.#starved, lane]) this.#advance(next);
      });
    this.#work.add(work);
  }

  #takePlace(lane: Lane): boolean {
    const { org } = lane.name;
    if (!this.#places.take(org)) return false;
    if (lane.places > 0 && !this.#furtherPlaces.take(org)) {
      this.#places.give(org);
      return false;
    }
    lane.places += 1;
    return true;
  }

  #givePlace(lane: Lane): void {
    this.#places.give(lane.name.org);
    if (--lane.places > 0) this.#furtherPlaces.give(lane.name.org);
  }
}

function concurrencyOf({ subscription, fn }: Subscriber): number {
  return Math.min(subscription.concurrency, fn.burst ? NEVER : fn.revision.limits.concurrency);
}

function keyOf(name: SubscriptionName): string {
  return `${functionKey(name)}/${name.topic}`;
}
