/**
 * What a gateway and a node say to each other. All of it goes over HTTP/2, each exchange in a stream
 * whose path says what it is for.
 */
import { z } from "zod";
import { type ErrorCode, STATUS_BY_CODE } from "../../model/errors.ts";
import { KIB, MIB } from "../../model/limits.ts";
import { Digest, Environment, Name } from "../../model/names.ts";
import type { Revision } from "../../model/revision.ts";
import { Contract, Settings } from "../../model/settings.ts";
import { RunnerError } from "../runner.ts";

export const PATHS = {
  /** One after another, each after the last has settled. */
  call: "/v1/call",
  /** A stream of its own, since the call's may be held up by its body. */
  cancel: "/v1/cancel",
  order: "/v1/order",
  watch: "/v1/watch",
} as const;

/** Of a cancel: the id of the call's stream. */
export const STREAM_HEADER = "stream";

/** From one gateway on one node. */
export const MOST_CALLS = 20_000;
/** nghttp2 closes a session as flooded when some 5,000 frames wait to leave, and each stream may queue a few. */
export const LANE_STREAMS = 1000;
export const MOST_IDS = 10_000;
/** Holds the largest head with every byte escaped. */
export const CALL_MESSAGE_BYTES = MIB;
/** Holds the largest revision, or a report of 100,000. */
export const LONG_MESSAGE_BYTES = 16 * MIB;
export const CONNECTION_WINDOW_BYTES = 16 * MIB;

export const SESSION_OPTIONS = {
  settings: { enablePush: false, initialWindowSize: 256 * KIB, maxConcurrentStreams: 3 * LANE_STREAMS },
  // In MB. Back-pressure bounds each stream, and a bound on their sum would let slow readers shut others out.
  maxSessionMemory: 2 * LANE_STREAMS,
};

const Id = z.string().min(1).max(256);
const Amount = z.number().min(0);
const Lines = z.array(z.string());

export const CallMessage = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("call"),
    origin: Id,
    position: z.number(),
    runner: Id,
    /** The clocks of two machines need not agree. */
    remainingMs: z.number(),
    context: z.object({
      invocationId: Id,
      revisionId: Id,
      trigger: z.object({ type: Id }),
      caller: z.object({ subject: z.string() }).nullable(),
      lineage: z.array(Id).readonly(),
      traceparent: z.string().nullable(),
    }),
    method: z.string(),
    scheme: z.enum(["http", "https"]),
    target: z.string(),
    headers: Lines,
    /** What the gateway sends as data, once the node asks. */
    upload: z.enum(["body", "frames"]).optional(),
    isUpgrade: z.boolean().optional(),
    isGrpc: z.boolean().optional(),
  }),
  /** The upload was whole. */
  z.object({ type: z.literal("end") }),
]);
export type CallMessage = z.infer<typeof CallMessage>;
export type CallHead = Extract<CallMessage, { type: "call" }>;

const Failure = z.object({
  kind: z.enum([
    ...(["NotFound", "Unsupported", "DeadlineExceeded", "Throttled"] as const),
    ...(["NotProvisioned", "Provider", "Artifact", "Internal"] as const),
  ]),
  message: z.string(),
  started: z.boolean(),
  limit: z.enum(["cpu", "memory"]).optional(),
  retryAfterSeconds: Amount.optional(),
  /** If it began as a `LoamsError`. */
  code: z
    .custom<ErrorCode>((code) => typeof code === "string" && Object.hasOwn(STATUS_BY_CODE, code))
    .optional(),
});
export type Failure = z.infer<typeof Failure>;

export const AnswerMessage = z.discriminatedUnion("type", [
  /** The function reads its upload. */
  z.object({ type: z.literal("send") }),
  z.object({ type: z.literal("head"), status: z.int(), statusText: z.string(), headers: Lines }),
  z.object({ type: z.literal("end"), trailers: Lines }),
  z.object({ type: z.literal("fail"), failure: Failure }),
  z.object({
    type: z.literal("settled"),
    started: z.boolean(),
    usage: z
      .object({
        cpuUsec: z.number(),
        cpuEstimated: z.boolean(),
        compileUsec: z.number(),
        overheadUsec: z.number(),
        fuel: z.number().optional(),
      })
      .optional(),
    endedAgoMs: z.number(),
  }),
]);
export type AnswerMessage = z.infer<typeof AnswerMessage>;

const WholeRevision: z.ZodType<Revision> = Settings.extend({
  id: Digest,
  org: Name,
  project: Name,
  environment: Environment,
  function: Name,
  version: Digest,
  contract: Contract,
  test: Id.optional(),
  home: Name.optional(),
});

export const Order = z.discriminatedUnion("type", [
  /** A `load` is for a call, whose sender is not told why code does not load. */
  z.object({ type: z.enum(["deploy", "load"]), position: z.number(), revision: WholeRevision }),
  z.object({ type: z.enum(["retire", "undeploy"]), runner: Id, ids: z.array(Id).max(MOST_IDS) }),
]);
export type Order = z.infer<typeof Order>;

export const Receipt = z.object({ failure: Failure.optional() });
export type Receipt = z.infer<typeof Receipt>;

export const Watch = z.object({ runner: Id });

const NodeState = z.object({
  /** Whether the node offers the runner, and that is well. */
  healthy: z.boolean(),
  detail: z.string(),
  isolation: z.string(),
  isDraining: z.boolean(),
  /** Of its processors, from 0 to 1. */
  busy: Amount,
  processors: z.number().positive(),
  isSaturated: z.boolean(),
  /** The part that instances hold of what they may. */
  memory: Amount,
  calls: Amount,
});
export type NodeState = z.infer<typeof NodeState>;

const Resident = z.object({ revisionId: Id, instances: Amount, bytes: Amount, starts: Amount });
export type Resident = z.infer<typeof Resident>;

/** The first on a stream has all residents, and the others what has changed. */
export const Report = z.object({ state: NodeState, changed: z.array(Resident), gone: z.array(Id) });
export type Report = z.infer<typeof Report>;

export function failureOf({ kind, message, started, limit, retryAfterSeconds }: RunnerError): Failure {
  return { kind, message, started, limit, retryAfterSeconds };
}

export function errorOf({ kind, message, started, limit, retryAfterSeconds }: Failure): RunnerError {
  return new RunnerError(kind, message, { started, limit, retryAfterSeconds });
}

export function refusal(kind: Failure["kind"], message: string): Failure {
  return { kind, message, started: false, retryAfterSeconds: kind === "NotProvisioned" ? 1 : undefined };
}
