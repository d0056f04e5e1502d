/** Whether a response is kept, for how long and for which requests, as Cloudflare documents it. */
import CachePolicy from "http-cache-semantics";
import type { Message } from "./message.ts";

/** By lower-case name. */
export type RequestHeaders = Record<string, string | string[] | undefined>;

/** The first of these that a response has is the one that counts. */
const CONTROL_HEADERS = ["cloudflare-cdn-cache-control", "cdn-cache-control", "cache-control"];

/** By status, for a response that names no lifetime. */
const DEFAULT_SECONDS: Record<number, number> = {
  200: 7200,
  301: 7200,
  302: 1200,
  303: 1200,
  404: 180,
  410: 180,
};

/** As in `private=Set-Cookie`, which keeps some headers out of the cache and lets the rest in. */
const WITHHOLDING = /\b(?:private|no-cache)=("[^"]*"|[\w-]+);?/g;

export interface Keeping {
  /** Those that are kept. */
  headers: Headers;
  seconds: number;
}

export function keepingOf({ status, headers: given }: Message, asked: RequestHeaders): Keeping | undefined {
  const headers = new Headers(given);
  const control = CONTROL_HEADERS.map((name) => headers.get(name)?.toLowerCase()).find(Boolean) ?? "";
  for (const [, names = ""] of control.matchAll(WITHHOLDING))
    for (const name of namesIn(names)) headers.delete(name);
  if (headers.has("set-cookie")) return undefined;

  // The library takes `proxy-revalidate` to mean stale at once. Nothing stale is ever given here.
  const directives = [control.replace(WITHHOLDING, "").replace("proxy-revalidate", "must-revalidate")];
  if (!/\b(?:s-maxage|max-age)=/.test(control) && !headers.has("expires"))
    directives.push(`max-age=${DEFAULT_SECONDS[status] ?? 0}`);
  // It is not told the status, since any may be kept that names a lifetime.
  const policy = new CachePolicy(
    { headers: { authorization: asked.authorization } },
    { headers: { ...Object.fromEntries(headers), "cache-control": directives.join() } },
    { immutableMinTimeToLive: 0 },
  );
  const seconds = policy.maxAge() - policy.age();
  return seconds > 0 ? { headers, seconds } : undefined;
}

/** The request's headers that choose between responses. A body that is not compressed suits any `Accept-Encoding`. */
export function varyingOf(headers: Headers): string[] {
  const names = new Set(namesIn(headers.get("vary") ?? ""));
  if (!headers.has("content-encoding")) names.delete("accept-encoding");
  return [...names].sort();
}

function namesIn(list: string): string[] {
  return list.toLowerCase().match(/[\w-]+/g) ?? [];
}
