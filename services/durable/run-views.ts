/** Runs and their steps, as the control API shows them. */

import { z } from "zod";
import { kindOf, textOf } from "../../model/durable.ts";
import { type Run, SHOWN_STATE, type Step } from "../../model/durable-api.ts";
import { LIMITS } from "../../model/limits.ts";
import { fromJson } from "../../model/problems.ts";
import { type Payload, type PromiseState, stateAtTimeout } from "../../model/resonate.ts";
import type { StepRecord } from "../../store/durable/promises.ts";
import type { RunRow } from "../../store/durable/runs.ts";

/** The last moment that ISO 8601 writes with four digits. */
const END_OF_TIME = Date.UTC(9999, 11, 31);

const EncodedError = z.object({
  __type: z.enum(["error", "aggregate_error"]),
  name: z.string(),
  message: z.string(),
});

export function runView(run: Omit<RunRow, "step_cpu">, now: number): Run {
  const { id, environment, name, deployment, replays, cpu_usec, failure } = run;
  return {
    id,
    environment,
    name,
    deployment,
    replays,
    cpu_usec,
    failure,
    ...lifeOf(run.state, "rejected_timedout", run.created_at, run.ends_at, now),
  };
}

export function stepView(
  step: StepRecord,
  cpuUsec: number,
  now: number,
  redact: (text: string) => string,
): Step {
  const { id, name, state, createdAt, settledAt, timeoutAt } = step;
  return {
    id,
    kind: kindOf(step),
    name,
    timeout_at: isoOf(timeoutAt),
    cpu_usec: cpuUsec,
    ...lifeOf(state, stateAtTimeout(step), createdAt, settledAt ?? timeoutAt, now),
    value: shownValue(step.value, redact),
  };
}

function lifeOf(
  stored: PromiseState,
  atTimeout: PromiseState,
  createdAt: number,
  endsAt: number,
  now: number,
): Pick<Run, "state" | "created_at" | "settled_at" | "wall_ms"> {
  const state = stored === "pending" && endsAt <= now ? atTimeout : stored;
  const isPending = state === "pending";
  return {
    state: SHOWN_STATE[state],
    created_at: isoOf(createdAt),
    settled_at: isPending ? null : isoOf(endsAt),
    wall_ms: Math.max(0, (isPending ? now : endsAt) - createdAt),
  };
}

/** An error is shown without its stack, which names the files of a bundle. The function's log has it mapped. */
function shownValue(payload: Payload, redact: (text: string) => string): unknown {
  const text = textOf(payload);
  if (Buffer.byteLength(text) > LIMITS.shownValueBytes) return undefined;
  const hidden = redact(text);
  const error = fromJson(EncodedError, hidden);
  return error ? { name: error.name, message: error.message } : fromJson(z.unknown(), hidden);
}

function isoOf(time: number): string {
  return new Date(Math.min(time, END_OF_TIME)).toISOString();
}
