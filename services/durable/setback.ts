/** What becomes of a task whose replay has failed. */
import type { LoamsError } from "../../model/errors.ts";
import { LIMITS } from "../../model/limits.ts";

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 300_000;

export interface Failure {
  message: string;
  /**
   * "final" if another replay could only end the same way; "code" if the function's own code may be at fault;
   * "passing" if it is surely not.
   */
  kind: "final" | "code" | "passing";
}

/** Of one task's replays in a row, since it last recorded a step. */
export interface Streak {
  failures: number;
  faults: number;
}

/** A step may wait on an upstream for longer than a call may last. That costs nothing, and may yet end well. */
export function failureOf({ code, message, started }: LoamsError): Failure {
  const isCodes = started && ["CPU_LIMIT", "MEMORY_LIMIT", "UPSTREAM_ERROR"].includes(code);
  return { message: `${code}: ${message}`, kind: isCodes ? "code" : "passing" };
}

/** How long to pause before the next replay, or nothing if there is to be none. */
export function setback(
  before: Streak | undefined,
  { kind }: Failure,
): (Streak & { pauseMs: number }) | undefined {
  const failures = (before?.failures ?? 0) + 1;
  const faults = (before?.faults ?? 0) + Number(kind === "code");
  if (kind === "final" || faults >= LIMITS.replayFaults) return undefined;
  return { failures, faults, pauseMs: Math.min(FIRST_PAUSE_MS * 2 ** (failures - 1), LONGEST_PAUSE_MS) };
}
