/** Random assets, rules and requests, answered by Miniflare and by the static runner. ASSETS_SEED gives others. */
import * as fc from "fast-check";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { beforeAll, expect, test } from "vitest";
import { HtmlHandling, NotFoundHandling } from "../../model/workers/assets.ts";
import { assetsIn, servedAssets } from "../support/assets.ts";
import { atEnd, scratch } from "../support/cleanup.ts";
import { get } from "../support/http.ts";

const seed = Number(process.env.ASSETS_SEED ?? 1);
const REQUESTS_PER_SITE = 60;

/** One workerd serves all sites, each at its own host. */
const FRONT = `export default {
  fetch: (request, env) => env[new URL(request.url).hostname.split(".")[0]].fetch(request),
};`;

/** It hands all to its binding, so that one answer shows both the routing and the binding. */
const WORKER = `export default {
  async fetch(request, env) {
    const answer = await env.ASSETS.fetch(request);
    const marked = new Response(answer.body, answer);
    marked.headers.set("x-worker", "yes");
    return marked;
  },
};`;

const words = (text) => text.split(" ");
const oneOf = (...values) => fc.constantFrom(...values);
const mostly = (usual, ...rare) => fc.oneof({ weight: 3, arbitrary: fc.constant(usual) }, oneOf(...rare));
const some = (values) => fc.shuffledSubarray(values, { minLength: Math.floor(values.length / 4) });

const FILES = words(
  "index.html 404.html a.html a/index.html a/404.html a/b.html a/b/index.html a/index b b.html b.html.html " +
    "c/index.html c/index/index.html c/d.js c.json é.html x@y.css .well-known/e.txt .f ignored.txt c/_headers",
);
const PATHS = words(
  "/ /index /a /a/b /a/b/c /a/404 /404 /b /b.html /c /c/index /c/d.js /c.json /%C3%A9 /%c3%a9 /x@y.css /x%40y.css " +
    "/.well-known/e.txt /.f /ignored.txt /_headers /c/_headers /%61 //a /a%2Fb /c/../a /a//b /%zz /old /old/a /old/a/b " +
    "/api /api/a /api/b.js /p/1-2-3/a /p/a /via /via/a /via/c/d.js /out/a",
);
const REDIRECTS = [
  ...[
    "/old /a",
    "/old /b 301",
    "/a /c/ 308",
    "/via /a 200",
    "/b /nothing 200",
    "/c /a?own=1#part 303",
    "/é /ü 307",
  ],
  ...[
    "/old/* /:splat",
    "/old/:x/:y /:y/:x.html 301",
    "/p/:x-:y/* /q?x=:x&y=:y&z=:splat",
    "/via/* /:splat 200",
  ],
  ...["/out/* https://example.com/:splat", "/*/b /c # a comment", "/api/*.js /c/d.js 200", "/:x/ /a 200"],
  ...[
    "/* /index.html 200",
    "/a/ /a/index.html",
    "/a",
    "/c.json /a 404",
    "/api https://example.com 200",
    "# /a /b",
  ],
];
const HEADERS = [
  ...[
    "/*\n  X-A: all",
    "/a\n  X-A: one\n  x-a: two",
    "/a/*\n  ! X-A\n  X-B: :splat",
    "/:x/:y\n  X-B: :y of :x",
  ],
  ...["/*.js\n  Cache-Control: immutable\n  Content-Type: text/plain", "/c*\n  ! Cache-Control\n  ! ETag"],
  ...[
    "https://:site.test/*\n  X-C: :site :splat",
    "https://other.test/*\n  X-C: other",
    "/via\n  X-C: é",
    "/b",
  ],
  ...[
    "/c/\n  X-B: kept\n  ! X-B\n  not a header",
    "/*/*\n  X-C: two splats",
    "/old\n X-A: old",
    "/a\n X-C: again",
  ],
];
const COMPARED = words("location content-type cache-control x-a x-b x-c");

