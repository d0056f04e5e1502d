/** Runs: how promises make one up, and what their payloads say. */
import { z } from "zod";
import { LoamsError } from "./errors.ts";
import { fromJson } from "./problems.ts";
import { isTimer, type Payload, type PromiseRecord, TAGS } from "./resonate.ts";

/** The SDK names a detached call by a hash, beneath the id of the run that it came from. */
const DETACHED = /^[^:]+:d[0-9a-f]{14}(?=\.|$)/;

/** The id of the promise that a run began with. A detached call is a run of its own, since it outlives its caller. */
export function runOf({ id, tags }: Pick<PromiseRecord, "id" | "tags">): string {
  return DETACHED.exec(id)?.[0] ?? tags[TAGS.origin] ?? id;
}

export const StepKind = z.enum(["call", "step", "sleep", "promise"]);

export function kindOf(promise: Pick<PromiseRecord, "tags">): z.infer<typeof StepKind> {
  if (isTimer(promise)) return "sleep";
  if (TAGS.target in promise.tags) return "call";
  return promise.tags[TAGS.scope] === "local" ? "step" : "promise";
}

const Call = z.object({ func: z.string().transform((name) => name.slice(0, 128)) });

/** The name of the durable function or the step that a promise stands for, if it says. */
export function nameOf({ param }: Pick<PromiseRecord, "param">): string | null {
  return fromJson(Call, textOf(param))?.func ?? null;
}

export function textOf({ data = "" }: Payload): string {
  return Buffer.from(data, "base64").toString();
}

export function payloadOf(value: unknown): Payload {
  try {
    return { headers: {}, data: Buffer.from(JSON.stringify(value) ?? "").toString("base64") };
  } catch {
    throw new LoamsError("VALIDATION_ERROR", "The value is nested too deeply");
  }
}

/** What the SDK reads as an `Error`. */
export function errorPayload(name: string, message: string): Payload {
  return payloadOf({ __type: "error", name, message });
}
