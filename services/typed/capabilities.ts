import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import { bounded, isObject, JsonObject } from "../../model/json.ts";
import { LIMITS } from "../../model/limits.ts";
import { table } from "../../model/problems.ts";
import { actorOf } from "../../model/typed/execution.ts";
import { masking } from "../../model/typed/masking.ts";
import type { Capability } from "../../model/typed/protocol.ts";
import type { Store } from "../../store/store.ts";
import type { Secrets } from "../secrets/secrets.ts";
import { collectionCapabilities } from "./collections.ts";
import { cacheCapabilities, storageCapabilities } from "./key-values.ts";
import type { NamedQueries } from "./queries.ts";
import { type Serve, taking } from "./use.ts";

const name = z.string().max(128);

const Entry = table({
  action: z
    .string()
    .min(1)
    .max(256)
    .regex(/^[^\p{Cc}\p{Cs}]*$/u, "must be one line of text"),
  details: bounded(JsonObject, LIMITS.auditDetailsBytes).default({}),
});

export function capabilitiesOf(
  store: Store,
  secrets: Pick<Secrets, "redact">,
  queries: NamedQueries,
): Record<Capability, Serve> {
  return {
    ...storageCapabilities(store),
    ...cacheCapabilities(store),
    ...collectionCapabilities(store),

    "functions.call": taking(table({ name, input: z.unknown().default({}) }), async (use, request) => {
      await use.require("function.call", request.name);
      const call = use.execution.call(request.name, request.input, use.hold);
      use.onGone(call.cancel);
      const { output, error } = await call.result;
      if (error) throw new LoamsError(error.code, `${request.name}: ${error.message}`, error);
      return output;
    }),

    "db.query": taking(table({ name, params: JsonObject.default({}) }), async (use, request) => {
      await use.require("query.call", request.name);
      return queries.run(use, request.name, request.params);
    }),

    "audit.write": taking(Entry, async (use, { action, details }) => {
      const { id, site, fn, caller } = use.execution;
      const org = await use.require("audit.write", "own");
      const hidden = (text: string): string => secrets.redact(site, text);
      // Each text by itself, so that what is stored is still JSON.
      const data = JSON.parse(JSON.stringify(details, masking), (_key, value) => {
        if (typeof value === "string") return hidden(value);
        return isObject(value)
          ? Object.fromEntries(Object.entries(value).map(([key, it]) => [hidden(key), it]))
          : value;
      });
      const { environment, project } = site;
      const context = {
        execution: id,
        environment,
        function: fn.revision.function,
        tenant: caller.tenant,
        data,
      };
      await store.audit.addOwn(org, {
        project,
        actor: actorOf(caller),
        action: hidden(action),
        details: JSON.stringify(context),
      });
      return undefined;
    }),
  };
}
