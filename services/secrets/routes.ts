import { Hono } from "hono";
import { countedAs, type ServiceRoutes, type ServicesEnv } from "../context.ts";
import type { Secrets } from "./secrets.ts";

export function secretRoutes(secrets: Secrets): ServiceRoutes {
  return new Hono<ServicesEnv>().get("/v1.0/secrets/:store/:name", countedAs("secrets"), async (c) => {
    const { store, name } = c.req.param();
    const { caller } = c.var;
    // Dapr's path for all secrets would otherwise hide one that is so named.
    if (name !== "bulk" || caller.revision.secrets?.includes(name))
      return c.json({ [name]: await secrets.read(caller, store, name) });
    const all = Object.entries(await secrets.readAll(caller, store));
    return c.json(Object.fromEntries(all.map(([key, value]) => [key, { [key]: value }])));
  });
}
