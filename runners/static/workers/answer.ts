/** From a request for a Worker's assets to its answer, as Cloudflare's asset binding gives it. */
import { extname } from "node:path/posix";
import mime from "mime";
import { type HeaderLines, pairsOf } from "../../../model/headers.ts";
import { LIMITS } from "../../../model/limits.ts";
import { fill } from "../../../model/workers/assets-patterns.ts";
import type { InvocationContext, InvocationRequest } from "../../runner.ts";
import { askedBy, type Representation, type RequestHeaders, represent } from "../representation.ts";
import type { Page } from "./pages.ts";
import type { Rules } from "./rules.ts";
import { type Assets, isOutsideBase, TOO_LONG, urlOf, type Verdict, verdictOn } from "./verdict.ts";

const REVALIDATE = "public, max-age=0, must-revalidate";

/** By name, the values that stand in for a header's own. None takes it away. */
type Overrides = Map<string, string[]>;

export async function assetAnswerOf(
  assets: Assets,
  { trigger }: InvocationContext,
  request: InvocationRequest,
): Promise<Representation> {
  const asked = askedBy(request);
  const url = urlOf(request);
  if (!url) return bare(TOO_LONG, asked);
  // A page's relative links need the slash after a path URL's prefix.
  if (!request.target.startsWith("/")) return bare({ status: 307, location: `/${url.search}` }, asked);
  if (isOutsideBase(assets, url)) return bare({ status: 404 }, asked);
  const overrides = assets.matching(url, () => overridesFor(assets.rules, url));
  if (!overrides) return bare(TOO_LONG, asked);

  // A Worker may read or change what it gets, and a file that `_headers` calls encoded is so already.
  if (trigger.type !== "http" || overrides.has("content-encoding")) asked["accept-encoding"] = "identity";
  const verdict = (await verdictOn(assets, request.method, url, true)) ?? { status: 404 };
  const answer = "page" in verdict ? pageAnswer(verdict.page, asked) : bare(verdict, asked);
  return { ...answer, headers: overridden(answer.headers, overrides) };
}

function bare({ status, location }: Exclude<Verdict, { page: Page }>, asked: RequestHeaders): Representation {
  const headers = ["content-length", "0", ...(status === 405 ? ["allow", "GET, HEAD"] : [])];
  const prefix = location?.startsWith("/") ? (asked["x-forwarded-prefix"] ?? "") : "";
  return { status, headers: location ? [...headers, "location", prefix + location] : headers };
}

function pageAnswer({ name, file, status }: Page, asked: RequestHeaders): Representation {
  const type = mime.getType(extname(name));
  const isCacheable = asked.authorization === undefined && asked.range === undefined;
  return represent(
    {
      file,
      status,
      varies: [],
      type: type === null ? [] : ["content-type", type.startsWith("text/") ? `${type}; charset=utf-8` : type],
      caching: [...(isCacheable ? ["cache-control", REVALIDATE] : []), "cf-cache-status", "HIT"],
    },
    asked,
  );
}

/** Undefined if they come to more than a head may hold. */
function overridesFor(rules: Rules, url: URL): Overrides | undefined {
  const overrides: Overrides = new Map();
  let room = LIMITS.headerBytes;
  for (const { changes, captures } of rules.headersFor(url)) {
    for (const { name, value } of changes) if (value === null) overrides.set(name, []);
    for (const { name, value } of changes) {
      if (value === null) continue;
      const filled = fill(value, captures, room);
      if (filled === undefined) return undefined;
      // A head is written as Latin-1, so this sends the text's UTF-8.
      const bytes = Buffer.from(filled.trim()).toString("latin1");
      room -= name.length + Math.max(bytes.length, value.length);
      const values = overrides.get(name) ?? [];
      values.push(bytes);
      overrides.set(name, values);
    }
  }
  return overrides;
}

function overridden(own: HeaderLines, overrides: Overrides): HeaderLines {
  // Without the site's own `Vary`, a cache would hand compressed bytes to a client that can't read them.
  const kept = pairsOf(own).filter(([name]) => name === "vary" || !overrides.has(name));
  const added = [...overrides].flatMap(([name, values]) =>
    (name === "set-cookie" || values.length === 0 ? values : [values.join(", ")]).map((value) => [
      name,
      value,
    ]),
  );
  return [...kept, ...added].flat();
}
