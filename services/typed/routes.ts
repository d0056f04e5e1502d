/** The capabilities of a typed function's `ctx`. */
import { pipeline } from "node:stream/promises";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { Hono } from "hono";
import { LoamsError } from "../../model/errors.ts";
import { parseJson, weightOf } from "../../model/json.ts";
import { KIB, LIMITS } from "../../model/limits.ts";
import type { Running } from "../../model/typed/execution.ts";
import { CAPABILITY_PATH, type Capability } from "../../model/typed/protocol.ts";
import type { ServiceRoutes, ServicesEnv } from "../context.ts";
import type { Guard } from "../identity/guard.ts";
import type { Serve, Use } from "./use.ts";

const REQUEST_BYTES = LIMITS.typedValueBytes + 4 * KIB;
/** About what a socket takes without waiting for its reader. */
const SENT_AT_ONCE = 64 * KIB;

interface CapabilityParts {
  capabilities: Record<Capability, Serve>;
  executionOf(id: string): Running | undefined;
  guard: Guard;
}

export function capabilityRoutes({ capabilities, executionOf, guard }: CapabilityParts): ServiceRoutes {
  const routes = new Hono<ServicesEnv>();
  for (const [capability, serve] of Object.entries(capabilities)) {
    routes.post(`${CAPABILITY_PATH}/:id/${capability}`, async (c) => {
      c.set("api", capability.split(".")[0]);
      const { caller, hold } = c.var;
      const bytes = await c.var.body(REQUEST_BYTES);
      hold.reserve(weightOf(bytes, capability));
      const body = parseJson(bytes, capability);
      // An id proves nothing by itself: it must be that of a call that this very credential serves.
      const current = (): Running => {
        const found = executionOf(c.req.param("id"));
        if (found?.fn.revision.id === caller.revision.id && (caller.invocationId ?? found.id) === found.id)
          return found;
        throw new LoamsError(
          "FORBIDDEN",
          "The call is over, and its `ctx` with it; await all work before returning",
        );
      };
      const use: Use = {
        execution: current(),
        async require(operation, name) {
          const org = await guard.require(caller, operation, name);
          current();
          return org;
        },
        hold,
        onGone: (listener) => void c.env.outgoing.once("close", listener),
      };
      const answer = await serve(use, body, capability);
      if (answer === undefined) return c.body(null, 204);
      if (answer.length <= SENT_AT_ONCE) return c.body(answer, 200, { "content-type": "application/json" });
      // What the answer was counted for is released when this returns, so that waits until it has been read.
      const { outgoing } = c.env;
      outgoing.setHeader("content-type", "application/json");
      c.set("status", 200);
      await pipeline([answer], outgoing).catch(() => {});
      return RESPONSE_ALREADY_SENT;
    });
  }
  return routes;
}
