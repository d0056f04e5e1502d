import { Hono } from "hono";
import type { ServiceRoutes, ServicesEnv } from "../../context.ts";
import { denialOf } from "../denials.ts";
import type { DaprServices } from "./methods.ts";
import { isGrpc, unimplemented } from "./status.ts";

const DAPR = "dapr.proto.runtime.v1.Dapr";
/** What Dapr's workflow clients call on the same port. */
const WORKFLOWS = "TaskHubSidecarService";

/** A call to any other service goes on, to be passed to the function that its `dapr-app-id` names. */
export function grpcRoutes(services: DaprServices): ServiceRoutes {
  const load = async () => (await import("./methods.ts")).serverOf(services);
  let server: ReturnType<typeof load> | undefined;

  const routes = new Hono<ServicesEnv>();
  for (const service of [DAPR, WORKFLOWS]) {
    routes.post(`/${service}/:method`, async (c, next) => {
      if (!isGrpc(c.env.incoming)) return next();
      const method = c.req.param("method").slice(0, 100);
      server ??= load();
      const serve = service === DAPR ? (await server).get(method) : undefined;
      if (serve) return serve(c);
      c.set("api", "denied");
      throw denialOf("method", `${service}/${method}`) ?? unimplemented(`Dapr's ${method} is not offered`);
    });
  }
  return routes;
}
