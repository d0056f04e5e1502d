import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { KubeConfig } from "@kubernetes/client-node";
import type { Artifact } from "../../model/artifact.ts";
import type { EgressPolicy } from "../../model/host-rules.ts";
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
import { Connections } from "../wire/connections.ts";
import { Api, ApiError } from "./api.ts";
import { KnativeCall, type Target } from "./call.ts";
import { Estate } from "./estate.ts";
import { addressFor, hostOf, reachIngress } from "./ingress.ts";
import { serviceNameOf } from "./names.ts";
import { PodLogs } from "./pod-logs.ts";
import { type Cluster, mayHaveRun, publish, renew } from "./publish.ts";
import { lacksOfRoom, minimumOf } from "./room.ts";
import { findService, setMinScale } from "./services.ts";
import { type Ledger, sweep } from "./sweep.ts";
import { Upkeep } from "./upkeep.ts";

/** An app's own 404s are common, and each could be the ingress's. */
const DOUBT_EVERY_MS = 30_000;
/** How long closing waits for Services to be deleted. The server's next run removes the rest. */
const REMOVAL_MS = 10_000;
/** Envoy keeps an idle connection for an hour, and the hastiest load balancers for a minute. */
const KEEP_ALIVE_MS = 30_000;

/** What the server lends the Knative runner. */
export interface KnativeHost extends Pick<Cluster, "settings" | "images"> {
  kubeconfig: KubeConfig;
  ingressCa: Buffer | undefined;
  egressOf(org: string): EgressPolicy;
  isSuspended(org: string): boolean;
  log(source: LogSource, entry: LogEntry): void;
  logger: Logger;
}

interface Deployed extends Target {
  calls: Set<KnativeCall>;
  /** The next deploy must look at the cluster again. */
  isStale: boolean;
  /** The cluster no longer has it. */
  isLost: boolean;
  doubtedAt: number;
}

/** Runs functions and apps as Knative Services. */
export class KnativeRunner implements Runner {
  readonly kind = "knative";
  readonly capabilities: Capabilities = {
    contracts: ["fetch", "http-port"],
    protocols: { "http-port": ["websocket", "grpc"] },
  };
  readonly #host: KnativeHost;
  readonly #cluster: Cluster;
  readonly #upkeep: Upkeep;
  readonly #deployed = new Map<string, Deployed>();
  /** The revisions that are being published. */
  readonly #coming = new Set<Revision>();
  readonly #byService = new Serial();
  #ledger: Ledger | undefined;
  readonly #closing = new AbortController();
  /** Fires after `#closing`, once removals have had their time. */
  readonly #closed = new AbortController();

  constructor(host: KnativeHost) {
    this.#host = host;
    setMaxListeners(0, this.#closing.signal, this.#closed.signal);
    const { settings, images, logger } = host;
    const api = new Api(host.kubeconfig, this.#closed.signal);
    const podLogs = settings.pod_logs ? new PodLogs(api, settings.installation, host.log) : undefined;
    const egressOf = (org: string): EgressPolicy => (host.isSuspended(org) ? [] : host.egressOf(org));
    this.#cluster = { api, settings, images, estate: new Estate(api, settings, egressOf) };
    this.#upkeep = new Upkeep(this.#cluster, () => this.#sweep(), podLogs, logger, this.#closing.signal);
  }

  /** From now on the cluster is held to the ledger, which must be whole. Resolves after a first pass. */
  follow(ledger: Ledger): Promise<void> {
    this.#ledger = ledger;
    return this.#sweep();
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
    this.#later(revision, "A retired revision keeps its pods for now", async () => {
      const deployed = this.#deployed.get(revision.id);
      if (deployed) deployed.isStale = true;
      await this.#scale(revision, false);
    });
  }

  undeploy(revision: Revision): Promise<void> {
    const name = serviceNameOf(revision);
    return this.#byService.run(name, async () => {
      const deployed = this.#deployed.get(revision.id);
      if (deployed) deployed.isLost = true;
      await Promise.all([...(deployed?.calls ?? [])].map((call) => call.settled));
      deployed?.connections.close();
      this.#deployed.delete(revision.id);
      await this.#cluster.estate
        .remove(revision, name, this.#closed.signal)
        .catch((error) => this.#forAuthor(error));
    });
  }

