/** The way of every call to a service, from any runner: identify, admit, serve, count. */
import { Hono } from "hono";
import { getPath } from "hono/utils/url";
import { LoamsError } from "../model/errors.ts";
import { FairShare } from "../model/fair-share.ts";
import { LIMITS } from "../model/limits.ts";
import type { Logger } from "../model/log.ts";
import type { Placement } from "../model/revision.ts";
import { TokenBucket } from "../model/token-bucket.ts";
import { heldBody } from "./body.ts";
import type { ServiceContext, ServiceRoutes, ServicesEnv } from "./context.ts";
import { refusalOf } from "./dapr/errors.ts";
import { failCall, isGrpc, unimplemented } from "./dapr/grpc/status.ts";
import { INBOUND_PATH } from "./daprd/resources.ts";
import type { Guard } from "./identity/guard.ts";
import { TARGET_HEADER } from "./invocation/invocation.ts";
import { storePathOf } from "./stores/path.ts";

interface AppParts {
  /** Those that take no sandbox's credential, and check any other themselves. */
  openRoutes: ServiceRoutes[];
  routes: ServiceRoutes[];
  guard: Guard;
  onCall(placement: Placement, api: string, status: number, seconds: number): void;
  logger: Logger;
}

export function servicesApp({ openRoutes, routes, guard, onCall, logger }: AppParts): ServiceRoutes {
  const app = new Hono<ServicesEnv>({
    getPath: (request, options) => storePathOf(options?.env) ?? routedPathOf(request, options?.env),
  });
  const rates = new Map<string, TokenBucket>();
  const bodyMemory = new FairShare(LIMITS.serviceBodiesBytes);

  function admit(org: string): void {
    const rate = rates.get(org) ?? new TokenBucket();
    rates.set(org, rate);
    if (rate.take(performance.now(), LIMITS.serviceCallsPerSecond)) return;
    throw new LoamsError(
      "RATE_LIMITED",
      `An org may make ${LIMITS.serviceCallsPerSecond} service calls a second`,
    );
  }

  app.get("/healthz", (c) => c.text("ok\n"));
  for (const more of openRoutes) app.route("/", more);

  app.use(async (c, next) => {
    const startedAt = performance.now();
    const caller = await c.env.identify();
    const org = guard.activeOrg(caller).name;
    admit(org);
    const { read, release, hold } = heldBody(c.env.incoming, bodyMemory, org);
    c.set("caller", caller);
    c.set("body", read);
    c.set("hold", hold);
    await next().finally(release);
    const seconds = (performance.now() - startedAt) / 1000;
    onCall(caller.revision, c.get("api") ?? "unknown", c.get("status") ?? c.res.status, seconds);
  });
  for (const more of routes) app.route("/", more);

  app.notFound((c) =>
    refuse(
      c,
      isGrpc(c.env.incoming)
        ? unimplemented("No such service; to call a function's own, name it in the dapr-app-id metadata")
        : new LoamsError("NOT_FOUND", "No such service"),
    ),
  );
  app.onError((error, c) => {
    if (error instanceof LoamsError) return refuse(c, error);
    if (!c.env.incoming.readableAborted) logger.error({ err: error }, "A service call failed");
    return refuse(
      c,
      new LoamsError("INTERNAL_ERROR", "The server failed; its log says why", { started: true }),
    );
  });
  return app;
}

/** A function's own path may be one that is served here too, such as `/healthz`, so it is not routed by. */
function routedPathOf(request: Request, env: ServicesEnv["Bindings"] | undefined): string {
  const path = getPath(request);
  if (env?.incoming.headers[TARGET_HEADER] === undefined || isGrpc(env.incoming)) return path;
  // A broker's message can bring any header with it.
  return path.startsWith("/v1.0") || path.startsWith(`${INBOUND_PATH}/`) ? path : "/";
}

function refuse(c: ServiceContext, error: LoamsError): Response {
  return isGrpc(c.env.incoming) ? failCall(c, error) : refusalOf(error);
}
