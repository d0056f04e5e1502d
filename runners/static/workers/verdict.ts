/** What a Worker's assets make of a request, and whether they or the Worker get it. */
import { headerValue } from "../../../model/headers.ts";
import { LIMITS } from "../../../model/limits.ts";
import { fill } from "../../../model/workers/assets-patterns.ts";
import { decodePath } from "../../../model/workers/assets-rules.ts";
import type { InvocationRequest } from "../../runner.ts";
import { type Find, fallbackAt, type Page, pageAt } from "./pages.ts";
import type { Rules } from "./rules.ts";

export type RequestHead = Pick<InvocationRequest, "method" | "target" | "headers">;

export interface Assets {
  rules: Rules;
  find: Find;
  /** Runs work whose cost the rules or the URL decide, or throws `RATE_LIMITED`. */
  matching<T>(url: URL, work: () => T): T;
}

/** A `location` that starts with "/" is within the site. */
export type Verdict = { page: Page } | { status: number; location?: string };

export const TOO_LONG = { status: 414 };

/** With dot segments resolved, as the Worker would see it. Undefined if the path is too long to be matched. */
export function urlOf({ target, headers }: RequestHead): URL | undefined {
  const url = new URL(`http://localhost${target.startsWith("/") ? "" : "/"}${target}`);
  url.host = headerValue(headers, "host") ?? "";
  return url.pathname.length > LIMITS.assetPathLength ? undefined : url;
}

/** Whether the request goes to the assets, and not to their Worker. */
export async function takes(assets: Assets, request: RequestHead): Promise<boolean> {
  const { workerFirst, takesNavigation } = assets.rules.settings;
  if (workerFirst === true) return false;
  const url = urlOf(request);
  if (!url) return true;
  const owner = assets.matching(url, () => assets.rules.ownerOf(url.pathname));
  if (owner) return owner === "site";
  const isNavigation = takesNavigation && headerValue(request.headers, "sec-fetch-mode") === "navigate";
  return (await verdictOn(assets, request.method, url, workerFirst !== false || isNavigation)) !== undefined;
}

export function isOutsideBase({ rules, matching }: Assets, url: URL): boolean {
  return rules.settings.base !== "" && matching(url, () => withinBase(rules, url.pathname)) === undefined;
}

/** The path below `base_path`, decoded. Empty for the base itself, and undefined outside it. */
function withinBase({ settings: { base } }: Rules, pathname: string): string | undefined {
  const path = decodePath(pathname);
  return `${path}/`.startsWith(`${base}/`) ? path.slice(base.length) : undefined;
}

/** Undefined if the assets have nothing for it. */
export async function verdictOn(
  assets: Assets,
  method: string,
  url: URL,
  mayFallBack: boolean,
): Promise<Verdict | undefined> {
  const judge = (pathname: string) =>
    assets.matching(url, () => verdictOnPath(assets, method, pathname, url.search, mayFallBack));
  if (isOutsideBase(assets, url)) return undefined;
  const match = assets.matching(url, () => assets.rules.redirectFor(url.pathname));
  if (!match) return judge(url.pathname);

  const { destination, status } = match.redirect;
  const filled = fill(destination, match.captures, LIMITS.assetPathLength);
  if (filled === undefined) return TOO_LONG;
  const isWithin = destination.startsWith("/");
  const to = URL.parse(isWithin ? url.origin + filled : filled);
  if (!to) return { status: 400 };
  // A capture may start with a slash, and a location that starts with two leads to another host.
  const pathname = isWithin ? to.pathname.replace(/\/+/g, "/") : to.pathname;
  if (status === 200) return (await judge(pathname)) ?? { status: 404 };
  return { status, location: (isWithin ? "" : to.origin) + pathname + (to.search || url.search) + to.hash };
}

async function verdictOnPath(
  { rules, find }: Assets,
  method: string,
  pathname: string,
  search: string,
  mayFallBack: boolean,
): Promise<Verdict | undefined> {
  const { base, html, notFound } = rules.settings;
  const within = withinBase(rules, pathname);
  if (within === undefined) return undefined;
  const path = within || "/";
  const own = await pageAt(path, html, find);
  const page = own ?? (await fallbackAt(path, mayFallBack ? notFound : "none", find));
  if (!page) return undefined;
  if (method !== "GET" && method !== "HEAD") return { status: 405 };
  // The base itself has no slash to keep, unless its index page wants one.
  const isBare = base !== "" && (own ? path === "/" && html === "drop-trailing-slash" : within === "");
  // A file is served under one spelling alone, so that no other gets past a pattern of `run_worker_first`.
  const home = (isBare ? base : base + page.home).split("/").map(encodeURIComponent).join("/");
  return home === pathname ? { page } : { status: 307, location: home + search };
}
