import { Hono } from "hono";
import { z } from "zod";
import { jsonOf } from "../../model/json.ts";
import { parseJsonAs, TextsByName } from "../../model/problems.ts";
import { countedAs, type ServiceRoutes, type ServicesEnv } from "../context.ts";
import { refusalOf } from "../dapr/errors.ts";
import { EXCHANGE_BYTES } from "../exchange.ts";
import type { Bindings } from "./bindings.ts";
import { BindingFailure, BindingOperation, METADATA_PREFIX } from "./protocol.ts";

const Call = z.object({
  operation: BindingOperation,
  data: z.unknown().optional(),
  metadata: TextsByName.nullish(),
});

export function bindingRoutes(bindings: Bindings): ServiceRoutes {
  return new Hono<ServicesEnv>().on(
    ["POST", "PUT"],
    "/v1.0/bindings/:name",
    countedAs("bindings"),
    async (c) => {
      const call = parseJsonAs(Call, (await c.var.body(EXCHANGE_BYTES)).toString(), "The body");
      const inQuery = Object.entries(c.req.query()).flatMap(([key, value]) =>
        key.startsWith(METADATA_PREFIX) ? [[key.slice(METADATA_PREFIX.length), value]] : [],
      );
      try {
        const { data, metadata } = await bindings.invoke(c.var.caller, c.req.param("name"), {
          operation: call.operation,
          data: Buffer.from(jsonOf(call.data)),
          metadata: { ...call.metadata, ...Object.fromEntries(inQuery) },
        });
        const init = { headers: { "content-type": "application/json" } };
        return described(
          data.length > 0 ? new Response(data, init) : new Response(null, { status: 204 }),
          metadata,
        );
      } catch (error) {
        if (error instanceof BindingFailure) return described(refusalOf(error), error.metadata);
        throw error;
      }
    },
  );
}

function described(response: Response, metadata: Record<string, string>): Response {
  for (const [key, value] of Object.entries(metadata)) response.headers.set(METADATA_PREFIX + key, value);
  return response;
}
