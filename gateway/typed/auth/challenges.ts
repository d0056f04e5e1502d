/** How a client learns to sign in: `WWW-Authenticate`, and the metadata of RFC 9728 that it points at. */
import type { Site, SiteEndpoint } from "../../../model/site.ts";
import type { PolicyOf } from "../../../model/typed/auth-policy.ts";
import { functionsOf, METADATA_PATH } from "../../../model/typed/endpoint.ts";

function jwtPoliciesOf({ endpoint }: SiteEndpoint): PolicyOf<"jwt">[] {
  return endpoint.auth.filter((policy) => policy.type === "jwt");
}

export function takesJwt(at: SiteEndpoint): boolean {
  return jwtPoliciesOf(at).length > 0;
}

/** The permissions that its functions need, as far as a token's scope can give them. */
export function scopesOf(at: SiteEndpoint): string[] {
  if (!jwtPoliciesOf(at).some((policy) => ["scope", "scp"].includes(String(policy.permissions_claim))))
    return [];
  return permissionsFor(at.site, functionsOf(at.endpoint));
}

/** With those of the functions that they call, since a child's refusal can't make a client ask for more. */
export function permissionsFor({ functions }: Site, names: readonly string[]): string[] {
  const byName = new Map(functions.map((fn) => [fn.revision.function, fn]));
  const reached = new Set(names);
  for (const name of reached) for (const child of byName.get(name)?.revision.calls ?? []) reached.add(child);
  return [...new Set([...reached].flatMap((name) => byName.get(name)?.typed?.permissions ?? []))];
}

export function resourceMetadataOf(at: SiteEndpoint, origin: string): object {
  const scopes = scopesOf(at);
  return {
    resource: origin + at.prefix,
    resource_name: `${at.site.project}/${at.name}`,
    authorization_servers: [...new Set(jwtPoliciesOf(at).map((policy) => policy.issuer))],
    bearer_methods_supported: ["header"],
    ...(scopes.length > 0 && { scopes_supported: scopes }),
  };
}

/** Names, origins and permissions hold no quote. `scopes` are those that a good token has lacked. */
export function challengesOf(
  at: SiteEndpoint,
  origin: string,
  hasFailed: boolean,
  scopes?: readonly string[],
): string[] {
  const realm = `realm="${at.prefix}"`;
  const error = scopes
    ? `error="insufficient_scope", scope="${scopes.join(" ")}"`
    : hasFailed && 'error="invalid_token"';
  const metadata = takesJwt(at) && `resource_metadata="${origin}${METADATA_PATH}${at.prefix}"`;
  const types = new Set(at.endpoint.auth.map((policy) => policy.type));
  const bearer = `Bearer ${[realm, metadata && error, metadata].filter(Boolean).join(", ")}`;
  if (!types.has("basic")) return [bearer];
  return [...(types.size > 1 ? [bearer] : []), `Basic ${realm}, charset="UTF-8"`];
}
