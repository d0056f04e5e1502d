/**
 * The interface between the gateway and a place that runs artifacts. Exported as `loams-functions/runner`.
 *
 * An outside runner is a `RunnerFactory` that the server's settings name; docs/runners.md has one. A built-in one has a folder beside this file,
 * is started in `server/runners.ts`, has its name in `BUILT_IN_RUNNERS` of `server/config.ts`, and has a file in
 * `test/conformance/`. `static/` is the shortest to read, and `knative/` one whose instances are elsewhere.
 */
import type { Readable } from "node:stream";
import type { Artifact } from "../model/artifact.ts";
import type { HeaderLines } from "../model/headers.ts";
import type { LogEntry } from "../model/log.ts";
import type { Revision } from "../model/revision.ts";
import type { RemoteServices } from "../model/services-protocol.ts";
import type { Contract } from "../model/settings.ts";
import type { Usage } from "../model/usage.ts";

export type { Artifact, HeaderLines, RemoteServices, Revision, Usage };

export interface Runner {
  /** What it is, for people. The gateway decides by `capabilities` alone. */
  readonly kind: string;
  readonly capabilities: Capabilities;
  /**
   * Makes a revision ready for calls. Idempotent by `revision.id`. It rejects with a `RunnerError`, whose message the
   * author is shown; any other error is only logged.
   *
   * A server that starts does not deploy what it serves. It calls `invoke`, and deploys once that fails with `NotFound`.
   */
  deploy(revision: Revision, artifact: Artifact): Promise<void>;
  /** For a runner that fetches artifacts itself: stands for `deploy` of a revision that is known to load. */
  adopt?(revision: Revision): void;
  /**
   * Runs a call at most once. It never throws: every failure goes to `sink.fail`. The runner ends it at
   * `context.deadline`, and holds it to the `cpu_ms` and `memory_mb` of the revision's `limits`.
   */
  invoke(context: InvocationContext, request: InvocationRequest, sink: ResponseSink): Invocation;
  /** A hint that no route leads to the revision now, though a rollback may. Calls in flight go on. */
  retire?(revision: Revision): void;
  /** Lets the calls in flight finish, then removes the revision. An unknown one is no error. */
  undeploy(revision: Revision): Promise<void>;
  /** In a cluster: another member has undeployed the revision, so what is kept of it on this machine can go. */
  forget?(revisionId: string): void;
  /** The memory that the provider charges for while a call runs. Burst budgets count it; by default, none. */
  chargedMemoryMb?(revision: Revision): number;
  health(): Promise<Health>;
  /** Stops all that it started on this machine. Calls still in flight fail and settle. */
  close(): Promise<void>;
}

export type Protocol = "websocket" | "grpc";

export interface Capabilities {
  contracts: readonly Contract[];
  /** What it carries for each contract, beyond plain requests. The gateway refuses the rest, and says so. */
  protocols?: Partial<Record<Contract, readonly Protocol[]>>;
  /** Whether its `fetch` functions replay durable tasks, also on a revision that has been retired. */
  durable?: boolean;
  /** Whether it gives a Worker's Durable Objects a disk, and never two instances at once. No cluster can. */
  durableObjects?: boolean;
  /** Whether calls use this node's processors, so that they may burst when those are saturated. */
  onNode?: boolean;
  /** Whether its nodes hold calls to `limits.concurrency` and report usage themselves. Settlements still carry it. */
  remote?: boolean;
  /**
   * Set if its instances reach the services only at `services_url`, so that a deploy which needs them fails without
   * one. `ownSecrets` are those that it comes by otherwise: "attached" is what the org's AWS account keeps.
   */
  callsBack?: { ownSecrets: "all" | "attached" | "none" };
  /** Set if it takes a request only whole. `name` is for messages, such as "Lambda's 6 MB". */
  requestLimit?: { bodyBytes: number; name: string };
}

/** Plain data, so that it can cross to another process. */
export interface InvocationContext {
  invocationId: string;
  revisionId: string;
  /** What began it, such as "http" or "event". Later releases may add types. */
  trigger: { type: string };
  /** When the call and its `waitUntil` work must be over, in milliseconds since the epoch. */
  deadline: number;
  /** Who is calling, where the trigger knows. It comes from a credential, never from a request field. */
  caller: { subject: string } | null;
  /** The invocations that led to this one, oldest first. */
  lineage: readonly string[];
  traceparent: string | null;
}

