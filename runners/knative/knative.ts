import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { KubeConfig } from "@kubernetes/client-node";
import type { Artifact } from "../../model/artifact.ts";
import type { EgressPolicy } from "../../model/host-rules.ts";
import type { LogEntry, Logger } from "../../model/log.ts";
import type { LogSource, Revision } from "../../model/revision.ts";
import { Serial } from "../../model/serial.ts";
import {
  type Capabilities,
  type Health,
  type Invocation,
  type InvocationContext,
  type InvocationRequest,
  type ResponseSink,
  type Runner,
  RunnerError,
  type RunnerErrorKind,
} from "../runner.ts";
import { Connections } from "../wire/connections.ts";
import { Api, ApiError } from "./api.ts";
import { KnativeCall, type Target } from "./call.ts";
import { Estate } from "./estate.ts";
import { addressFor } from "./ingress.ts";
import { PodLogs } from "./pod-logs.ts";
import { type Cluster, publish } from "./publish.ts";
import { dropMinScale, findService } from "./services.ts";
import { Upkeep } from "./upkeep.ts";

/** An app's own 404s are common, and each could be the ingress's. */
const DOUBT_EVERY_MS = 30_000;
/** How long closing waits for Services to be deleted, since nothing would come back for them. */
const REMOVAL_MS = 10_000;
/** Envoy keeps an idle connection for an hour, and the hastiest load balancers for a minute. */
const KEEP_ALIVE_MS = 30_000;

/** What the server lends the Knative runner. */
export interface KnativeHost extends Pick<Cluster, "settings" | "images"> {
  kubeconfig: KubeConfig;
  ingressCa: Buffer | undefined;
  egressOf(org: string): EgressPolicy;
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
  readonly #byRevision = new Serial();
  readonly #closing = new AbortController();
  /** Fires after `#closing`, once removals have had their time. */
  readonly #closed = new AbortController();

  constructor(host: KnativeHost) {
    this.#host = host;
    setMaxListeners(0, this.#closing.signal, this.#closed.signal);
    const { settings, images, logger } = host;
    const api = new Api(host.kubeconfig, this.#closed.signal);
    const podLogs = settings.pod_logs ? new PodLogs(api, settings.installation, host.log) : undefined;
    this.#cluster = { api, settings, images, estate: new Estate(api, settings, host.egressOf) };
    this.#upkeep = new Upkeep(this.#cluster, podLogs, logger, this.#closing.signal);
  }

  async deploy(revision: Revision, artifact: Artifact): Promise<void> {
    if (!this.capabilities.contracts.includes(revision.contract))
      throw new RunnerError(
        "Unsupported",
        `the knative runner can't run the contract "${revision.contract}"`,
        { started: false },
      );
    await this.#byRevision.run(revision.id, async () => {
      const known = this.#deployed.get(revision.id);
      if (known && !known.isStale) return;
      const host = await publish(this.#cluster, revision, artifact, this.#closing.signal).catch((error) =>
        this.#forAuthor(error),
      );
      if (known) Object.assign(known, { isStale: false, isLost: false });
      else this.#deployed.set(revision.id, this.#targetOf(revision, artifact, host));
    });
  }

  invoke(context: InvocationContext, request: InvocationRequest, sink: ResponseSink): Invocation {
    const refuse = (kind: RunnerErrorKind, message: string): Invocation => {
      sink.fail(new RunnerError(kind, message, { started: false }));
      return { resume() {}, cancel() {}, settled: Promise.resolve({ started: false }) };
    };
    const deployed = this.#deployed.get(context.revisionId);
    if (!deployed || deployed.isLost) return refuse("NotFound", "The revision is not deployed here");
    if (request.isGrpc && deployed.protocol !== "h2c")
      return refuse(
        "Unsupported",
        'Knative carries gRPC only to an app that has protocol = "h2c" in loams.toml',
      );
    if (request.isUpgrade && deployed.protocol === "h2c")
      return refuse("Unsupported", 'Knative carries no WebSocket to an app that has protocol = "h2c"');
    const call = new KnativeCall(deployed, context, request, sink);
    deployed.calls.add(call);
    void call.settled.then(() => deployed.calls.delete(call));
    return call;
  }

  /** Its Service stays for a rollback, but keeps no pods. */
  retire(revision: Revision): void {
    const retire = async (): Promise<void> => {
      const deployed = this.#deployed.get(revision.id);
      if (deployed) deployed.isStale = true;
      if (revision.knative?.min_instances)
        await dropMinScale(this.#cluster.api, this.#cluster.estate.keyOf(revision));
    };
    this.#byRevision
      .run(revision.id, retire)
      .catch((err) =>
        this.#host.logger.error({ err, revision: revision.id }, "A retired revision keeps its pods"),
      );
  }

  undeploy(revision: Revision): Promise<void> {
    return this.#byRevision.run(revision.id, async () => {
      const deployed = this.#deployed.get(revision.id);
      if (deployed) deployed.isLost = true;
      await Promise.all([...(deployed?.calls ?? [])].map((call) => call.settled));
      deployed?.connections.close();
      this.#deployed.delete(revision.id);
      await this.#cluster.estate
        .remove(revision, this.#closed.signal)
        .catch((error) => this.#forAuthor(error));
    });
  }

  /** Resolves once the NetworkPolicies of all the org's revisions agree with its egress policy. */
  applyEgress(org: string): Promise<void> {
    return this.#cluster.estate.refresh(org).catch((error) => this.#forAuthor(error));
  }

  async health(): Promise<Health> {
    const { ingress, repository } = this.#host.settings;
    return {
      healthy: !this.#closing.signal.aborted && this.#upkeep.trouble === undefined,
      detail: this.#upkeep.trouble ?? `calls go to ${ingress}, and images to ${repository}`,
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
    await Promise.race([this.#byRevision.idle(), sleep(REMOVAL_MS, undefined, { ref: false })]);
    this.#closed.abort();
  }

  #targetOf(revision: Revision, { index }: Artifact, host: string): Deployed {
    const { settings, ingressCa } = this.#host;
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
