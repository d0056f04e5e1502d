import { readFileSync } from "node:fs";
import { join } from "node:path";
import { brotliDecompressSync, gunzipSync } from "node:zlib";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { expect, test } from "vitest";
import { KIB, MIB } from "../../model/limits.ts";
import { atEnd } from "../support/cleanup.ts";
import { get } from "../support/http.ts";
import { project, serve } from "../support/loams.ts";
import { ROOT } from "../support/machine.ts";
import { steps } from "../support/stores.ts";

const source = readFileSync(join(ROOT, "test/fixtures/cache.js"), "utf8");
const MINUTE = { "cache-control": "max-age=60" };
const [BEFORE, MODIFIED, FUTURE] = [2001, 2011, 2091].map((year) => new Date(`${year}`).toUTCString());

const server = await serve({ args: ["--allow-unsandboxed"] });
const shop = project("shop", { app: { source }, sibling: { source }, node: { source, runner: "process" } });
const { app, sibling, node } = await server.deploy(shop);

let keys = 0;
const newKey = () => ({ url: `https://example.test/${keys++}` });

/** Puts a response under a new key, and looks for it with each of the other keys' differences. */
function kept(response, ...differences) {
  const key = newKey();
  const matches = (differences.length > 0 ? differences : [{}]).map((it) => ["match", { ...key, ...it }]);
  return [["put", key, response], ...matches];
}

const found = async (response) => (await steps(app, kept(response)))[1];

test("it keeps, finds and refuses what Miniflare does", async () => {
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      modules: true,
      script: source,
      compatibilityDate: "2026-12-08",
      cf: false,
      telemetry: { enabled: false },
    }),
  );
  atEnd(() => miniflare.dispose());
  const controls = [
    "max-age=60",
    "s-maxage=60, max-age=0",
    "s-maxage=0, max-age=60",
    "max-age=0",
    "max-age=soon",
  ];
  const limiting = ["no-store", "no-cache", "private", "public", "must-revalidate", "private=Set-Cookie"];
  const conditions = [
    ...['"a"', 'W/"a"', '"b", "a"', '"b"', "*"].map((it) => ({ "if-none-match": it })),
    ...[BEFORE, MODIFIED, FUTURE, "never"].map((it) => ({ "if-modified-since": it })),
    ...["0-0", "2-5", "7-", "-3", "5-99", "10-"].map((it) => ({ range: `bytes=${it}` })),
    ...[{ "cache-control": "no-cache" }, { "dapr-app-id": "other" }, { "content-type": "application/grpc" }],
  ];
  const paths = [
    "/healthz",
    "/kv/A",
    "/a%2Fb",
    "/a/b",
    "//a",
    "/a?b=1&c",
    "/a?c&b=1",
    "/A",
    "/a",
    ":8443/a",
    "/é",
  ];
  const urls = paths.map((path) => ({ url: `https://paths.test${path}` }));
  const key = newKey();
  const all = [
    ...[...controls, ...limiting.map((it) => `max-age=60, ${it}`)].flatMap((control) => {
      const authorized = { ...newKey(), headers: { authorization: "Basic YTpi" } };
      const headers = { "cache-control": control };
      return [
        ...kept({ headers }),
        ...kept({ headers: { ...headers, "set-cookie": "a=b" } }),
        ...(control.includes("=Set")
          ? []
          : [
              ["put", authorized, { headers }],
              ["match", authorized],
            ]),
      ];
    }),
    ...[BEFORE, FUTURE, "0"].flatMap((expires) => kept({ headers: { expires } })),
    ...["10", "60"].flatMap((age) => kept({ headers: { ...MINUTE, age } })),
    ...[203, 206, 301, 302, 404].flatMap((status) => kept({ status, headers: MINUTE })),
    // Miniflare itself loses a 204, and gzips twice.
    ...[200, 304].flatMap((status) => kept({ status, body: null, headers: MINUTE })),
    ...kept({ headers: { ...MINUTE, "content-encoding": "br" } }),
    ...kept({ headers: { ...MINUTE, vary: "*" } }),
    ...kept({ headers: { ...MINUTE, "x-kept": "a: b" }, stream: { chunks: 20, bytes: 64 * KIB } }),
    ...kept(
      { headers: { ...MINUTE, etag: '"a"', "last-modified": MODIFIED } },
      ...conditions.map((headers) => ({ headers })),
    ),
    ...kept(
      { headers: MINUTE },
      { method: "POST" },
      { method: "POST", options: { ignoreMethod: true } },
      { cache: "" },
    ),
    ...urls.map((it) => ["put", it, { body: it.url, headers: MINUTE }]),
    ...[...urls, { url: "https://other.test/a" }, { url: "http://paths.test/a" }].map((it) => ["match", it]),
    ["put", { ...key, method: "POST" }, { headers: MINUTE }],
    ...["put", "put", "match", "delete", "match", "delete"].flatMap((method, at) =>
      [undefined, "default", "é b"].map((cache) => [
        method,
        { ...key, cache },
        { body: `${cache} ${at}`, headers: MINUTE },
      ]),
    ),
  ];
  const comparable = (result) => {
    if (!result?.status) return result;
    const names = ["cf-cache-status", "content-range", "content-encoding", "etag", "set-cookie", "x-kept"];
    return [result.status, result.body, names.map((name) => result.headers[name])];
  };
  const [expected, ours] = await Promise.all([steps(String(await miniflare.ready), all), steps(app, all)]);
  for (const [at, step] of all.entries())
    expect.soft(comparable(ours[at]), JSON.stringify([all[at - 1], step])).toEqual(comparable(expected[at]));
  expect(ours.filter((it) => it?.status).length).toBeGreaterThan(50);
});

