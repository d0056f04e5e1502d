/** Takes the public listener's requests for endpoints, and does what HTTP and MCP bindings have in common. */

import { LoamsError } from "../../model/errors.ts";
import type { FairShare } from "../../model/fair-share.ts";
import type { HeaderLines } from "../../model/headers.ts";
import { LIMITS } from "../../model/limits.ts";
import type { Logger } from "../../model/log.ts";
import type { Org } from "../../model/org.ts";
import { refuseSandboxToken } from "../../model/sandbox-token.ts";
import { TOKEN_HEADER } from "../../model/services-protocol.ts";
import type { SiteEndpoint } from "../../model/site.ts";
import { METADATA_PATH } from "../../model/typed/endpoint.ts";
import { forCaller } from "../failures.ts";
import { hostnameOf, schemeOf } from "../http/request.ts";
import type { Incoming, OnRequest } from "../http/visitor.ts";
import { HUNG_UP, type Visit } from "../http-trigger.ts";
import type { Routes } from "../routes.ts";
import type { Authenticator } from "./auth/authenticator.ts";
import { challengesOf, permissionsFor, resourceMetadataOf, takesJwt } from "./auth/challenges.ts";
import { corsLines, isForeign, preflightLines } from "./cors.ts";
import { EndpointVisit } from "./endpoint-visit.ts";
import { type Answer, type Binding, NotAllowed } from "./exchange.ts";
import { Denial, type Executor } from "./executor.ts";
import { HttpBinding } from "./http-binding.ts";

const JSON_LINES = ["content-type", "application/json", "x-content-type-options", "nosniff"];

interface EndpointTriggerParts {
  routes: Routes;
  authenticator: Authenticator;
  executor: Executor;
  orgOf(name: string): Org;
  /** In bytes, for the bodies that are held whole. */
  bodyMemory: FairShare;
  publicUrl: string | undefined;
  trustsProxy: boolean;
  onVisit(visit: Visit): void;
  logger: Logger;
}

/** What is for no endpoint goes to `otherwise`. */
export function endpointTrigger(parts: EndpointTriggerParts, otherwise: OnRequest): OnRequest {
  const bindings = new WeakMap<SiteEndpoint, Promise<Binding>>();
  const publicOrigin = parts.publicUrl === undefined ? undefined : new URL(parts.publicUrl).origin;
  const originOf = (request: Incoming): string =>
    publicOrigin ?? `${schemeOf(request, parts.trustsProxy)}://${request.headers.host ?? "localhost"}`;

  async function answer(at: SiteEndpoint, visit: EndpointVisit): Promise<Answer> {
    const { method, headers, target } = visit.request;
    for (const credential of [headers.authorization, headers[TOKEN_HEADER]]) refuseSandboxToken(credential);
    if (parts.orgOf(at.site.org).suspended)
      throw new LoamsError("FORBIDDEN", "The function's org is suspended");
    if (target.startsWith(METADATA_PATH)) {
      if (!takesJwt(at) || target.split("?")[0] !== METADATA_PATH + at.prefix)
        throw new LoamsError(
          "NOT_FOUND",
          "Only an endpoint that takes JWTs has such metadata, and only at its own path",
        );
      if (!["GET", "HEAD", "OPTIONS"].includes(method)) throw new NotAllowed(["GET"]);
      if (method === "OPTIONS") return { status: 204, body: "", headers: preflightLines(["GET"], headers) };
      return { status: 200, body: JSON.stringify(resourceMetadataOf(at, originOf(visit.request))) };
    }
    // A page can send a GET with no `Origin` at all, so refusing one would protect nothing.
    if ((method !== "GET" || at.endpoint.kind === "mcp") && isForeign(at.endpoint, headers, publicOrigin))
      throw new LoamsError("FORBIDDEN", "The page's origin is not in the endpoint's `cors`");
    const binding = bindings.get(at) ?? bindingOf(at);
    bindings.set(at, binding);
    if (method !== "OPTIONS") return (await binding).answer(visit);
    return { status: 204, body: "", headers: preflightLines((await binding).methods, headers) };
  }

  function refusal(at: SiteEndpoint, visit: EndpointVisit, thrown: unknown): Answer {
    const error = forCaller(thrown, visit.id, parts.logger);
    const { status, body } = error.render(visit.id);
    const headers: HeaderLines = [];
    if (error.retryAfterSeconds !== undefined) headers.push("retry-after", String(error.retryAfterSeconds));
    if (error instanceof NotAllowed) headers.push("allow", error.methods);
    // All that the function needs, since a new token replaces the one that had a part of it.
    const scopes =
      error instanceof Denial && visit.caller?.type === "jwt"
        ? permissionsFor(at.site, [error.function])
        : undefined;
    const hasFailed = visit.request.headers.authorization !== undefined;
    if (status === 401 || scopes)
      for (const it of challengesOf(at, originOf(visit.request), hasFailed, scopes))
        headers.push("www-authenticate", it);
    return { status, body, headers };
  }

  return (request, outlet) => {
    const at = endpointOf(request, parts.routes);
    if (!at) return otherwise(request, outlet);
    const startedAt = performance.now();
    const visit = new EndpointVisit(at, request, parts);
    const sent = { status: HUNG_UP, responseBytes: 0 };
    let deadline: NodeJS.Timeout | undefined;
    outlet.watch(
      () => {},
      () => {
        clearTimeout(deadline);
        visit.close();
        const seconds = (performance.now() - startedAt) / 1000;
        parts.onVisit({ to: at, requestBytes: visit.requestBytes, seconds, ...sent });
      },
    );
    void answer(at, visit)
      .catch((error: unknown) => (visit.isClosed ? undefined : refusal(at, visit, error)))
      .then((given) => {
        if (!given || visit.isClosed) return;
        const { status, body, headers = [] } = given;
        const bytes = Buffer.from(body);
        Object.assign(sent, { status, responseBytes: bytes.length });
        const length = status === 204 ? [] : ["content-length", String(bytes.length)];
        const cors = corsLines(at.endpoint, request.headers);
        // Until the client has read it, the answer takes from the memory that the org's other callers need.
        deadline = setTimeout(() => outlet.abort(), LIMITS.typedBodyMs);
        outlet.head(status, "", headers.concat(body ? JSON_LINES : [], cors, visit.ownLines(), length));
        if (body) outlet.write(bytes);
        outlet.end([]);
      })
      .catch(() => outlet.abort());
  };
}

/** A request whose host is not valid is left to be refused as any other is. */
function endpointOf(request: Incoming, routes: Routes): SiteEndpoint | undefined {
  const at = routes.endpointAt(request.target);
  try {
    return at && !routes.isHosted(hostnameOf(request)) ? at : undefined;
  } catch {
    return undefined;
  }
}

async function bindingOf(at: SiteEndpoint): Promise<Binding> {
  const { endpoint } = at;
  if (endpoint.kind === "http") return new HttpBinding(at, endpoint);
  const { McpBinding } = await import("./mcp-binding.ts");
  return new McpBinding(at, endpoint);
}
