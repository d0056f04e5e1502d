/** Which pages may call an endpoint. No response allows credentials, so a page must bring its own in a header. */
import type { IncomingHttpHeaders } from "node:http";
import type { HeaderLines } from "../../model/headers.ts";
import { LOOPBACK_HOSTS } from "../../model/host-rules.ts";
import type { Endpoint } from "../../model/typed/endpoint.ts";

const EXPOSED = "x-loams-invocation-id, x-loams-runner, x-correlation-id, www-authenticate, retry-after";

function isListed({ cors }: Endpoint, origin: string): boolean {
  return cors?.origins.some((it) => it === "*" || it === origin) ?? false;
}

export function corsLines(endpoint: Endpoint, { origin }: IncomingHttpHeaders): HeaderLines {
  if (!endpoint.cors) return [];
  if (origin === undefined || !isListed(endpoint, origin)) return ["vary", "origin"];
  const allowed = endpoint.cors.origins.includes("*") ? "*" : origin;
  return ["vary", "origin", "access-control-allow-origin", allowed, "access-control-expose-headers", EXPOSED];
}

export function preflightLines(methods: readonly string[], headers: IncomingHttpHeaders): HeaderLines {
  return [
    ...["access-control-allow-methods", methods.join(", ")],
    ...["access-control-allow-headers", headers["access-control-request-headers"] ?? "authorization"],
    ...["access-control-max-age", "7200"],
  ];
}

/**
 * A browser sends some requests without asking first, and with a password that it has kept. A page is the endpoint's
 * own only under a name that nobody else can point at this server: after DNS rebinding, `Host` and `Origin` agree too.
 */
export function isForeign(
  endpoint: Endpoint,
  { origin, host }: IncomingHttpHeaders,
  publicOrigin: string | undefined,
): boolean {
  if (origin === undefined || origin === publicOrigin || isListed(endpoint, origin)) return false;
  const url = URL.parse(origin);
  return !url || url.host !== host || !LOOPBACK_HOSTS.includes(url.hostname);
}