test.each([
  ["a 200 that names no lifetime", {}, true],
  ["a 404 that names none", { status: 404 }, true],
  ["a 500 that names none", { status: 500 }, false],
  ["a 204 that names one", { status: 204, body: null, headers: MINUTE }, true],
  ["a 504 that names one", { status: 504, headers: MINUTE }, true],
  ["directives in capitals", { headers: { "cache-control": "No-Store" } }, false],
  ["proxy-revalidate", { headers: { "cache-control": "max-age=60, proxy-revalidate" } }, true],
  [
    "only stale-while-revalidate",
    { headers: { "cache-control": "max-age=0, stale-while-revalidate=60" } },
    false,
  ],
  [
    "a CDN's own lifetime",
    { headers: { "cache-control": "no-store", "cdn-cache-control": "max-age=60" } },
    true,
  ],
  ["a stream just under the limit", { stream: { chunks: 127, bytes: 64 * KIB } }, true],
  ["a stream that breaks", { stream: { chunks: 2, bytes: KIB, isBroken: true } }, false],
  ["a head over the limit", { headers: { long: "x".repeat(64 * KIB) } }, false],
])("whether it keeps %s", async (_name, response, isKept) => {
  const [put, match] = await steps(app, kept(response));
  expect([put, match !== null]).toEqual([response.stream?.isBroken ? { error: "Error" } : null, isKept]);
});

test("a stream over the limit is not kept, and nor is the response that it was to replace", async () => {
  const [put, match] = kept({});
  const large = ["put", put[1], { stream: { chunks: 20, bytes: MIB } }];
  expect(await steps(app, [put, match, large, match])).toMatchObject([null, { status: 200 }, null, null]);
});

test("a response ages, and goes when its time is over", async () => {
  const [put, match] = kept({ headers: { "cache-control": "max-age=101", age: "100", name: "é😀" } });
  const [, hit] = await steps(app, [put, match]);
  expect(hit.headers).toMatchObject({
    age: "100",
    name: "é😀",
    "cache-control": "max-age=101",
    "content-length": "10",
  });
  await expect.poll(() => steps(app, [match])).toEqual([null]);
  expect(Object.keys((await found({})).headers).join()).not.toContain("loams");
});

