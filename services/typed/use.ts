import type { z } from "zod";
import type { Hold } from "../../model/body.ts";
import type { Operation } from "../../model/grants.ts";
import type { Org } from "../../model/org.ts";
import { parseAs } from "../../model/problems.ts";
import type { Running } from "../../model/typed/execution.ts";

/** One use of a capability. Its tenant and its deployment are the execution's, whatever the request says. */
export interface Use {
  execution: Running;
  /** Rejects unless the function may do this. */
  require(operation: Operation, name: string): Promise<Org>;
  hold: Hold;
  /** Fires if the function stops waiting for the answer. */
  onGone(listener: () => void): void;
}

/** Resolves with JSON, or with nothing for `undefined`. */
export type Serve = (use: Use, body: unknown, capability: string) => Promise<string | undefined>;

export function taking<Schema extends z.ZodType>(
  schema: Schema,
  serve: (use: Use, request: z.output<Schema>) => Promise<string | undefined>,
): Serve {
  return (use, body, capability) => serve(use, parseAs(schema, body, capability));
}
