/** One call of a typed function, or one tick: while it runs, and as it is recorded. */
import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Hold } from "../body.ts";
import type { LoamsError } from "../errors.ts";
import { LIMITS } from "../limits.ts";
import { Environment, Name } from "../names.ts";
import type { Site, SiteFunction } from "../site.ts";
import { type Principal, SOURCES, type Source } from "./protocol.ts";

let last = { at: 0, count: 0 };

/** A UUID of version 7 with a counter, so that ids sort as they were made and new ones go at the end of an index. */
export function newId(now = Date.now()): string {
  last = { at: now, count: now === last.at ? (last.count + 1) % 0x1000 : 0 };
  return `${firstIdAt(now)}-${(0x7000 + last.count).toString(16)}${randomUUID().slice(18)}`;
}

/** Sorts before every id of that time or later, and after all others. */
export function firstIdAt(time: number): string {
  const hex = time.toString(16).padStart(12, "0");
  return `${hex.slice(0, 8)}-${hex.slice(8)}`;
}

export function timeOf(id: string): string {
  return new Date(Number.parseInt(id.slice(0, 8) + id.slice(9, 13), 16)).toISOString();
}

/** The output, as JSON text, or why there is none. */
export type Result = ({ output: string; error?: undefined } | { output?: undefined; error: LoamsError }) & {
  /** The last that it was tried on. */
  runner?: string | undefined;
};

/** What every trigger makes of its request. */
export interface Order {
  id: string;
  source: Source;
  site: Site;
  fn: SiteFunction;
  caller: Principal;
  input: unknown;
  correlationId: string;
  traceparent?: string | undefined;
  /** What the first call of its lineage came by. */
  endpoint?: string | undefined;
  schedule?: string | undefined;
  /** Where its output is counted while that is held. */
  hold?: Hold;
}

export interface Call {
  readonly id: string;
  /** It never rejects. */
  readonly result: Promise<Result>;
  /** Resolves once it has been metered, which is a little after its result. */
  readonly recorded: Promise<Execution>;
  cancel(): void;
}

/** What the services may know of an execution that has not been answered yet. */
export interface Running {
  readonly id: string;
  /** The deployment that it began on. */
  readonly site: Site;
  readonly fn: SiteFunction;
  readonly caller: Principal;
  readonly deadline: number;
  /** Calls a function of the same deployment, for the same caller. */
  call(name: string, input: unknown, hold: Hold): Call;
}

const ExecutionStatus = z.enum(["succeeded", "failed", "refused", "cancelled"]);

export const Execution = z.object({
  id: z.string().describe("Also its invocation's id, in logs and in usage records"),
  started_at: z.string(),
  environment: Environment,
  function: Name,
  version: z.string(),
  deployment: z.string().nullable().describe("For a test, the one that was active in development"),
  source: z.enum(SOURCES),
  endpoint: Name.nullable(),
  schedule: Name.nullable(),
  parent_id: z.string().nullable(),
  root_id: z.string(),
  correlation_id: z.string(),
  caller: z.object({ type: z.string(), subject: z.string().nullable(), tenant: z.string().nullable() }),
  status: ExecutionStatus.describe('"refused" if its handler was never called'),
  error: z.object({ code: z.string(), message: z.string() }).nullable(),
  runner: Name.nullable().describe("Null if no runner took it"),
  wall_ms: z.number(),
  cpu_usec: z.number().nullable().describe("Null if no runner took it, or on one that is not metered"),
  input: z.string().nullable().describe("Redacted JSON. Null if it was too long to keep, and for a viewer"),
  output: z.string().nullable(),
});
export type Execution = z.infer<typeof Execution>;

const Id = z.string().max(64);

const PAGE = {
  since: z.iso.datetime({ offset: true }).optional().describe("Only those from this time on"),
  before: Id.optional().describe("The id of the last one already read"),
  limit: z.coerce.number().int().min(1).max(LIMITS.recordsPerPage).default(100),
};

export const ExecutionQuery = z.object({
  environment: Environment.optional(),
  function: Name.optional(),
  source: z.enum(SOURCES).optional(),
  status: ExecutionStatus.optional(),
  endpoint: Name.optional(),
  schedule: Name.optional(),
  tenant: z.string().max(LIMITS.tenantLength).optional(),
  correlation_id: z.string().max(LIMITS.correlationIdLength).optional(),
  ...PAGE,
});
export type ExecutionQuery = z.infer<typeof ExecutionQuery>;

export const AuditKind = z.enum(["control", "call", "function"]);

export const AuditEntry = z.object({
  id: z.string(),
  time: z.string(),
  kind: AuditKind.describe(
    "A change by the control API; a call that may write, or was denied; or `ctx.audit`",
  ),
  project: z.string().nullable(),
  actor: z.string().describe("A token's id, or a caller's type and subject"),
  action: z.string(),
  details: z.record(z.string(), z.unknown()),
});
export type AuditEntry = z.infer<typeof AuditEntry>;

export const AuditQuery = z.object({ kind: AuditKind.optional(), project: Name.optional(), ...PAGE });
export type AuditQuery = z.infer<typeof AuditQuery>;

export function actorOf({ type, subject }: Principal): string {
  return subject === null ? type : `${type}:${subject}`;
}
