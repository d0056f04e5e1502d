/** The ways to durable promises: for a function by its own credential, and for anything else by a key. */
import { Hono } from "hono";
import { z } from "zod";
import { NewRun, Settlement } from "../../model/durable-api.ts";
import { LoamsError } from "../../model/errors.ts";
import { LIMITS } from "../../model/limits.ts";
import { parseJsonAs } from "../../model/problems.ts";
import { KEY_PREFIXES } from "../../model/project-key.ts";
import { DURABLE_PATHS } from "../../model/replay-protocol.ts";
import { PromiseId, type PromiseRecord } from "../../model/resonate.ts";
import type { Store } from "../../store/store.ts";
import { countedAs, type ServiceContext, type ServiceRoutes, type ServicesEnv } from "../context.ts";
import type { Guard } from "../identity/guard.ts";
import type { Intake } from "../intake.ts";
import type { Pollers } from "./pollers.ts";
import { type Client, servePoll, serveRequest } from "./protocol.ts";
import type { Runs } from "./runs.ts";
import type { Worker } from "./worker.ts";

const POLL_PATH = "/poll/:group/:pid";
/** An environment's promises are one resource to the `Authorizer`. */
const RESOURCE = "runs";

const ById = z.object({ id: PromiseId });

interface RouteParts {
  guard: Guard;
  runs: Runs;
  worker: Worker;
  pollers: Pollers;
}

export function durableRoutes({ guard, runs, worker, pollers }: RouteParts): ServiceRoutes {
  const counted = countedAs("durable");
  const clientOf = ({ var: { caller }, env }: ServiceContext): Client => ({
    placement: caller.revision,
    // A stream that is polled outlives its request, and may outlive its token.
    allow: async (operation) => guard.require(await env.identify(), operation, RESOURCE),
  });
  const routes = new Hono<ServicesEnv>()
    .post(DURABLE_PATHS.protocol, counted, (c) => serveRequest(c, clientOf(c), worker))
    .get(POLL_PATH, counted, (c) => servePoll(c, clientOf(c), pollers));

  function serve<Body>(
    path: string,
    schema: z.ZodType<Body>,
    operation: Parameters<Client["allow"]>[0],
    act: (revision: ServiceContext["var"]["caller"]["revision"], body: Body) => Promise<PromiseRecord>,
  ): void {
    routes.post(path, counted, async (c) => {
      const body = parseJsonAs(schema, String(await c.var.body(LIMITS.durableRequestBytes)), "The request");
      await guard.require(c.var.caller, operation, RESOURCE);
      const { state, value } = await act(c.var.caller.revision, body);
      return c.json({ state, data: value.data });
    });
  }
  serve(DURABLE_PATHS.start, NewRun, "durable.write", (by, run) => runs.start(by, run, by.function));
  serve(DURABLE_PATHS.get, ById, "durable.read", (by, { id }) => runs.get(by, id));
  serve(DURABLE_PATHS.settle, Settlement, "durable.write", (by, settlement) => runs.settle(by, settlement));
  return routes;
}

/** These come before the check of a sandbox's credential, and pass on a request that brings no key. */
export function keyRoutes({
  worker,
  pollers,
  store,
  intake,
}: Omit<RouteParts, "guard" | "runs"> & { store: Store; intake: Intake }): ServiceRoutes {
  return new Hono<ServicesEnv>().on(["GET", "POST"], [DURABLE_PATHS.protocol, POLL_PATH], async (c, next) => {
    if (c.req.method !== (c.req.path === DURABLE_PATHS.protocol ? "POST" : "GET")) return next();
    const secret = /^Bearer +(\S+)$/i.exec(c.req.header("authorization") ?? "")?.[1];
    if (!secret?.startsWith(KEY_PREFIXES.durable) || c.req.header("dapr-app-id")) return next();
    const allow = async (): Promise<Client["placement"]> => {
      const key = await store.projectKeys.authenticate("durable", secret);
      if (!key) throw new LoamsError("UNAUTHENTICATED", "The key is unknown or has been revoked");
      if (store.orgs.get(key.org).suspended) throw new LoamsError("FORBIDDEN", "The key's org is suspended");
      return key;
    };
    const client = { placement: await allow(), allow };
    c.env.claim?.(client.placement.org);
    c.set("api", "durable");
    await intake.serve(c, client.placement, async () => {
      c.res = await (c.req.method === "GET"
        ? servePoll(c, client, pollers)
        : serveRequest(c, client, worker));
    });
    return c.res;
  });
}
