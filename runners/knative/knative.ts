import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { KubeConfig } from "@kubernetes/client-node";
import type { Artifact } from "../../model/artifact.ts";
import type { LogEntry, Logger } from "../../model/log.ts";
import type { LogSource, Revision } from "../../model/revision.ts";
import { Serial } from "../../model/serial.ts";
import { refused } from "../refusal.ts";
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
import { Api, ApiError } from "./api.ts";
import { KnativeCall } from "./call.ts";
import { Credentials, type Issuers } from "./credentials.ts";
import { Custody } from "./custody.ts";
import { type Deployed, deployedOf, drained, mayHaveCalls } from "./deployed.ts";
import { Estate, type Orgs } from "./estate.ts";
import { reachIngress } from "./ingress.ts";
import { serviceNameOf } from "./names.ts";
import { PodLogs } from "./pod-logs.ts";
import { type Cluster, mayHaveRun, publish, renew } from "./publish.ts";
import { lacksOfRoom, minimumOf } from "./room.ts";
import { setMinScale } from "./services.ts";
import { servicesReachOf } from "./services-reach.ts";
import { type Ledger, sweep } from "./sweep.ts";
import { Upkeep } from "./upkeep.ts";

/** How long closing waits for Services to be deleted. The server's next run removes the rest. */
const REMOVAL_MS = 10_000;

/** What the server lends the Knative runner. */
export interface KnativeHost extends Pick<Cluster, "settings" | "images" | "sharing">, Issuers, Orgs {
  kubeconfig: KubeConfig;
  ingressCa: Buffer | undefined;
  log(source: LogSource, entry: LogEntry): void;
  logger: Logger;
}

/** Runs functions and apps as Knative Services. */
export class KnativeRunner implements Runner {
  readonly kind = "knative";
  readonly capabilities: Capabilities = {
    contracts: ["fetch", "http-port"],
    protocols: { "http-port": ["websocket", "grpc"] },
    callsBack: { ownSecrets: "all" },
  };
  /** Absent if its pods can't reach the services. */
  readonly servicesUrl: string | undefined;
  readonly #host: KnativeHost;
  readonly #cluster: Cluster;
  readonly #upkeep: Upkeep;
  readonly #deployed = new Map<string, Deployed>();
  /** The revisions that are being published. */
  readonly #coming = new Set<Revision>();
  readonly #byService = new Serial();
  #ledger: Ledger | undefined;
  /** Only the keeper has one. */
  #custody: Custody | undefined;
  readonly #closing = new AbortController();
  /** Fires after `#closing`, once removals have had their time. */
  readonly #closed = new AbortController();

  constructor(host: KnativeHost) {
    this.#host = host;
    setMaxListeners(0, this.#closing.signal, this.#closed.signal);
    const { images, sharing, logger } = host;
    const reach = servicesReachOf(host.settings, host.services.url);
    const settings = { ...host.settings, services_listener: reach.listener };
    const api = new Api(host.kubeconfig, this.#closed.signal);
    this.servicesUrl = reach.url;
    const credentials = new Credentials(host, settings.installation, reach);
    const estate = new Estate(api, settings, host, sharing);
    this.#cluster = { api, settings, images, credentials, estate, sharing };
    const newPodLogs = () => new PodLogs(api, settings.installation, host.log, credentials);
    this.#upkeep = new Upkeep({
      cluster: this.#cluster,
      logger,
      signal: this.#closing.signal,
      sweep: () => this.#sweep(),
      newPodLogs: settings.pod_logs ? newPodLogs : undefined,
    });
  }

