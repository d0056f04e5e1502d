/** Durable runs, as `env.LOAMS.durable` and the control API take and show them. */
import { z } from "zod";
import { StepKind } from "./durable.ts";
import { LIMITS } from "./limits.ts";
import { Environment } from "./names.ts";
import { table } from "./problems.ts";
import { PromiseId, type PromiseState } from "./resonate.ts";

const RunId = PromiseId.max(LIMITS.runIdLength).refine(
  (id) => !id.includes(":"),
  'must not hold ":", which sets the ids of a run\'s steps apart from its own',
);

export const NewRun = table({
  name: z.string().min(1).max(128).describe("An export of a function's `durable` module"),
  id: RunId,
  args: z.array(z.unknown()).default([]),
});
export type NewRun = z.infer<typeof NewRun>;

export const Settlement = table({
  id: PromiseId,
  state: z.enum(["resolved", "rejected", "canceled"]),
  value: z.unknown().optional().describe("If it is rejected or canceled, text is the message of an error"),
});
export type Settlement = z.infer<typeof Settlement>;

export const RunState = z.enum(["pending", "resolved", "rejected", "canceled", "timed_out"]);
export type RunState = z.infer<typeof RunState>;

export const SHOWN_STATE: Record<z.infer<typeof PromiseState>, RunState> = {
  pending: "pending",
  resolved: "resolved",
  rejected: "rejected",
  rejected_canceled: "canceled",
  rejected_timedout: "timed_out",
};

export const Standing = z.object({ id: z.string(), state: RunState });

export const Run = z.object({
  id: z.string(),
  environment: Environment,
  name: z.string().nullable(),
  state: RunState,
  deployment: z.string().nullable().describe("The one that it began on, and finishes on"),
  created_at: z.string(),
  settled_at: z.string().nullable(),
  wall_ms: z.number().describe("So far, if it is pending"),
  cpu_usec: z.number().describe("The sum over the usage records of its replays"),
  replays: z.number(),
  failure: z.string().nullable().describe("Why its last replay failed, if it did"),
});
export type Run = z.infer<typeof Run>;

export const Step = z.object({
  id: z.string(),
  kind: StepKind,
  name: z.string().nullable(),
  state: RunState,
  created_at: z.string(),
  settled_at: z.string().nullable(),
  timeout_at: z.string().describe("When a sleep ends, or anything else is given up"),
  wall_ms: z.number(),
  cpu_usec: z.number().describe("Without that of the steps beneath it"),
  value: z.unknown().optional().describe("Left out if there is none, or if it is large"),
});
export type Step = z.infer<typeof Step>;

export const WholeRun = Run.extend({
  steps: z.array(Step).describe("In the order of their start. The first is the run itself"),
  has_more_steps: z.boolean(),
});
export type WholeRun = z.infer<typeof WholeRun>;

export const RunQuery = z.object({
  state: RunState.optional(),
  name: z.string().max(128).optional(),
  after: PromiseId.optional().describe("The last run of the page before"),
  limit: z.coerce.number().int().min(1).max(1000).default(100),
});
export type RunQuery = z.infer<typeof RunQuery>;
