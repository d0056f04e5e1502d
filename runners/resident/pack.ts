/**
 * Brings functions of one org and environment together in one instance.
 *
 * A function always loads alone first, which is what fails a deploy, and serves from there. An instance can't
 * take on a member, so the pack starts a new one for all of them: in the background once they have stopped
 * changing, or at once for a call that finds none. Whoever it leaves out runs alone, as if it were not packed.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { LIMITS } from "../../model/limits.ts";
import { functionKey, type Revision } from "../../model/revision.ts";
import { boot } from "./boot.ts";
import type { Engine, ResidentHost, Several } from "./engine.ts";
import { bytesOf } from "./held-secrets.ts";
import { Instance } from "./instance.ts";
import type { Unowned } from "./ledger.ts";
import { LoadError } from "./load-failure.ts";
import type { Member } from "./member.ts";
import { Repacking } from "./repacking.ts";

/** Instances of newcomers that have had no call yet. In a larger deploy the earlier ones make way. */
const MOST_UNCALLED = 4;
/** With so many still draining, members run alone. */
const MOST_SHARED = 5;
/** A store that is slow for one member delays the others by no more than this. */
const SECRETS_WAIT_MS = 2000;
/** Each leaves out a member that did not load. */
const MOST_TRIES = 3;

/** A member on its way into an instance. One of the two is called in the end. */
export interface Arrival extends Member {
  moveInto(instance: Instance): void;
  turnBack(): void;
}

/** What a pack needs of a revision on this node. */
export interface Packable {
  readonly revision: Revision;
  readonly instances: ReadonlySet<Instance>;
  readonly isRouted: boolean;
  readonly isPackable: boolean;
  arrive(): Promise<Arrival>;
  /** It is not packable for a while. */
  keepApart(): void;
}

interface PackOptions {
  host: ResidentHost;
  engine: Engine;
  /** The most members of one instance. */
  capacity: number;
  /** Asks the node for room for the instance that is starting. */
  makeRoom(): boolean;
}

export class Pack {
  readonly residences = new Set<Packable>();
  /** One for all, so that the org's total loses nothing with a function that is never called. */
  readonly unowned: Unowned = { compileUsec: 0, overheadUsec: 0 };
  /** How many members the instance has that is starting. */
  starting = 0;
  readonly #options: PackOptions;
  readonly #shared = new Set<Instance>();
  readonly #repacking = new Repacking();
  readonly #shutdown = new AbortController();
  #gathering: Promise<void> | undefined;

  constructor(options: PackOptions) {
    this.#options = options;
  }

  /** Retired revisions stay on the node for a rollback, but take no place. */
  get functions(): Set<string> {
    const routed = this.residences.values().filter((residence) => residence.isRouted);
    return new Set(routed.map(({ revision }) => functionKey(revision)));
  }

  isFor({ org, environment }: Revision): boolean {
    return this.residences
      .values()
      .some(({ revision }) => revision.org === org && revision.environment === environment);
  }

