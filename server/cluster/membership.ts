/** All that a server has only as a member of a cluster. It is made before the other parts, and joins after them. */
import { isIP } from "node:net";
import { z } from "zod";
import type { Provisioner } from "../../control/provisioner.ts";
import type { Pipeline } from "../../gateway/pipeline.ts";
import { SharedQuotas } from "../../gateway/quotas/shared-quotas.ts";
import { type Cell, Cells } from "../../gateway/series/series.ts";
import type { Scheduler } from "../../gateway/typed/scheduler.ts";
import { type ClusterStatus, FunctionActivity, MeterStatus } from "../../model/api.ts";
import { ServerRole } from "../../model/cluster.ts";
import { LoamsError } from "../../model/errors.ts";
import type { Logger } from "../../model/log.ts";
import { repeat } from "../../model/repeat.ts";
import { onEachRunner, type Placement, type Revision } from "../../model/revision.ts";
import type { SeriesWindow } from "../../model/series.ts";
import { functionsOf, leftOut, type SiteChange } from "../../model/site.ts";
import { STATIC_RUNNER } from "../../model/static-manifest.ts";
import type { NodeHost } from "../../runners/remote/node/node-host.ts";
import { RemoteRunner } from "../../runners/remote/remote-runner.ts";
import { peerServer } from "../../runners/wire/peers.ts";
import type { Backends } from "../../store/backends.ts";
import { Cluster } from "../../store/cluster/cluster.ts";
import type { Store } from "../../store/store.ts";
import type { Config } from "../config.ts";
import { listen } from "../listener.ts";
import type { Residents } from "../residents.ts";
import { keepAlarms } from "./alarms.ts";
import { Callers } from "./callers.ts";
import { type FollowingParts, followChanges } from "./following.ts";
import { addClusterMetrics } from "./metrics.ts";
import { type NodeParts, wireNode } from "./node.ts";
import { ClusterOrigins } from "./origins.ts";
import { ACTIVITY_PATH, METER_PATH, nodeServices, peerServices, SERIES_PATH } from "./peer-services.ts";
import { Removals } from "./removals.ts";
import { ClusterSharing } from "./sharing.ts";
import { statusOf } from "./status.ts";

const SHARE_EVERY_MS = 1000;
/** The status is wanted most when members are down. */
const METER_WAIT_MS = 1000;

interface Wired extends NodeParts, FollowingParts {
  residents: Residents | undefined;
  pipeline: Pipeline;
  provisioner: Provisioner;
  scheduler: Scheduler;
  activity(project?: string): FunctionActivity[];
}

export class Membership {
  readonly cluster: Cluster;
  readonly quotas: SharedQuotas;
  readonly origins: ClusterOrigins;
  readonly sharing: ClusterSharing;
  /** What stands for the nodes' runners, on a member that makes calls. */
  readonly runners = new Map<string, RemoteRunner>();
  readonly #config: Config;
  readonly #callers: Callers;
  readonly #running = new AsyncDisposableStack();
  #wired: Wired | undefined;
  #node: NodeHost | undefined;
  #removals: Removals | undefined;
  #checkAlarms = (): void => {};