test("responses that vary are kept side by side, and deleted together", async () => {
  const key = newKey();
  const [en, fr, de] = ["en", "fr", "de"].map((it) => ({ ...key, headers: { "accept-language": it } }));
  const headers = { vary: "Accept-Language, Accept-Encoding" };
  const compressing = { ...key, headers: { ...en.headers, "accept-encoding": "br" } };
  await steps(app, [
    ["put", en, { body: "en", headers }],
    ["put", fr, { body: "fr", headers }],
  ]);
  const bodies = async () =>
    (
      await steps(
        app,
        [en, fr, de, key, compressing].map((it) => ["match", it]),
      )
    ).map((it) => it?.body ?? null);
  expect(await bodies()).toEqual(["en", "fr", null, null, "en"]);
  await steps(app, [
    ["delete", key],
    ["put", de, { body: "de", headers }],
  ]);
  expect(await bodies()).toEqual([null, null, "de", null, null]);
});

test.each([
  ["gzip", {}, gunzipSync],
  ["gzip", { isGzipped: true }, gunzipSync],
  ["gzip", { isGzipped: true, encodeBody: "manual" }, gunzipSync],
  ["br", {}, brotliDecompressSync],
])("a body under %s, made with %j, reaches a client compressed once", async (encoding, how, decode) => {
  const [put, match] = kept(
    { ...how, headers: { "content-encoding": encoding } },
    { headers: { range: "bytes=0-1" } },
  );
  expect((await steps(app, [put, match]))[1]).toMatchObject({ status: 200, body: "0123456789" });
  const { bytes } = await get(`${app}/?url=${put[1].url}`, { headers: { "accept-encoding": encoding } });
  expect(String(decode(bytes))).toBe("0123456789");
});

test("a visitor's header can't lead the default cache into a named one", async () => {
  const key = newKey();
  const led = { ...key, headers: { "cf-cache-namespace": "own" } };
  const results = await steps(app, [
    ["put", { ...key, cache: "own" }],
    ["match", led],
    ["delete", led],
  ]);
  expect(results).toEqual([null, null, false]);
});

test("on Node the cache holds nothing, and refuses what workerd's does", async () => {
  const key = { ...newKey(), cache: "named" };
  const refused = [
    ["put", { ...key, method: "POST" }],
    ["put", key, { status: 206 }],
    ["put", key, { headers: { vary: "*" } }],
  ];
  expect(await steps(node, [["put", key], ["match", key], ["delete", key], ...refused])).toEqual([
    ...[null, null, false],
    ...refused.map(() => ({ error: "TypeError" })),
  ]);
});

test("an entry is for its project and environment alone, and goes with a suspension or the project", async () => {
  await server.api("POST", "/v1/orgs", { name: "other" });
  const folder = project("theirs", { app: { source } });
  const [theirs, neighbour, released] = await Promise.all([
    server.deploy(folder, "--org", "other"),
    server.deploy(project("neighbour", { app: { source } })),
    server.cli("release", "--project", "shop"),
  ]);
  const production = released.functions.find((it) => it.name === "app").urls[0];
  const [put, match] = kept({});
  const sees = async (url) => (await steps(url, [match]))[0] !== null;
  await steps(app, [put]);
  expect(await Promise.all([sibling, production, neighbour.app, theirs.app].map(sees))).toEqual([
    true,
    false,
    false,
    false,
  ]);

  await steps(theirs.app, [put]);
  for (const suspended of [true, false]) await server.api("PATCH", "/v1/orgs/other", { suspended });
  expect(await sees(theirs.app)).toBe(false);

  await steps(theirs.app, [put]);
  expect((await server.api("DELETE", "/v1/projects/theirs?org=other")).status).toBeLessThan(300);
  await server.deploy(folder, "--org", "other");
  expect([await sees(theirs.app), await sees(app)]).toEqual([false, true]);
});