export interface InvocationRequest {
  method: string;
  scheme: "http" | "https";
  /** Path and query, as the client sent them. Only a static site's path may be empty, for a bare prefix. */
  target: string;
  headers: HeaderLines;
  body: Readable | null;
  /** Whether the client asked for a WebSocket. */
  isUpgrade?: boolean;
  /** With an upgrade, what the client sends after a head of status 101. The other direction is the sink's `data`. */
  frames?: Readable;
  /** Whether it is a gRPC call, which needs HTTP/2 all the way. */
  isGrpc?: boolean;
}

/** Takes `head`, any `data`, then `end`; or `fail` at any point. After `end`, `fail` or a cancel it gets nothing. */
export interface ResponseSink {
  /** Headers are flat, here as in a request: name, value, name, value. */
  head(status: number, statusText: string, headers: HeaderLines): void;
  /** Returning false asks for no more until `Invocation.resume`. */
  data(chunk: Uint8Array): boolean;
  end(trailers: HeaderLines): void;
  fail(error: RunnerError): void;
}

export interface Invocation {
  resume(): void;
  /** The caller has gone. The call still settles. */
  cancel(): void;
  /** The CPU time that it has used so far. It is asked for between the steps of a durable run. */
  cpuUsec?(): number | undefined;
  /** Resolves once, after the body and any `waitUntil` work. It never rejects. */
  readonly settled: Promise<Settlement>;
}

export interface Settlement {
  /** Whether user code may have run. */
  started: boolean;
  /** Absent if it never started, or if the runner is unmetered or reports by itself. */
  usage?: Usage;
  /** When its last work ended, in milliseconds since the epoch, if that was before it settled. */
  endedAt?: number;
}

export interface Health {
  healthy: boolean;
  detail: string;
  /** What each revision holds on this machine. None for a runner whose instances are elsewhere. */
  residents: { revisionId: string; instances: number; bytes: number; starts: number }[];
}

/**
 * The default export of a module that the server's configuration names. In a cluster each gateway and each worker makes
 * one, and no node does. One member's `undeploy` then stands for all, and the others are told to `forget`.
 *
 * @example
 * // [runners.edge]
 * // module = "./edge-runner.js"
 * // options = { region = "eu" }
 * const create: RunnerFactory = ({ options, log }) => new EdgeRunner(options, log);
 * export default create;
 */
export type RunnerFactory = (host: {
  options: Record<string, unknown>;
  /** Writes to a function's log. */
  log(revision: Revision, entry: LogEntry): void;
  /** Where its instances call the services, and the tokens that they send there. */
  services: RemoteServices;
}) => Runner | Promise<Runner>;

export type RunnerErrorKind =
  /** The revision is not deployed here. The gateway deploys it and tries once more. */
  | "NotFound"
  | "Unsupported"
  | "DeadlineExceeded"
  | "Throttled"
  /** There is nowhere to run it at the moment. */
  | "NotProvisioned"
  /** The system behind the runner failed. */
  | "Provider"
  /** The function's own code failed: it did not load, threw, crashed or passed a limit. */
  | "Artifact"
  | "Internal";

interface RunnerErrorOptions {
  started: boolean;
  limit?: "cpu" | "memory" | undefined;
  retryAfterSeconds?: number | undefined;
}

/**
 * Its message is shown to the caller, so it holds no stack, secret or host path.
 *
 * @example
 * sink.fail(new RunnerError("Throttled", "The region is at its limit", { started: false }));
 */
export class RunnerError extends Error {
  override readonly name = "RunnerError";
  readonly kind: RunnerErrorKind;
  /** Whether user code may have started. Only a call that surely did not may be tried again. */
  readonly started: boolean;
  readonly limit: "cpu" | "memory" | undefined;
  readonly retryAfterSeconds: number | undefined;

  constructor(kind: RunnerErrorKind, message: string, options: RunnerErrorOptions) {
    super(message);
    this.kind = kind;
    this.started = options.started;
    this.limit = options.limit;
    this.retryAfterSeconds = options.retryAfterSeconds;
  }

  /** An outside runner may have its own copy of this class. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof Error && value.name === "RunnerError";
  }
}
