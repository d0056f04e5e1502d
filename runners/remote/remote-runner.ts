import { LRUCache } from "lru-cache";
import { LoamsError } from "../../model/errors.ts";
import type { Logger } from "../../model/log.ts";
import type { Revision } from "../../model/revision.ts";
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
import { Broadcast } from "./broadcast.ts";
import { Fleet, type Members } from "./fleet.ts";
import { BEAT_MS } from "./heartbeat.ts";
import { cpuLoadOf, healthOf, type NodeStatus, statusOf } from "./overview.ts";
import { errorOf } from "./protocol.ts";
import { RemoteCall, type Sender } from "./remote-call.ts";
import { Search } from "./search.ts";
import { Whereabouts } from "./whereabouts.ts";

/** One that has been forgotten is not found, and so is adopted again. */
const MOST_REVISIONS = 100_000;
const FIRST_DIALS_MS = 10_000;

export interface RemoteParts {
  members: Members;
  /** This member's id. */
  self: string;
  /** How far this member has followed the store's changes. */
  position(): number;
  logger: Logger;
  /** The time between pings. */
  beatMs?: number;
}

/** Runs calls on the cluster's nodes, each with its own runner of the same name. */
export class RemoteRunner implements Runner {
  readonly kind: string;
  readonly capabilities: Capabilities;
  readonly #fleet: Fleet;
  readonly #sender: Sender;
  readonly #retirements: Broadcast;
  readonly #removals: Broadcast;
  readonly #known = new LRUCache<string, Whereabouts>({ max: MOST_REVISIONS });

  constructor(runner: string, { members, self, position, logger, beatMs = BEAT_MS }: RemoteParts) {
    this.kind = runner;
    this.capabilities = {
      contracts: runner === "process" ? ["fetch", "http-port"] : ["fetch", "http-port", "wasi-http"],
      protocols: { fetch: runner === "process" ? [] : ["websocket"], "http-port": ["websocket", "grpc"] },
      durable: true,
      onNode: true,
      remote: true,
    };
    this.#fleet = new Fleet(members, { runner, beatMs, logger });
    this.#sender = { runner, self, position, fleet: this.#fleet };
    this.#retirements = new Broadcast(this.#fleet, "retire", runner);
    this.#removals = new Broadcast(this.#fleet, "undeploy", runner);
  }

  /** For a member that starts, whose first ticks and calls would otherwise find no node. */
  connect(): Promise<void> {
    return this.#fleet.allDialled(FIRST_DIALS_MS);
  }

  /** One node loads it. The others do at their first call. */
  async deploy(revision: Revision): Promise<void> {
    if (!this.capabilities.contracts.includes(revision.contract)) {
      const message = `the ${this.kind} runner can't run the contract "${revision.contract}"`;
      throw new RunnerError("Unsupported", message, { started: false });
    }
    const whereabouts = this.#known.get(revision.id) ?? new Whereabouts(revision);
    const search = new Search(this.#fleet, whereabouts);
    for (;;) {
      const node = search.next();
      if (node) {
        const failure = await node.connection.order({
          type: "deploy",
          position: this.#sender.position(),
          revision,
        });
        if (!failure) return void this.#known.set(revision.id, whereabouts);
        search.refusedBy(node, failure);
        continue;
      }
      const { failure } = search;
      const patience = search.patience();
      if (!patience) throw failure.code ? new LoamsError(failure.code, failure.message) : errorOf(failure);
      await patience;
    }
  }

  adopt(revision: Revision): void {
    if (!this.#known.has(revision.id)) this.#known.set(revision.id, new Whereabouts(revision));
  }

  invoke(context: InvocationContext, request: InvocationRequest, sink: ResponseSink): Invocation {
    const whereabouts = this.#known.get(context.revisionId);
    if (!whereabouts) return refused(sink, "NotFound", "The revision is not deployed here");
    return new RemoteCall(this.#sender, whereabouts, context, request, sink);
  }

  retire({ id }: Revision): void {
    void this.#retirements.tell(id);
  }

  undeploy({ id }: Revision): Promise<void> {
    this.#known.delete(id);
    return this.#removals.tell(id);
  }

  async health(): Promise<Health> {
    return healthOf(this.#fleet);
  }

  /** Of the nodes that take calls. */
  cpuLoad(): { busy: number; processors: number } {
    return cpuLoadOf(this.#fleet.ready());
  }

  nodes(): NodeStatus[] {
    return this.#fleet.links.map(statusOf);
  }

  async close(): Promise<void> {
    this.#fleet.close();
  }
}