  constructor(config: Config, { database, redis, connectRedis }: Backends, store: Store, logger: Logger) {
    if (!redis || !connectRedis) throw new Error("A cluster has Redis");
    const roles = config.role ? [config.role] : ServerRole.options;
    const cluster = new Cluster({ database, redis, connectRedis, sealer: store.sealer, roles, logger });
    const { self, members, changes, tallies } = cluster;
    this.cluster = cluster;
    this.#config = config;
    this.#running.defer(() => cluster.queues.close());
    this.#callers = this.#running.adopt(new Callers(members), (it) => it.close());
    this.quotas = new SharedQuotas({
      tallies,
      logger,
      orgOf: (name) => store.orgs.get(name),
      sharers: () => members.callers,
    });
    this.origins = new ClusterOrigins({
      self,
      makesCalls: config.role !== "node",
      callers: this.#callers,
      callOnNode: (id) => this.#node?.callOf(id),
      beganHere: (id) => this.#wired?.pipeline.has(id) === true,
    });
    this.sharing = new ClusterSharing({
      cluster,
      locks: store.locks,
      callers: this.#callers,
      callsHere: (project) => this.#wired?.pipeline.callsIn(project) ?? {},
    });
    this.#running.defer(() => this.sharing.close());
    const nodes = { nodes: () => members.list("node"), onChange: members.onChange.bind(members) };
    for (const name of config.role === "node"
      ? []
      : ["supervisor", ...(config.allow_unsandboxed ? ["process"] : [])])
      this.runners.set(
        name,
        new RemoteRunner(name, { members: nodes, self, position: () => changes.position, logger }),
      );
    redis.on("ready", () => this.#checkAlarms());
  }

  get isTooStale(): boolean {
    return this.cluster.changes.ageMs > this.#config.stale_seconds * 1000;
  }

  /** Throws once a revocation could have been missed for too long. */
  checkAge(): void {
    if (this.isTooStale)
      throw new LoamsError("UNAVAILABLE", "The server has been without its database for too long", {
        retryAfterSeconds: 5,
      });
  }

  /** Resolves once the routes are loaded and the other members can find this one. */
  async join(wired: Wired): Promise<void> {
    const { cluster, origins, quotas } = this;
    const { members, changes } = cluster;
    const { store, residents, pipeline } = wired;
    const { peer_host: host, peer_port, peer_address: address = host } = this.#config;
    if (isIP(address) !== 0 && /^[0:.]+$/.test(address))
      throw new LoamsError(
        "CONFIGURATION_ERROR",
        "Set peer_address to where the other members reach this server",
      );
    this.#wired = wired;
    this.#node = residents && wireNode(wired, residents, changes, () => this.checkAge());
    this.#checkAlarms = keepAlarms(cluster, wired.scheduler);
    this.#divertRemovals(wired);
    addClusterMetrics(wired.observers.metrics.registry, () => this.#statusWith(new Map()));
    followChanges(cluster, wired);
    await changes.catchUp();
    this.#running.defer(changes.start());

    const services = origins.makesCalls
      ? peerServices({
          ...wired,
          beganHere: (id) => pipeline.has(id),
          callsIn: (project) => changes.catchUp().then(() => pipeline.callsIn(project)),
          elsewhere: (kind, id) => origins.revisionElsewhere(kind, id),
        })
      : nodeServices(wired.observers);
    const server = peerServer(members.key, { run: this.#node?.server, services });
    const listener = await listen(server, host, peer_port, "peer_port");
    this.#running.defer(() => listener.close());
    this.#running.defer(() => this.#node?.close());
    this.#running.defer(await members.join(address, listener.port));
    await changes.catchUp();
    if (!origins.makesCalls) return;
    await Promise.all(this.runners.values().map((runner) => runner.connect()));
    // Burst stays shut while these fail, and the store has said why they do.
    for (const share of [() => quotas.renew(), () => store.burstSpending.share()])
      this.#running.defer(repeat(SHARE_EVERY_MS, share, () => {}));
  }

  /** Whichever member has made the change, each one's runners must hear of it. */
  serve({ gone, come }: SiteChange): void {
    const { provisioner } = this.#wired ?? {};
    const [before, now] = [gone, come].map((sites) => functionsOf(sites).map((fn) => fn.revision));
    const retired = leftOut(before ?? [], now ?? [], (revision) => revision.id);
    this.#node?.retire(retired);
    if ([...gone, ...come].some((site) => site.schedules.size > 0)) this.#checkAlarms();
    if (!provisioner || !this.origins.makesCalls) return;
    // The nodes follow by themselves.
    for (const revision of retired.flatMap(onEachRunner))
      if (!this.runners.has(revision.runner)) provisioner.runners.get(revision.runner)?.retire?.(revision);
    provisioner.expect((now ?? []).flatMap(onEachRunner));
    void provisioner.warm(functionsOf(come).flatMap((fn) => fn.burst ?? []));
  }

  /** What the other gateways and workers have counted. One that does not answer is left out. */
  async activityElsewhere(project?: string): Promise<FunctionActivity[]> {
    const target = project === undefined ? ACTIVITY_PATH : `${ACTIVITY_PATH}?project=${project}`;
    const asked = this.#callers
      .others()
      .map((it) => this.#callers.ask(it, target, z.array(FunctionActivity)));
    return (await Promise.all(asked.map((it) => it.catch(() => [])))).flat();
  }

  /** What the other gateways and workers have tallied, and how many of them did not answer. */
  async cellsElsewhere(
    { org, project, environment }: Placement,
    { from, step_ms }: SeriesWindow,
  ): Promise<{ cells: Cell[]; missing: number }> {
    const target = `${SERIES_PATH}/${org}/${project}/${environment}?from=${from}&step_ms=${step_ms}`;
    const answers = await Promise.all(
      this.#callers.others().map((it) => this.#callers.ask(it, target, Cells).catch(() => null)),
    );
    return { cells: answers.flatMap((it) => it ?? []), missing: answers.filter((it) => !it).length };
  }

  /** For whoever deploys. */
  warnings(): string[] {
    if (this.cluster.members.list("worker").length > 0) return [];
    return ["The cluster has no worker, so events, ticks and durable runs wait until one is started"];
  }

  async status(ownMeter: MeterStatus): Promise<ClusterStatus> {
    const meters = new Map<string, MeterStatus | null>([[this.cluster.self, ownMeter]]);
    const asked = this.#callers.others(ServerRole.options).map(async (it) => {
      meters.set(
        it.id,
        await this.#callers.ask(it, METER_PATH, MeterStatus, METER_WAIT_MS).catch(() => null),
      );
    });
    await Promise.all(asked);
    return this.#statusWith(meters);
  }

  /** Resolves when the calls that began here, and those that run here, have settled. */
  async drain(deploys: Promise<void>): Promise<void> {
    const idle = Promise.all([this.#wired?.pipeline.idle(), deploys]);
    // The calls that a member with all roles has begun may need its own node to finish.
    if (this.#node) await idle;
    await Promise.all([this.cluster.members.drain(), this.#node?.drain(), idle]);
    await this.#removals?.idle();
  }

  close(): Promise<void> {
    return this.#running.disposeAsync();
  }

  #statusWith(meters: ReadonlyMap<string, MeterStatus | null>): ClusterStatus {
    return statusOf(this.cluster, this.runners.get("supervisor")?.nodes() ?? [], meters);
  }

  /** Each member has its own sites, and the nodes see to their own calls. Any other runner is common to all. */
  #divertRemovals(wired: Wired): void {
    const removals = new Removals({ ...wired, peers: this.cluster, sharing: this.sharing });
    const isCommon = ({ runner }: Revision): boolean => runner !== STATIC_RUNNER && !this.runners.has(runner);
    this.#removals = removals;
    wired.provisioner.divertRemovals((revisions) => {
      removals.add(revisions.filter(isCommon));
      return revisions.filter((it) => !isCommon(it));
    });
  }
}
