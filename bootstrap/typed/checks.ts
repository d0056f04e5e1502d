/** Applies a schema of either kind, and words what is wrong. It runs in the sandbox, as the tenant's own CPU time. */
import type { ErrorObject } from "ajv";
import { problemOf } from "../../model/typed/schema-errors.ts";
import type { Issue, Schema } from "../../sdk/typed.ts";

const MOST_SHOWN = 20;
const PROBLEM_LENGTH = 200;

/** A JSON Schema as ajv has compiled it. It fills in defaults. */
export type Compiled = ((value: unknown) => boolean) & { errors?: ErrorObject[] | null };

export type Verdict = { value: unknown; problems?: undefined } | { problems: string };

export async function check(schema: Compiled | Schema | undefined, value: unknown): Promise<Verdict> {
  if (!schema) return { value };
  if (!("~standard" in schema)) return schema(value) ? { value } : verdictOn(schema.errors ?? [], problemOf);
  const result = await schema["~standard"].validate(value);
  return result.issues ? verdictOn(result.issues, problemOfIssue) : result;
}

function verdictOn<Found>(all: readonly Found[], word: (found: Found) => string): Verdict {
  const shown = all.slice(0, MOST_SHOWN).map((found) => word(found).slice(0, PROBLEM_LENGTH));
  const more = all.length > MOST_SHOWN ? [`and ${all.length - MOST_SHOWN} more`] : [];
  return { problems: [...new Set(shown), ...more].join("; ") };
}

function problemOfIssue({ path = [], message }: Issue): string {
  const place = path.map((step) => String(typeof step === "object" ? step.key : step)).join(".");
  return place ? `${place}: ${message}` : message;
}
