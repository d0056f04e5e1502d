/** The way of every call to a service, from any runner: identify, admit, serve, count. */
import { Hono } from "hono";
import { getPath } from "hono/utils/url";
import { LoamsError } from "../model/errors.ts";
import type { Logger } from "../model/log.ts";
import { WORKER_PATHS } from "../model/workers/protocol.ts";
import type { ServiceContext, ServiceRoutes, ServicesEnv } from "./context.ts";
import { refusalOf } from "./dapr/errors.ts";
import { failCall, isGrpc, unimplemented } from "./dapr/grpc/status.ts";
import { INBOUND_PATH } from "./daprd/resources.ts";
import type { Guard } from "./identity/guard.ts";
import type { Intake } from "./intake.ts";
import { TARGET_HEADER } from "./invocation/invocation.ts";
import { type Origins, relayTo } from "./relay.ts";
import { storePathOf } from "./stores/path.ts";

interface AppParts {
  /** Those that take no sandbox's credential, and check any other themselves. */
  openRoutes: ServiceRoutes[];
  routes: ServiceRoutes[];
  guard: Guard;
  intake: Intake;
  origins: Origins | undefined;
  logger: Logger;
}

export function servicesApp({ openRoutes, routes, guard, intake, origins, logger }: AppParts): ServiceRoutes {
  const app = new Hono<ServicesEnv>({
    getPath: (request, options) => storePathOf(options?.env) ?? routedPathOf(request, options?.env),
  });

  app.get("/healthz", (c) => c.text("ok\n"));
  for (const more of openRoutes) app.route("/", more);

  app.use(async (c, next) => {
    const caller = await c.env.identify();
    c.env.claim?.(caller.revision.org);
    guard.activeOrg(caller);
    c.set("caller", caller);
    await next();
  });
  if (origins) app.use(relayTo(origins));
  app.use((c, next) => intake.serve(c, c.var.caller.revision, next));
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
  // A broker's message can bring any header with it, and so can a request that a Worker passes to a binding.
  return ["/v1.0", `${INBOUND_PATH}/`, `${WORKER_PATHS.bindings}/`].some((it) => path.startsWith(it))
    ? path
    : "/";
}

function refuse(c: ServiceContext, error: LoamsError): Response {
  return isGrpc(c.env.incoming) ? failCall(c, error) : refusalOf(error);
}
