import type { Activation } from "../model/api.ts";
import type { Served } from "../model/served.ts";
import { endpointsOf, type Site } from "../model/site.ts";
import type { Activated } from "./activator.ts";
import type { ApiParts } from "./api/parts.ts";

/** What a client needs to call a site's functions and endpoints. It holds no setting's value. */
export function servedBy(
  site: Site,
  { urlsOf, publicUrl }: Pick<ApiParts, "urlsOf" | "publicUrl">,
): Omit<Served, "deployment"> {
  const functions = site.functions.map((fn) => {
    const { function: name, version, contract, runner, burst = null } = fn.revision;
    return { name, version, contract, typed: fn.typed !== undefined, runner, burst, urls: urlsOf(fn) };
  });
  const endpoints = endpointsOf(site).map(({ name, endpoint, prefix }) => ({
    name,
    kind: endpoint.kind,
    url: new URL(prefix, publicUrl).href,
    description: endpoint.description ?? null,
    routes: (endpoint.kind === "http" ? endpoint.routes : []).map((route) => ({
      method: route.method,
      path: route.path,
      function: route.function,
    })),
    tools: endpoint.kind === "mcp" ? endpoint.tools : [],
    auth: endpoint.auth.map((policy) => ({
      type: policy.type,
      header: (policy.type === "api_key" && policy.header) || null,
      secret: "secret" in policy ? policy.secret : null,
    })),
  }));
  return { functions, endpoints };
}

/** The gist of that, for whoever has just put a deployment in service. */
export function activationOf(
  { id, site, warnings }: Activated,
  parts: Pick<ApiParts, "urlsOf" | "publicUrl" | "warningsOf">,
): Activation {
  const { functions, endpoints } = servedBy(site, parts);
  return {
    id,
    org: site.org,
    project: site.project,
    environment: site.environment,
    functions: functions.map(({ name, version, runner, burst, typed, urls }) => ({
      name,
      version,
      runner,
      burst: burst ?? undefined,
      typed: typed || undefined,
      urls,
    })),
    endpoints: endpoints.map(({ name, kind, url }) => ({ name, kind, url })),
    warnings: [...parts.warningsOf(site), ...warnings],
  };
}
