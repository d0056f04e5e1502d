import type { Artifact } from "../../model/artifact.ts";
import { functionKey, type Revision } from "../../model/revision.ts";
import { Contract } from "../../model/settings.ts";
import { descriptorLimit } from "../../sandbox/machine.ts";
import { SourceMaps } from "../logs/source-maps.ts";
import {
  type Capabilities,
  type Health,
  type Invocation,
  type InvocationContext,
  type InvocationRequest,
  type ResponseSink,
  type Runner,
  RunnerError,
} from "../runner.ts";
import { Call } from "./call.ts";
import type { Engine, ResidentHost, Several } from "./engine.ts";
import type { Instance } from "./instance.ts";
import { Pack } from "./pack.ts";
import { Residence } from "./residence.ts";
import {
  callCapacity,
  displaced,
  evictions,
  NEW_INSTANCE_BYTES,
  NEW_MEMBER_BYTES,
  packCapacity,
} from "./room.ts";

const SWEEP_EVERY_MS = 1000;
/** Each instance holds about five of the server's descriptors, and most are kept for calls. */
const DESCRIPTORS_PER_INSTANCE = 40;
/** A packed function holds two of its own, for its doors. */
const MEMBERS_PER_INSTANCE = 4;

type Engines = Partial<Record<Contract, Engine>> & { fetch: Engine };

/** A runner whose instances are processes on this node, one for each revision in use or for a pack of them. */
export class ResidentRunner implements Runner {
  readonly kind: string;
  readonly capabilities: Capabilities;
  readonly #host: ResidentHost;
  readonly #engines: Engines;
  readonly #detail: string;
  readonly #descriptors = descriptorLimit();
  readonly #sourceMaps = new SourceMaps();
  readonly #deployed = new Map<string, Residence>();
  readonly #deploying = new Map<string, Promise<void>>();
  /** Also those on their way in or out. */
  readonly #residences = new Set<Residence>();
  readonly #sweeper = setInterval(() => this.#sweep(), SWEEP_EVERY_MS).unref();
  #isClosed = false;

  /** `program` is what runs its `fetch` functions. */
  constructor(kind: string, program: string, engines: Engines, host: ResidentHost) {
    const contracts = Contract.options.filter((contract) => engines[contract]);
    const protocols = Object.fromEntries(
      contracts.map((contract) => [contract, engines[contract]?.protocols]),
    );
    const { isolation, hasDurableObjects: durableObjects } = engines.fetch;
    this.kind = kind;
    this.capabilities = { contracts, protocols, durable: true, durableObjects, onNode: true };
    this.#detail = isolation === "none" ? `${program}, unsandboxed` : `${program} in ${isolation}`;
    this.#engines = engines;
    this.#host = host;
  }

