/**
 * What the Lambda runner and the bootstrap in a function's layer say to each other.
 *
 * A call goes in as one JSON event. Its answer comes back as frames: a type byte, a length, and that
 * many bytes. What a function returns or logs only ever fills a frame, so it can't pass for one.
 * A version is bound to the layer that it was published with, so both ends are of one release.
 */
import type { Start } from "./app.ts";
import type { Grants } from "./grants.ts";
import type { HeaderLines } from "./headers.ts";
import type { EgressPolicy } from "./host-rules.ts";
import { KIB, MIB } from "./limits.ts";
import type { LogLevel } from "./log.ts";
import type { SecretPlace } from "./secrets.ts";

/** Lambda takes 6 MiB of JSON each way, or streams 200 MiB back. These leave room for base64, heads, logs and `Supplies`. */
export const LAMBDA_LIMITS = {
  requestBytes: 4_500_000,
  streamed: { bodyBytes: 200_000_000, logBytes: 4 * MIB },
  buffered: { bodyBytes: 4_500_000, logBytes: 128 * KIB },
  wallMs: 900_000,
  /** For a function and its layers together. */
  unzippedBytes: 250 * MIB,
} as const;

/** Also the name of the handler that answers in this way. */
export type ResponseMode = "streamed" | "buffered";

/** Lies beside the bundle in a function's zip. Lambda's own environment holds only 4 KB. */
export const CONFIG_FILE = "_config.json";

/** Holds an app's tree in its zip. The layer's `bootstrap` knows an app by it. */
export const TREE_FOLDER = "_tree";

/** Lies beside the handlers in the layer. */
export const SECRETS_MANAGER_BUNDLE = "_secrets-manager.mjs";

/** Set where environments share a machine, as those of the local Lambda do, so that none may take a fixed port. */
export const SHARED_PORTS_ENV = "LOAMS_SHARED_PORTS";

export interface Config extends Pick<Grants, "secrets" | "kv" | "buckets"> {
  name: string;
  revisionId: string;
  vars: Record<string, string>;
  allow: string[];
  cpuMs: number;
}

export type FunctionConfig = Config & { bundle: string };
export type NodeStart = Extract<Start, { entry: string }>;
export type AppConfig = Config & NodeStart;

/** What can change with no deploy, and so comes with each event. It never holds a secret's value. */
export interface Supplies {
  egress: EgressPolicy;
  /** Absent if the server has no `services_url`. The token is good only for this event. */
  services?: { url: string; token: string } | undefined;
  /** Where each declared secret is kept. */
  secrets?: Record<string, SecretPlace> | undefined;
}

export interface LambdaEvent extends Supplies {
  invocationId: string;
  /** A span and not a time, since the two clocks differ. */
  remainingMs: number;
  /** Without one the event is a probe, which only asks whether the code loads. */
  request: LambdaRequest | null;
}

export interface LambdaRequest {
  method: string;
  /** The scheme, the `Host` and the target as sent, joined. */
  url: string;
  headers: HeaderLines;
  base64: string | null;
}

export type Message =
  | { type: "head"; status: number; statusText: string; headers: HeaderLines }
  | { type: "end" }
  | { type: "fail"; cause: "threw" | "broke" | "deadline" | "size" }
  | { type: "unloadable"; stack: string }
  /** A secret could not be read, so none of the function's code has seen the event. */
  | { type: "unready"; reason: string; isPassing: boolean }
  | ({ type: "log" } & LogRecord)
  | { type: "usage"; cpuUsec: number; compileUsec: number; overheadUsec: number };

/** Each is sent as a frame and printed as a JSON line, which reaches CloudWatch and outlives a crash. */
export interface LogRecord {
  level: LogLevel;
  message: string;
  invocationId: string | null;
  /** Counts the lines of one event from 0, so that a line that came both ways is kept once. */
  line: number;
}

export const FRAME = { data: 1, message: 2 } as const;
export const FRAME_HEAD_BYTES = 5;
export const MOST_FRAME_BYTES = 256 * KIB;

export function frameOf(type: keyof typeof FRAME, payload: Uint8Array): Buffer {
  const frame = Buffer.allocUnsafe(FRAME_HEAD_BYTES + payload.length);
  frame.writeUInt8(FRAME[type], 0);
  frame.writeUInt32BE(payload.length, 1);
  frame.set(payload, FRAME_HEAD_BYTES);
  return frame;
}

/** The line that the layer's `bootstrap` prints before it stops a runtime that is over its CPU budget. */
export const OVER_BUDGET = "loams: over the CPU limit";