const site = fc.record({
  files: some(FILES),
  redirects: fc.shuffledSubarray(REDIRECTS, { maxLength: 10 }),
  headers: some(HEADERS),
  lineEnd: oneOf("\n", "\r\n"),
  base: mostly("", "/docs"),
  first: oneOf(false, false, true, ["/api/*", "!/api/*.js"], ["!/a/b", "/a*", "/*/d*s"], ["/*", "!/c*"]),
  compatibilityDate: oneOf("2025-03-31", "2025-04-01"),
  isFlagged: mostly(false, true),
  requests: fc.array(
    fc.record({
      isBased: mostly(true, false),
      path: oneOf(...PATHS),
      ending: oneOf("", "", "", "", "/", ".html", "/index", "/index.html"),
      query: mostly("", "?q=%2F&q"),
      method: mostly("GET", "HEAD", "POST"),
      headers: oneOf(
        {},
        {},
        { "sec-fetch-mode": "navigate" },
        { "sec-fetch-mode": "cors", authorization: "x" },
      ),
    }),
    { minLength: REQUESTS_PER_SITE, maxLength: REQUESTS_PER_SITE },
  ),
});

const MODES = HtmlHandling.options.flatMap((html_handling) =>
  NotFoundHandling.options.map((not_found_handling) => ({ html_handling, not_found_handling })),
);

const SITES = (await fc.sample(site, { seed, numRuns: MODES.length, unbiased: true })).map((given, i) => {
  const { base, compatibilityDate, lineEnd } = given;
  const flag = compatibilityDate < "2025-04-01" ? "prefers_asset_serving" : "has_no_effect";
  const textOf = (lines) =>
    lines
      .map((it) => it.replace(/(^| )\//g, `$1${base}/`))
      .join("\n")
      .replaceAll("\n", lineEnd);
  return {
    ...given,
    name: `site${i}`,
    config: { ...MODES[i], ...(base && { base_path: base }) },
    flags: given.isFlagged ? [`assets_navigation_${flag}`] : [],
    folder: scratch({
      ...Object.fromEntries(given.files.map((path) => [path, path])),
      ".assetsignore": "ignored.*",
      _redirects: textOf(given.redirects),
      _headers: textOf(given.headers),
    }),
  };
});

let origin;

beforeAll(async () => {
  const workers = SITES.map(({ name, folder, config, first, compatibilityDate, flags }) => ({
    name,
    modules: true,
    script: WORKER,
    compatibilityDate,
    compatibilityFlags: flags,
    assets: {
      directory: folder,
      binding: "ASSETS",
      run_worker_first: first,
      assetConfig: config,
      routerConfig: { has_user_worker: true },
    },
  }));
  const serviceBindings = Object.fromEntries(SITES.map(({ name }) => [name, name]));
  const front = {
    name: "front",
    modules: true,
    script: FRONT,
    compatibilityDate: "2026-12-01",
    serviceBindings,
  };
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({ workers: [front, ...workers], cf: false, telemetry: { enabled: false } }),
  );
  atEnd(() => miniflare.dispose());
  origin = (await miniflare.ready).origin;
});

function comparable({ status, headers, text }, isTaken) {
  return {
    status,
    text,
    isTaken,
    hasTag: status === 200 && "etag" in headers,
    ...Object.fromEntries(COMPARED.map((name) => [name, headers[name]])),
  };
}

test.each(SITES)(
  "$config.html_handling with $config.not_found_handling is as in Miniflare",
  async (given) => {
    const { name, folder, config, first, base, compatibilityDate, flags, requests, ...rest } = given;
    const { bytes } = await assetsIn(
      folder,
      { ...config, run_worker_first: first },
      { compatibilityDate, flags },
    );
    const ask = await servedAssets(bytes);
    const compare = async ({ isBased, path, ending, query, method, headers }) => {
      const target =
        (isBased ? base : "") + (ending.startsWith("/") && path === "/" ? "" : path) + ending + query;
      const options = { method, headers: { ...headers, host: `${name}.test` } };
      const [theirs, ours] = await Promise.all([get(origin + target, options), ask(target, options)]);
      expect
        .soft(
          comparable(ours, ours.isTaken),
          JSON.stringify([method, target, headers, first, flags, compatibilityDate, rest]),
        )
        .toEqual(comparable(theirs, !theirs.headers["x-worker"]));
    };
    await Promise.all(requests.map(compare));
  },
);