  /** From now on the keeper holds the cluster to the ledger, which must be whole. Resolves after a first pass. */
  async follow(ledger: Ledger): Promise<void> {
    const isFirst = !this.#ledger;
    this.#ledger = ledger;
    if (isFirst) this.#host.sharing.asKeeper(this.#closing.signal, (term) => this.#takeCustody(term));
    if (this.#custody) await Promise.all([this.#custody.look(), this.#sweep()]);
  }

  async deploy(revision: Revision, artifact: Artifact): Promise<void> {
    if (!this.capabilities.contracts.includes(revision.contract))
      throw new RunnerError(
        "Unsupported",
        `the knative runner can't run the contract "${revision.contract}"`,
        { started: false },
      );
    await this.#byService
      .run(serviceNameOf(revision), () => this.#deploy(revision, artifact))
      .catch((error) => this.#forAuthor(error));
  }

  invoke(context: InvocationContext, request: InvocationRequest, sink: ResponseSink): Invocation {
    const deployed = this.#deployed.get(context.revisionId);
    if (!deployed || deployed.isLost) return refused(sink, "NotFound", "The revision is not deployed here");
    if (request.isGrpc && deployed.protocol !== "h2c")
      return refused(
        sink,
        "Unsupported",
        'Knative carries gRPC only to an app that has protocol = "h2c" in loams.toml',
      );
    if (request.isUpgrade && deployed.protocol === "h2c")
      return refused(sink, "Unsupported", 'Knative carries no WebSocket to an app that has protocol = "h2c"');
    const call = new KnativeCall(deployed, context, request, sink);
    deployed.calls.add(call);
    void call.settled.then(() => deployed.calls.delete(call));
    return call;
  }

  /** Its Service stays for a rollback, but keeps no pods. */
  retire(revision: Revision): void {
    const failure = "A retired revision keeps its pods for now";
    const { isAlone } = this.#host.sharing;
    const mark = async (): Promise<void> => {
      const deployed = this.#deployed.get(revision.id);
      if (deployed) Object.assign(deployed, { isStale: true, retiredAt: performance.now() });
    };
    this.#byService.run(serviceNameOf(revision), mark).catch((err) => this.#warn(err, revision, failure));
    // A member may hear of it only after another has rolled back.
    if (minimumOf(revision) > 0)
      this.#later(revision, failure, () => this.#scale(revision, !isAlone && this.#isServed(revision)));
  }

  forget(revisionId: string): void {
    const deployed = this.#deployed.get(revisionId);
    if (!deployed?.isStale || deployed.calls.size > 0) return;
    deployed.connections.close();
    this.#deployed.delete(revisionId);
  }

  undeploy(revision: Revision): Promise<void> {
    const name = serviceNameOf(revision);
    return this.#byService.run(name, async () => {
      const deployed = this.#deployed.get(revision.id);
      if (deployed) deployed.isLost = true;
      await drained(deployed);
      deployed?.connections.close();
      this.#deployed.delete(revision.id);
      await this.#cluster.estate
        .remove(revision, name, this.#closed.signal)
        .catch((error) => this.#forAuthor(error));
    });
  }

  /**
   * Resolves once the org's NetworkPolicies, Secrets and minimums of pods agree with its policy, or with its suspension.
   * Of the members that only hear of a change, the keeper is enough.
   */
  async applyOrg(org: string, isHearsay = false): Promise<void> {
    if (isHearsay && !this.#upkeep.isKeeper) return;
    const custody = this.#custody ?? (this.#ledger && this.#newCustody(this.#closing.signal));
    await Promise.all([this.#cluster.estate.refresh(org), this.#sweep(org), custody?.look(org)]).catch(
      (error) => this.#forAuthor(error),
    );
  }

  async health(): Promise<Health> {
    const { ingress, repository } = this.#host.settings;
    const trouble = await this.#upkeep.trouble();
    const { url, lack } = this.#cluster.credentials.reach;
    const services =
      url === undefined ? `pods have no services, since ${lack}` : `pods reach the services at ${url}`;
    return {
      healthy: !this.#closing.signal.aborted && trouble === undefined,
      detail: trouble ?? `calls go to ${ingress}, and images to ${repository}; ${services}`,
      residents: [],
    };
  }

  /** What is in the cluster stays, for the server's next run. */
  async close(): Promise<void> {
    this.#closing.abort();
    for (const { calls, connections } of this.#deployed.values()) {
      for (const call of calls) call.abort("NotProvisioned", "The server is stopping");
      connections.close();
    }
    this.#deployed.clear();
    await Promise.race([this.#byService.idle(), sleep(REMOVAL_MS, undefined, { ref: false })]);
    this.#closed.abort();
  }

  async #deploy(revision: Revision, artifact: Artifact): Promise<void> {
    await reachIngress(this.#host.settings);
    const known = this.#deployed.get(revision.id);
    const isServed = this.#isServed(revision);
    // Of what is not served, the keeper may have taken the Secrets away.
    if (known && !known.isStale && (isServed || this.#host.sharing.isAlone)) return;
    const job = { revision, artifact, signal: this.#closing.signal };
    // After a restart, calls to what is served do not depend on the API server.
    const isLive = isServed && !known?.isLost && (await mayHaveRun(this.#cluster, revision));
    if (isLive) {
      await this.#custody?.hurry(revision);
      this.#later(revision, "A served revision could not be checked", async () => {
        if (this.#deployed.get(revision.id)?.isStale !== false || !this.#isServed(revision)) return;
        await renew(this.#cluster, job).finally(() => this.#custody?.doubt(revision));
        await this.#scale(revision, true);
      });
    } else {
      const { settings, credentials } = this.#cluster;
      const others = this.#currentOf(revision.org).filter((it) => it.id !== revision.id);
      const lacks = isServed ? [] : [...lacksOfRoom(revision, others, settings, !credentials.reach.lack)];
      this.#coming.add(revision);
      await publish(this.#cluster, job, lacks)
        .then(() => this.#scale(revision, true))
        .finally(() => {
          this.#coming.delete(revision);
          this.#custody?.doubt(revision);
        });
    }
    if (known) Object.assign(known, { isStale: false, isLost: false });
    else this.#deployed.set(revision.id, deployedOf(this.#cluster, revision, artifact, this.#host.ingressCa));
  }

  /** Each term begins afresh, since another keeper may have changed what the last one knew. */
  #takeCustody(term: AbortSignal): void {
    this.#custody = this.#newCustody(term);
    this.#custody.watch(term);
    term.addEventListener("abort", () => {
      this.#custody = undefined;
    });
  }

  #newCustody(signal: AbortSignal): Custody {
    const { log, logger, sharing } = this.#host;
    return new Custody({
      ...this.#cluster,
      log,
      logger,
      signal,
      issuers: this.#host,
      turns: this.#byService,
      useOf: (org) => ({ current: this.#currentOf(org), draining: this.#drainingOf(org) }),
      drained: (revision) =>
        Promise.all([drained(this.#deployed.get(revision.id)), sharing.drained([revision])]),
    });
  }

  #isServed({ org, id }: Revision): boolean {
    return this.#ledger?.servedBy(org).some((it) => it.id === id) === true;
  }

  /** The org's revisions that are served, or are about to be. */
  #currentOf(org: string): Revision[] {
    const ready = this.#deployed.values().flatMap((it) => (it.isStale ? [] : [it.revision]));
    const all = [...(this.#ledger?.servedBy(org) ?? []), ...ready, ...this.#coming];
    return [...new Map(all.map((it) => [it.id, it])).values()].filter((it) => it.org === org);
  }

  /** In a cluster there is no need to guess, since all members are asked for their calls. */
  #drainingOf(org: string): Revision[] {
    if (!this.#host.sharing.isAlone) return [];
    const draining = [...this.#deployed.values()].filter((it) => it.revision.org === org && mayHaveCalls(it));
    return draining.map((it) => it.revision);
  }

  async #scale(revision: Revision, isServed: boolean): Promise<void> {
    if (minimumOf(revision) === 0) return;
    const pods = isServed && !this.#host.isSuspended(revision.org) ? minimumOf(revision) : 0;
    await setMinScale(this.#cluster.api, this.#cluster.estate.keyOf(revision), pods);
  }

  #later(revision: Revision, failure: string, task: () => Promise<void>): void {
    this.#host.sharing
      .betweenChanges(revision.project, () => this.#byService.run(serviceNameOf(revision), task))
      .catch((err) => this.#warn(err, revision, failure));
  }

  #warn(err: unknown, { id }: Revision, failure: string): void {
    this.#host.logger.warn({ err, revision: id }, failure);
  }

  async #sweep(org?: string): Promise<void> {
    if (!this.#ledger) return;
    const distrust = (name: string): boolean => {
      const deployed = this.#deployed.values().find((it) => serviceNameOf(it.revision) === name);
      if (deployed) deployed.isStale = true;
      return deployed !== undefined && deployed.calls.size > 0;
    };
    const own = { ledger: this.#ledger, turns: this.#byService, signal: this.#closing.signal, distrust };
    await sweep({ ...this.#cluster, ...own, isSuspended: this.#host.isSuspended }, org);
  }

  #forAuthor(error: unknown): never {
    if (error instanceof ApiError && error.cause)
      this.#host.logger.warn({ err: error.cause }, "The cluster gave no answer");
    if (error instanceof ApiError) throw new RunnerError("Provider", error.words, { started: false });
    if (this.#closing.signal.aborted)
      throw new RunnerError("NotProvisioned", "The server is stopping", { started: false });
    throw error;
  }
}