  /** Resolves once the org's NetworkPolicies and minimums of pods agree with its policy, or with its suspension. */
  async applyOrg(org: string): Promise<void> {
    await Promise.all([this.#cluster.estate.refresh(org), this.#sweep(org)]).catch((error) =>
      this.#forAuthor(error),
    );
  }

  async health(): Promise<Health> {
    const { ingress, repository } = this.#host.settings;
    const trouble = await this.#upkeep.trouble();
    return {
      healthy: !this.#closing.signal.aborted && trouble === undefined,
      detail: trouble ?? `calls go to ${ingress}, and images to ${repository}`,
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
    if (known && !known.isStale) return;
    const job = { revision, artifact, signal: this.#closing.signal };
    const isServed = this.#ledger?.servedBy(revision.org).some((it) => it.id === revision.id) === true;
    // After a restart, calls to what is served do not depend on the API server.
    const isLive = isServed && !known?.isLost && (await mayHaveRun(this.#cluster, revision));
    if (isLive) {
      this.#later(revision, "A served revision could not be checked", async () => {
        if (this.#deployed.get(revision.id)?.isStale !== false) return;
        await renew(this.#cluster, job);
        await this.#scale(revision, true);
      });
    } else {
      const lacks = isServed ? [] : [...lacksOfRoom(revision, this.#beside(revision), this.#host.settings)];
      this.#coming.add(revision);
      await publish(this.#cluster, job, lacks)
        .then(() => this.#scale(revision, true))
        .finally(() => this.#coming.delete(revision));
    }
    if (known) Object.assign(known, { isStale: false, isLost: false });
    else this.#deployed.set(revision.id, this.#targetOf(revision, artifact));
  }

  /** The org's other revisions that are served, or are about to be. */
  #beside({ org, id }: Revision): Revision[] {
    const ready = this.#deployed.values().flatMap((it) => (it.isStale ? [] : [it.revision]));
    const all = [...(this.#ledger?.servedBy(org) ?? []), ...ready, ...this.#coming];
    return [...new Map(all.map((it) => [it.id, it])).values()].filter((it) => it.org === org && it.id !== id);
  }

  async #scale(revision: Revision, isServed: boolean): Promise<void> {
    if (minimumOf(revision) === 0) return;
    const pods = isServed && !this.#host.isSuspended(revision.org) ? minimumOf(revision) : 0;
    await setMinScale(this.#cluster.api, this.#cluster.estate.keyOf(revision), pods);
  }

  #later(revision: Revision, failure: string, task: () => Promise<void>): void {
    this.#byService
      .run(serviceNameOf(revision), task)
      .catch((err) => this.#host.logger.warn({ err, revision: revision.id }, failure));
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

  #targetOf(revision: Revision, { index }: Artifact): Deployed {
    const { settings, ingressCa } = this.#host;
    const host = hostOf(this.#cluster.estate.keyOf(revision));
    const deployed: Deployed = {
      ...{ revision, host, isStale: false, isLost: false, doubtedAt: Number.NEGATIVE_INFINITY },
      protocol: index.app?.protocol ?? "http1",
      connections: new Connections(addressFor(host, settings, ingressCa), KEEP_ALIVE_MS),
      calls: new Set(),
      doubt: () => void this.#verify(deployed).catch(() => {}),
    };
    return deployed;
  }

  /** If someone has deleted the Service, the next call has it deployed again. */
  async #verify(deployed: Deployed): Promise<void> {
    if (performance.now() - deployed.doubtedAt < DOUBT_EVERY_MS) return;
    deployed.doubtedAt = performance.now();
    if (await findService(this.#cluster.api, this.#cluster.estate.keyOf(deployed.revision))) return;
    Object.assign(deployed, { isStale: true, isLost: true });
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
