import type { Grants } from "../../model/grants.ts";
import type { Ask } from "./ask.ts";
import { addServices } from "./services.ts";

export interface Declared extends Pick<Grants, "kv" | "buckets"> {
  /** With the values of the secrets. */
  vars: Record<string, string | undefined>;
}

/** A function's `env` wherever it runs on Node. */
export function envOf({ vars }: Declared, ask: Ask): Record<string, unknown> {
  return addServices({ ...vars }, ask);
}
