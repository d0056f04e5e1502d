/** Takes ready tasks from the back end as fast as there is room for their replays, and no faster. */
import { setMaxListeners } from "node:events";
import { FairShare } from "../../model/fair-share.ts";
import { LIMITS } from "../../model/limits.ts";
import type { Logger } from "../../model/log.ts";
import type { Org } from "../../model/org.ts";
import { type Placement, placementKey } from "../../model/revision.ts";
import type { Backend, ReadyTask } from "./backend.ts";
import type { Worker } from "./worker.ts";

const TAKEN_AT_ONCE = 50;
const AFTER_FAILURE_MS = 5000;

interface DispatcherParts {
  backend: Backend;
  worker: Worker;
  orgOf(name: string): Org;
  logger: Logger;
}

/** A project's environment that has tasks ready, or replays under way. */
interface Lane {
  readonly placement: Placement;
  isDue: boolean;
  /** Also while it rests after a failure. */
  isReading: boolean;
  places: number;
}

export class Dispatcher {
  readonly #parts: DispatcherParts;
  readonly #lanes = new Map<string, Lane>();
  /** Those that found no place, in the order of their turns. */
  readonly #starved = new Set<Lane>();
  readonly #places = new FairShare(LIMITS.replaysAtOnce);
  readonly #bytesByOrg = new Map<string, number>();
  readonly #work = new Set<Promise<unknown>>();
  readonly #closing = new AbortController();
  #isRunning = false;

  constructor(parts: DispatcherParts) {
    this.#parts = parts;
    setMaxListeners(0, this.#closing.signal);
  }

  wake(placement: Placement): void {
    const lane = this.#lanes.get(placementKey(placement)) ?? {
      placement,
      isDue: true,
      isReading: false,
      places: 0,
    };
    this.#lanes.set(placementKey(placement), lane);
    lane.isDue = true;
    this.#advance(lane);
  }

  start(): void {
    this.#isRunning = true;
    this.review();
  }

  /** An org may have been resumed. */
  review(): void {
    for (const lane of this.#lanes.values()) this.#advance(lane);
  }

  /** Starts no more replays. */
  stop(): void {
    this.#isRunning = false;
  }

  /** Cancels the replays under way, whose tasks then wait for the next start. */
  async close(): Promise<void> {
    this.stop();
    this.#closing.abort();
    while (this.#work.size > 0) await Promise.all(this.#work);
  }

  #advance(lane: Lane): void {
    const { org } = lane.placement;
    if (!this.#isRunning || lane.isReading) return;
    this.#starved.delete(lane);
    if (!lane.isDue && lane.places === 0) this.#lanes.delete(placementKey(lane.placement));
    if (!lane.isDue || this.#parts.orgOf(org).suspended) return;
    const wanted = Math.min(TAKEN_AT_ONCE, LIMITS.replaysPerEnvironment - lane.places);
    let taken = 0;
    const hasRoom = (this.#bytesByOrg.get(org) ?? 0) < LIMITS.replayBytes;
    while (hasRoom && taken < wanted && this.#places.take(org)) taken += 1;
    lane.places += taken;
    if (taken > 0) this.#track(lane, this.#read(lane, taken));
    else if (wanted > 0) this.#starved.add(lane);
  }

  async #read(lane: Lane, places: number): Promise<void> {
    Object.assign(lane, { isReading: true, isDue: false });
    let unused = places;
    const take = async (task: ReadyTask): Promise<void> => {
      const taken = await this.#parts.worker.take(lane.placement, task);
      if (!taken) return;
      unused -= 1;
      this.#hold(lane, taken.bytes);
      const replay = taken.replay(this.#closing.signal).finally(() => {
        this.#hold(lane, -taken.bytes);
        this.#give(lane, 1);
      });
      this.#track(lane, replay);
    };
    try {
      const tasks = await this.#parts.backend.ready(lane.placement, places);
      lane.isDue ||= tasks.length > 0;
      const failure = (await Promise.allSettled(tasks.map(take))).find((it) => it.status === "rejected");
      if (failure) throw failure.reason;
      lane.isReading = false;
    } catch (error) {
      const resume = (): void => this.#advance(Object.assign(lane, { isReading: false, isDue: true }));
      setTimeout(resume, AFTER_FAILURE_MS).unref();
      throw error;
    } finally {
      this.#give(lane, unused);
    }
  }

  #hold({ placement: { org } }: Lane, bytes: number): void {
    const held = (this.#bytesByOrg.get(org) ?? 0) + bytes;
    if (held > 0) this.#bytesByOrg.set(org, held);
    else this.#bytesByOrg.delete(org);
  }

  #give(lane: Lane, places: number): void {
    lane.places -= places;
    this.#places.give(lane.placement.org, places);
  }

  #track(lane: Lane, task: Promise<void>): void {
    const work = task
      .catch((err) =>
        this.#parts.logger.error({ err, ...lane.placement }, "A durable task could not be worked on"),
      )
      .then(() => {
        this.#work.delete(work);
        for (const next of [...this.#starved, lane]) this.#advance(next);
      });
    this.#work.add(work);
  }
}
