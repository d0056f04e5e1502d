import type { Activation } from "../model/api.ts";
import { endpointsOf } from "../model/site.ts";
import type { ApiParts } from "./api/parts.ts";
import type { Activated } from "./rollout.ts";

/** What a client is told of a deployment that is now served. */
export function activationOf(
  { id, site, warnings }: Activated,
  { urlsOf, publicUrl, warningsOf }: Pick<ApiParts, "urlsOf" | "publicUrl" | "warningsOf">,
): Activation {
  const functions = site.functions.map((fn) => {
    const { function: name, version, runner, burst } = fn.revision;
    return { name, version, runner, burst, typed: fn.typed && (true as const), urls: urlsOf(fn) };
  });
  const { org, project, environment } = site;
  const endpoints = endpointsOf(site).map(({ name, endpoint, prefix }) => ({
    name,
    kind: endpoint.kind,
    url: new URL(prefix, publicUrl).href,
  }));
  return {
    id,
    org,
    project,
    environment,
    functions,
    endpoints,
    warnings: [...warningsOf(site), ...warnings],
  };
}
