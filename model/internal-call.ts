/** How the services call a function: through the gateway's pipeline, as any other trigger does. */
import type { Readable } from "node:stream";
import { LoamsError } from "./errors.ts";
import type { HeaderLines } from "./headers.ts";
import type { Placement } from "./revision.ts";
import type { SiteFunction } from "./site.ts";
import type { Usage } from "./usage.ts";
import type { Bound } from "./workers/protocol.ts";

export interface InternalRequest {
  method: string;
  /** Path and query. */
  target: string;
  /** Those of a connection and of the platform are dropped, and `host` is set. */
  headers: HeaderLines;
  body: Readable | null;
  isGrpc?: boolean;
  /** Of a call through a Worker's binding: where the callee is to think that it was sent, and how it was bound. */
  origin?: URL;
  bound?: Bound;
  /** A Worker's assets may answer in its place, as they do for a public request. */
  throughAssets?: boolean;
}

export interface InternalCause {
  trigger: "internal" | "event" | "durable";
  /** From a credential. */
  subject: string | null;
  /** The invocation that asks, if any. */
  parent: string | undefined;
  /** Cancels the call. */
  signal: AbortSignal;
  onAdmitted?(call: AdmittedCall): void;
}

interface AdmittedCall {
  invocationId: string;
  /** What it has used so far, if its runner can tell. */
  cpuUsec(): number | undefined;
  /** Resolves after the call and its `waitUntil` work; with nothing if user code never started. */
  settled: Promise<{ usage: Usage | undefined } | undefined>;
}

export interface InternalResponse {
  invocationId: string;
  status: number;
  headers: HeaderLines;
  /** It must be read to its end, or destroyed. It fails if the call does. */
  body: Readable;
  /** Filled when the body ends. */
  trailers: HeaderLines;
}

/** Names the call that failed, so that its log can be found. */
export class FailedCall extends LoamsError {
  readonly invocationId: string;

  constructor(error: LoamsError, invocationId: string) {
    super(error.code, error.message, error);
    this.invocationId = invocationId;
  }
}

export interface Gateway {
  /** What is served there now. */
  functionsIn(placement: Placement): readonly SiteFunction[];
  functionIn(placement: Placement, name: string): SiteFunction | undefined;
  /** In all of the org's projects. */
  workersNamed(scope: Omit<Placement, "project">, name: string): SiteFunction[];
  /** Rejects with a `LoamsError` if the call ends before its response begins. */
  call(fn: SiteFunction, cause: InternalCause, request: InternalRequest): Promise<InternalResponse>;
}