  /** A newcomer has loaded. */
  welcome(): void {
    this.#repacking.changed(performance.now());
    const uncalled = this.#instancesOf([...this.residences].filter((it) => it.isPackable)).filter(
      (it) => !it.isShared && !it.hasHadCalls,
    );
    uncalled.sort((a, b) => b.lastUsedAt - a.lastUsedAt);
    for (const instance of uncalled.slice(MOST_UNCALLED)) instance.retire();
  }

  /** For one that is no longer packable and has no calls. Resolves when its code is not needed any more. */
  async remove(residence: Packable): Promise<void> {
    await this.#gathering;
    this.residences.delete(residence);
    if (this.residences.size > 0) return;
    for (const instance of this.#shared) instance.retire();
    await Promise.all(this.#shared.values().map((instance) => instance.gone));
  }

  /** To be called now and then. It leaves a pack that has been evicted as it is. */
  tend(now: number): void {
    if (this.#gathering) return;
    const wanted = this.#wanted();
    const inUse = this.#instancesOf(wanted);
    for (const instance of this.#shared)
      if (instance.isServing && !inUse.includes(instance)) instance.retire();
    const [first] = wanted;
    if (!first || inUse.length === 0 || (inUse.length === 1 && this.#homeOf(wanted))) return;
    if (this.#options.host.isSuspended(first.revision.org) || !this.#repacking.begin(now)) return;
    void this.gather();
  }

  /** Tries to give all that are packable one instance. It never rejects. */
  gather(): Promise<void> {
    this.#gathering ??= this.#gather()
      .catch((err) => this.#options.host.logger.error({ err }, "Functions could not be packed"))
      .finally(() => {
        this.#gathering = undefined;
      });
    return this.#gathering;
  }

  shutDown(): void {
    this.#shutdown.abort();
    for (const instance of this.#shared) instance.stop("shutdown");
  }

  async #gather(): Promise<void> {
    // Who is to blame for the end of the last one is known only when it has gone.
    await Promise.all(this.#shared.values().flatMap((it) => (it.isStopping ? [it.gone] : [])));
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      if (this.#shared.size >= MOST_SHARED || (await this.#try())) return;
    }
    for (const residence of this.#wanted()) residence.keepApart();
  }

  /** Returns false if the members did not load. */
  async #try(): Promise<boolean> {
    const arrivals = await arrivalsOf(this.#wanted());
    const members = [...arrivals.keys()];
    const [first, ...others] = arrivals.values();
    let started: Instance | undefined;
    try {
      let home = this.#homeOf(members);
      if (!home && first && others.length > 0) {
        started = await this.#start([first, ...others]);
        if (!started) return true;
        home = started;
      }
      const replaced = home ? [...this.#shared, ...this.#instancesOf(members)] : this.#shared;
      for (const arrival of arrivals.values()) if (started) arrival.moveInto(started);
      for (const instance of replaced) if (instance !== home) instance.retire();
      return true;
    } catch (error) {
      const isOfCode = error instanceof LoadError;
      if (isOfCode) this.unowned.compileUsec += error.cpuUsec;
      const culprit = members.find(({ revision }) => isOfCode && revision.id === error.revisionId);
      for (const residence of culprit ? [culprit] : members) residence.keepApart();
      return false;
    } finally {
      if (!started) for (const arrival of arrivals.values()) arrival.turnBack();
    }
  }

  /** Nothing if the node has no room. */
  async #start(members: Several<Arrival>): Promise<Instance | undefined> {
    const { host, engine, makeRoom } = this.#options;
    const { signal } = this.#shutdown;
    this.starting = members.length;
    try {
      if (signal.aborted || !makeRoom()) return undefined;
      const instance = new Instance(await boot({ host, engine, members, signal }), this.unowned);
      this.#shared.add(instance);
      void instance.gone.then(() => this.#shared.delete(instance));
      return instance;
    } finally {
      this.starting = 0;
    }
  }

  #wanted(): Packable[] {
    return [...this.residences].filter((residence) => residence.isPackable).slice(0, this.#options.capacity);
  }

  /** Those that serve. */
  #instancesOf(residences: Packable[]): Instance[] {
    return [...new Set(residences.flatMap((it) => [...it.instances]))].filter((it) => it.isServing);
  }

  /** An instance that serves all of them, and no others. */
  #homeOf(residences: Packable[]): Instance | undefined {
    return this.#instancesOf(residences).find(
      (instance) =>
        instance.memberCount === residences.length && residences.every((it) => it.instances.has(instance)),
    );
  }
}

/** Keeps apart those whose secrets can't be had soon, or would be too many for one process. */
async function arrivalsOf(residences: Packable[]): Promise<Map<Packable, Arrival>> {
  const late = sleep(SECRETS_WAIT_MS, undefined, { ref: false });
  const comings = residences.map((residence) => ({
    residence,
    coming: residence.arrive().catch(() => undefined),
  }));
  const arrivals = new Map<Packable, Arrival>();
  let room: number = LIMITS.functionSecretsBytes;
  for (const { residence, coming } of comings) {
    const arrival = await Promise.race([coming, late]);
    const bytes = bytesOf(arrival?.secrets ?? {});
    if (arrival && bytes <= room) {
      room -= bytes;
      arrivals.set(residence, arrival);
    } else {
      residence.keepApart();
      void coming.then((it) => it?.turnBack());
    }
  }
  return arrivals;
}