  async deploy(revision: Revision, artifact: Artifact): Promise<void> {
    const deploying =
      this.#deployed.get(revision.id)?.warm() ??
      this.#deploying.get(revision.id) ??
      this.#moveIn(revision, artifact).finally(() => this.#deploying.delete(revision.id));
    if (!this.#deployed.has(revision.id)) this.#deploying.set(revision.id, deploying);
    await deploying;
  }

  invoke(context: InvocationContext, request: InvocationRequest, sink: ResponseSink): Invocation {
    const call = new Call(context, request, sink);
    const residence = this.#deployed.get(context.revisionId);
    if (residence) residence.take(call);
    else call.abort(new RunnerError("NotFound", "The revision is not deployed here", { started: false }));
    return call;
  }

  retire(revision: Revision): void {
    if (this.#engines[revision.contract]?.keepsRetiredCode) this.#deployed.get(revision.id)?.retire();
    else
      this.undeploy(revision).catch((err) =>
        this.#host.logger.error({ err }, "An app's files could not be removed"),
      );
  }

  async undeploy({ id }: Revision): Promise<void> {
    if (this.#deploying.has(id)) await Promise.allSettled([this.#deploying.get(id)]);
    const residence = this.#deployed.get(id);
    this.#deployed.delete(id);
    if (residence) await this.#moveOut(residence);
  }

  async health(): Promise<Health> {
    const all = [...this.#occupants().keys()];
    // Memory is not counted by isolate. With equal shares it adds up.
    const shares = new Map(all.map((it) => [it, Math.round(it.memoryBytes / it.memberCount)]));
    const residents = [...this.#deployed].map(([revisionId, { instances, starts }]) => ({
      revisionId,
      instances: instances.size,
      bytes: instances.values().reduce((sum, instance) => sum + (shares.get(instance) ?? 0), 0),
      starts,
    }));
    const sizes = all.filter((it) => it.isShared).map((it) => it.memberCount);
    const packs = sizes.length > 0 ? `; packed: ${sizes.join(" + ")} functions` : "";
    return { healthy: !this.#isClosed, detail: this.#detail + packs, residents };
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearInterval(this.#sweeper);
    for (const running of [...this.#packs(), ...this.#residences]) running.shutDown();
    await Promise.all(Object.values(this.#engines).map((engine) => engine.close?.()));
    await Promise.allSettled(this.#deploying.values());
    this.#deployed.clear();
    await Promise.all(this.#residences.values().map((residence) => this.#moveOut(residence)));
    await this.#sourceMaps.close();
  }

  async #moveIn(revision: Revision, artifact: Artifact): Promise<void> {
    const engine = this.#engines[revision.contract];
    const refusal = engine
      ? await engine.refusalOf?.(artifact.index)
      : `can't run the contract "${revision.contract}"`;
    if (!engine || refusal)
      throw new RunnerError("Unsupported", `the ${this.kind} runner ${refusal}`, { started: false });
    const code = await engine.unpack(revision, artifact);
    const residence = new Residence({
      host: this.#host,
      engine,
      revision,
      code,
      pack: this.#packFor(revision, engine),
      capacity: callCapacity(revision.limits.memory_mb, this.#descriptors),
      makeRoom: () => !this.#isClosed && this.#evict(revision.org),
      sourceMaps: this.#sourceMaps,
    });
    this.#residences.add(residence);
    residence.pack?.residences.add(residence);
    try {
      await residence.warm();
      this.#deployed.set(revision.id, residence);
    } catch (error) {
      await this.#moveOut(residence);
      throw error;
    }
  }

  async #moveOut(residence: Residence): Promise<void> {
    await residence.drain();
    await residence.code.remove();
    this.#residences.delete(residence);
  }

  /** Durable Objects are never packed: their process must not be replaced for another function's sake. */
  #packFor(revision: Revision, engine: Engine): Pack | undefined {
    if (revision.isolation !== "tenant" || !engine.packs || revision.worker?.objects) return undefined;
    const host = this.#host;
    const capacity = packCapacity(host.memoryBytes);
    const kin = [...this.#packs()].filter((pack) => pack.isFor(revision));
    const makeRoom = (): boolean => !this.#isClosed && this.#evict();
    // A revision takes the place of its function's last, so a deploy does not split a pack that is nearly full.
    return (
      kin.find((pack) => pack.functions.has(functionKey(revision))) ??
      kin.find((pack) => pack.functions.size < capacity) ??
      new Pack({ host, engine, capacity, makeRoom })
    );
  }

  #packs(): Set<Pack> {
    return new Set([...this.#residences].flatMap((residence) => residence.pack ?? []));
  }

  #occupants(): Map<Instance, Several<Residence>> {
    const occupants = new Map<Instance, Several<Residence>>();
    for (const residence of this.#residences) {
      for (const instance of residence.instances)
        occupants.set(instance, [residence, ...(occupants.get(instance) ?? [])]);
    }
    return occupants;
  }

  #sweep(): void {
    for (const instance of this.#occupants().keys()) instance.check();
    this.#evict();
    for (const pack of this.#packs()) pack.tend(performance.now());
    this.#wakeForAlarms();
    const routed = this.#residences.values().filter((it) => it.isRouted);
    const orgs = new Set(routed.map((it) => it.revision.org).filter((org) => !this.#host.isSuspended(org)));
    for (const engine of Object.values(this.#engines)) engine.serveOnly?.(orgs);
  }

  /** While a function has two routed revisions, one is still being deployed, and must not touch its objects. */
  #wakeForAlarms(): void {
    const keepers = [...this.#residences].filter((it) => it.isRouted && it.revision.worker?.objects);
    for (const [only, other] of Map.groupBy(keepers, (it) => functionKey(it.revision)).values()) {
      const isDeployed = only !== undefined && this.#deployed.has(only.revision.id);
      if (isDeployed && !other && only.hasAlarms && !this.#host.isSuspended(only.revision.org))
        only.wake(performance.now());
    }
  }

  #mostIdleMs(residences: Several<Residence>): number {
    const { idleMs, durableIdleMs, isSuspended } = this.#host;
    const [{ hasAlarms, revision }] = residences;
    if (hasAlarms) return isSuspended(revision.org) ? 0 : Number.POSITIVE_INFINITY;
    return residences.every((it) => it.isDurable) ? Math.min(idleMs, durableIdleMs) : idleMs;
  }

  /** Returns whether there is room for the instances that are starting, of which the latest is `asker`'s. */
  #evict(asker?: string): boolean {
    const now = performance.now();
    const tenancies = [...this.#occupants()]
      .filter(([instance]) => !instance.isStopping)
      .map(([instance, residences]) => ({
        org: residences[0].revision.org,
        instance,
        bytes: instance.memoryBytes,
        weight: Math.ceil(instance.memberCount / MEMBERS_PER_INSTANCE),
        mostIdleMs: this.#mostIdleMs(residences),
        idleForMs: instance.running === 0 ? now - instance.lastUsedAt : undefined,
      }));
    const packing = [...this.#packs()].map((pack) => pack.starting).filter((members) => members > 0);
    const starting = [...this.#residences].filter((it) => it.isStarting).length + packing.length;
    const joining = packing.reduce((sum, members) => sum + members - 1, 0);
    const room = {
      bytes: Math.max(1, this.#host.memoryBytes - starting * NEW_INSTANCE_BYTES - joining * NEW_MEMBER_BYTES),
      instances: this.#descriptors / DESCRIPTORS_PER_INSTANCE - starting,
    };
    const { evicted, fits } = evictions(tenancies, room);
    for (const { instance } of evicted) instance.retire();
    if (fits || asker === undefined) return fits;
    const victim = displaced(
      tenancies.filter((it) => it.idleForMs === undefined),
      asker,
      room,
    );
    victim?.instance.stop("displaced");
    return victim !== undefined;
  }
}
