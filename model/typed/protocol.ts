/**
 * What the gateway and the services say to the adapter that the builder puts around a typed function.
 * Artifacts keep the adapter that they were built with, so this only ever grows.
 */
import type { ErrorCode } from "../errors.ts";

/** Marks a `TypedRequest`. No client or function can send it. */
export const TYPED_HEADER = "x-loams-typed";

/** Followed by the execution's id and a `Capability`. The services know the caller tenant by that id. */
export const CAPABILITY_PATH = "/loams/v1/executions";

export type Capability =
  | "functions.call"
  | `storage.${"get" | "set" | "delete" | "list" | "deleteMany"}`
  | `cache.${"get" | "set" | "delete"}`
  | `collections.${"get" | "write" | "delete" | "query" | "count"}`
  | "audit.write"
  | "db.query";

export const SOURCES = ["http", "mcp", "cron", "test", "internal"] as const;
export type Source = (typeof SOURCES)[number];

/** Whom a call is made for. All of it comes from a credential, or from the deployment. */
export interface Principal {
  readonly type: "public" | "api_key" | "bearer" | "basic" | "jwt" | "webhook" | "schedule" | "test";
  readonly subject: string | null;
  readonly tenant: string | null;
  readonly permissions: readonly string[];
  /** A JWT's. */
  readonly claims?: Readonly<Record<string, unknown>>;
}

export interface TypedRequest {
  id: string;
  source: Source;
  correlationId: string;
  environment: "development" | "production";
  caller: Principal;
  /** A span of time, since the two clocks may differ. */
  remainingMs: number;
  input: unknown;
}

/** The body of any answer whose status is not 200. With 200, the body is the output. */
export interface TypedFailure {
  code: (typeof FAILURE_CODES)[number];
  message: string;
  /** Whether the handler was called. */
  started: boolean;
}

export const FAILURE_CODES = [
  "VALIDATION_ERROR",
  "FORBIDDEN",
  "NOT_FOUND",
  "CONFLICT",
  "RATE_LIMITED",
  "UPSTREAM_ERROR",
  "UNAVAILABLE",
] as const satisfies ErrorCode[];

/** The trigger with which a `fetch` function's `scheduled()` is called, and the body of that request. */
export const CRON_TRIGGER = "cron";
export interface ScheduledRequest {
  cron: string;
  scheduledTime: number;
}

/** On the answer to that. Without it the request went to `fetch`, since there is no `scheduled()`. */
export const TICKED_HEADER = "x-loams-ticked";

/** The files from which the builder takes an adapter, in the bootstrap's folder `typed`. */
export const ADAPTER_PARTS = ["adapter", "keywords", "patterns", "sdk"] as const;
