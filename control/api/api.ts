/** The admin listener's app. */
import { randomUUID } from "node:crypto";
import { OpenAPIHono } from "@hono/zod-openapi";
import { HTTPException } from "hono/http-exception";
import { LoamsError } from "../../model/errors.ts";
import { invalid, problemsOf, TOO_MANY_PROBLEMS } from "../../model/problems.ts";
import { refuseSandboxToken } from "../../model/sandbox-token.ts";
import { TOKEN_HEADER } from "../../model/services-protocol.ts";
import { type ApiEnv, authenticate } from "./access.ts";
import { artifactRoutes } from "./artifacts.ts";
import { auditChanges, auditRoutes } from "./audit.ts";
import { awsRoutes } from "./aws.ts";
import { buildRoutes } from "./builds.ts";
import { changeRoutes } from "./changes.ts";
import { componentRoutes } from "./components.ts";
import { browserGuards, cacheControl, consoleRoutes } from "./console.ts";
import { deploymentRoutes } from "./deployments.ts";
import { holdDocuments } from "./documents.ts";
import { durableRoutes } from "./durable.ts";
import { environmentRoutes } from "./environments.ts";
import { eventRoutes } from "./events.ts";
import { executionRoutes } from "./executions.ts";
import { functionRoutes } from "./functions.ts";
import { nodeRoutes } from "./node.ts";
import { orgRoutes } from "./orgs.ts";
import type { Api, ApiParts } from "./parts.ts";
import { projectKeyRoutes } from "./project-keys.ts";
import { projectRoutes } from "./projects.ts";
import { queryRoutes } from "./queries.ts";
import { sandboxKeyRoutes } from "./sandbox-keys.ts";
import { scheduleRoutes } from "./schedules.ts";
import { secretRoutes } from "./secrets.ts";
import { sessionRoutes } from "./sessions.ts";
import { tokenRoutes } from "./tokens.ts";
import { workspaceRoutes } from "./workspace.ts";

export function controlApi(parts: ApiParts): Api {
  const api = new OpenAPIHono<ApiEnv>({
    defaultHook(result, c) {
      if (!result.success) throw invalid("", problemsOf(result.error));
      if (result.target === "json") c.set("isBodyChecked", true);
    },
  });

  api.use(browserGuards);
  api.use("/v1/*", cacheControl("no-store"));
  api.use((c, next) => {
    for (const name of ["authorization", TOKEN_HEADER]) refuseSandboxToken(c.req.header(name));
    return next();
  });
  api.get("/healthz", (c) => c.text("ok\n"));
  api.get("/readyz", (c) => {
    const reason = parts.unreadiness();
    return c.text(`${reason ?? "ok"}\n`, reason ? 503 : 200);
  });
  api.openAPIRegistry.registerComponent("securitySchemes", "token", { type: "http", scheme: "bearer" });
  api.doc31("/v1/openapi.json", {
    openapi: "3.1.0",
    info: { title: "Loams Functions control API", version: parts.version },
    security: [{ token: [] }],
  });

  const authenticated = authenticate(parts.store);
  api.use("/metrics", authenticated);
  api.use("/v1/*", authenticated, holdDocuments());
  api.use("/v1/*", auditChanges(parts));
  for (const routes of [
    orgRoutes,
    tokenRoutes,
    sessionRoutes,
    sandboxKeyRoutes,
    awsRoutes,
    componentRoutes,
    projectRoutes,
    secretRoutes,
    artifactRoutes,
    buildRoutes,
    deploymentRoutes,
    changeRoutes,
    environmentRoutes,
    functionRoutes,
    workspaceRoutes,
    executionRoutes,
    scheduleRoutes,
    queryRoutes,
    auditRoutes,
    eventRoutes,
    durableRoutes,
    projectKeyRoutes,
    nodeRoutes,
    consoleRoutes,
  ]) {
    routes(api, parts);
  }

  api.notFound(({ req }) => {
    const matches = (method: string): boolean =>
      api.router.match(method, req.path)[0].some(([[, route]]) => route.method === method);
    const allowed = ["GET", "POST", "PUT", "PATCH", "DELETE"].filter(matches).join(", ");
    if (allowed === "")
      return responseOf(new LoamsError("NOT_FOUND", "No such route; /v1/openapi.json lists them"));
    const response = responseOf(new LoamsError("METHOD_NOT_ALLOWED", `This route takes ${allowed}`));
    response.headers.set("allow", allowed);
    return response;
  });
  api.onError((error, c) => {
    if (error instanceof LoamsError) return responseOf(error);
    if (error instanceof RangeError && "text" in c.req.bodyCache && !c.var.isBodyChecked)
      return responseOf(invalid("The body", [TOO_MANY_PROBLEMS]));
    if (error instanceof HTTPException && error.status < 500) {
      return responseOf(
        new LoamsError("VALIDATION_ERROR", "The body must be JSON, sent as application/json"),
      );
    }
    const requestId = randomUUID();
    if (!c.env.incoming.readableAborted)
      parts.logger.error({ err: error, requestId }, "A control request failed");
    return responseOf(new LoamsError("INTERNAL_ERROR", "The server failed; its log says why"), requestId);
  });
  return api;
}

function responseOf(error: LoamsError, requestId: string = randomUUID()): Response {
  const { body, ...init } = error.render(requestId);
  return new Response(body, init);
}
