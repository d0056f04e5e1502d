/** What Dapr's HTTP API has beside the routes of each service. */
import { Hono } from "hono";
import { countedAs, type ServiceRoutes, type ServicesEnv } from "../context.ts";
import type { Configuration } from "./configuration.ts";
import { denialOf } from "./denials.ts";
import { metadataOf } from "./metadata.ts";

const AFTER_VERSION = /^\/v1\.0(?:-\w+)?\/(.*)/;

/** As in Dapr, these take no token. */
export function healthRoutes(): ServiceRoutes {
  return new Hono<ServicesEnv>().on("GET", ["/v1.0/healthz", "/v1.0/healthz/outbound"], (c) =>
    c.body(null, 204),
  );
}

/** These come after the routes of state, where a key may be called "query". */
export function daprRoutes(configuration: Configuration): ServiceRoutes {
  const routes = new Hono<ServicesEnv>();
  const counted = countedAs("configuration");

  routes.get("/v1.0/metadata", countedAs("metadata"), (c) => c.json(metadataOf(c.var.caller.revision)));

  for (const version of ["v1.0", "v1.0-alpha1"]) {
    const store = routes.basePath(`/${version}/configuration/:store`);
    store.get("/", counted, async (c) => {
      const items = await configuration.get(c.var.caller, c.req.param("store"), c.req.queries("key") ?? []);
      return Object.keys(items).length > 0 ? c.json(items) : c.body(null, 204);
    });
    store.get("/subscribe", counted, async (c) =>
      c.json({ id: await configuration.subscribe(c.var.caller, c.req.param("store")) }),
    );
    store.get("/:id/unsubscribe", counted, async (c) => {
      await configuration.unsubscribe(c.var.caller, c.req.param("store"), c.req.param("id"));
      return c.json({ ok: true });
    });
  }

  routes.use((c, next) => {
    const denial = denialOf("path", AFTER_VERSION.exec(c.req.path)?.[1] ?? "");
    if (!denial) return next();
    c.set("api", "denied");
    throw denial;
  });
  return routes;
}
