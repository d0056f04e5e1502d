import { hash } from "node:crypto";
import * as fc from "fast-check";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { beforeAll, expect, test } from "vitest";
import { atEnd } from "../support/cleanup.ts";
import { serve } from "../support/loams.ts";
import { STORES_APP, steps, storesProject } from "../support/stores.ts";

const MIB = 1 << 20;
const $ = (kind, of) => ({ $: kind, of });
const pick = fc.constantFrom;
const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const step = (target, method, ...args) => fc.tuple(fc.constant(target), fc.constant(method), ...args);
const [PAST, FUTURE] = ["2001-02-03T04:05:06Z", "2037-02-03T04:05:06Z"];

const urls = {};

beforeAll(async () => {
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      modules: true,
      script: STORES_APP,
      compatibilityDate: "2026-12-08",
      kvNamespaces: ["KV"],
      r2Buckets: ["BUCKET"],
      cf: false,
      telemetry: { enabled: false },
    }),
  );
  atEnd(() => miniflare.dispose());
  const server = await serve({ args: ["--allow-unsandboxed"] });
  urls.miniflare = String(await miniflare.ready);
  urls.supervisor = (await server.deploy(storesProject("native"))).app;
  urls.node = (await server.deploy(storesProject("client", "process"))).app;
});

/** The wording of an error is each one's own. Its class, its operation and its number are not. */
function comparable(result) {
  if (!result?.error) return result;
  const kv = /^KV \w+ failed: \d+/.exec(result.message)?.[0];
  return [result.error, kv ?? /^(\w+): .*(\(\d+\))$/s.exec(result.message)?.slice(1)];
}

async function expectAlike(all) {
  const [expected, ...ours] = await Promise.all(Object.values(urls).map((url) => steps(url, all)));
  for (const [at, asked] of all.entries()) {
    const [wanted, supervisor, node] = [expected, ...ours].map((results) => comparable(results[at]));
    // Miniflare itself breaks on a range of an empty object.
    const isBeyondIt = asked[3]?.range && expected[at]?.message === "get: Unspecified error (0)";
    const both = isBeyondIt ? expect.objectContaining({ size: 0 }) : wanted;
    expect({ supervisor, node }, JSON.stringify(asked)).toEqual({ supervisor: both, node: both });
  }
  return expected;
}

const key = fc.oneof(
  { weight: 3, arbitrary: pick("a", "a/b", "a/c/d", "b") },
  {
    weight: 2,
    arbitrary: pick("a/../b", "%2F", "é", "😀", "\uffee", "a b+c&d=e?f#g", "healthz", "bulk/get", "A", "_"),
  },
  {
    weight: 1,
    arbitrary: pick("", ".", "..", $("text", ["é", 256]), $("text", ["é", 257]), $("text", ["k", 1025])),
  },
);
const prefix = pick("", "a", "a/", "%", "_", "é", "😀", "none");
const values = [
  "",
  "text",
  '{"a":[1]}',
  "é😀",
  $("bytes", 10),
  $("view", 7),
  $("stream", 100),
  $("bytes", 70_000),
];

test("KV behaves as miniflare's does", async () => {
  const type = pick("text", "json", "arrayBuffer", "stream", "other");
  const as = fc.oneof(type, some({ type, cacheTtl: pick(60, 30, 29) }));
  const options = some({
    metadata: pick(null, 0, "é😀", { a: [1, null] }, $("text", ["é", 511]), $("text", ["é", 512])),
    expiration: pick(2_140_000_000, 2_140_000_001, 2_140_000_002.5, 5),
  });
  const reading = ["get", "getWithMetadata"];
  const any = fc.oneof(
    { weight: 4, arbitrary: step("KV", "put", key, pick(...values, 12, null, {}), options) },
    step(
      "KV",
      "put",
      key,
      pick("soon"),
      pick({ expirationTtl: 59 }, { expirationTtl: -1 }, { expirationTtl: 2 ** 40 }),
    ),
    ...reading.map((method) => step("KV", method, key, as)),
    ...reading.map((method) => step("KV", method, key)),
    ...reading.map((method) =>
      step("KV", method, fc.array(key, { maxLength: 3 }), pick("text", "json", "stream")),
    ),
    step("KV", "delete", key),
    step("KV", "pages", some({ prefix, limit: pick(0, 1, 3, 1000, 1001) })),
  );
  const results = await expectAlike([
    ...(await fc.sample(any, { seed: 5, numRuns: 400 })),
    ["KV", "get", Array.from({ length: 101 }, (_, at) => `k${at}`)],
    ["KV", "list", { prefix: "p".repeat(513) }],
    ["KV", "put", "csv", "\ufeffa,b"],
    ["KV", "get", "csv"],
    ["KV", "put", "large", $("bytes", 25 * MIB + 1)],
  ]);
  expect(results.filter((it) => it && !it.error).length).toBeGreaterThan(50);
});

test("a bucket behaves as miniflare's does", async () => {
  const date = pick(PAST, FUTURE);
  const etag = pick($("etag", "%"), $("etag", "%"), "other", "*", '"quoted"');
  const etags = pick($("etag", '"%"'), $("etag", '"x", W/"%"'), '"other"', "*", "bare");
  const onlyIf = fc.oneof(
    some({ etagMatches: etag, uploadedAfter: date.map((it) => $("date", it)) }),
    some({ etagDoesNotMatch: etag, uploadedAfter: date.map((it) => $("date", it)) }),
    some({ etagMatches: etag, uploadedBefore: date.map((it) => $("date", it)) }),
    some({ "if-match": etags, "if-unmodified-since": date }).map((it) => $("headers", it)),
    some({ "if-none-match": etags, "if-modified-since": date }).map((it) => $("headers", it)),
  );
  const count = pick(0, 1, 3, 4, 10, 69_000, 1e6, -1, 0.5);
  const ranges = [
    "bytes=1-2",
    "bytes=2-",
    "bytes=-3",
    "bytes=0-999999",
    "bytes=999999-",
    "bytes=0-0,2-3",
    "x",
  ];
  const range = fc.oneof(
    some({ offset: count, length: count }),
    some({ suffix: count }),
    pick({ suffix: 1, offset: 1 }, ...ranges.map((it) => $("headers", { range: it }))),
  );
  const attributes = some({
    httpMetadata: pick(
      { contentType: "text/plain", contentEncoding: "gzip", cacheExpiry: $("date", FUTURE) },
      $("headers", { "content-language": "de", "cache-control": "no-cache", expires: PAST, other: "x" }),
    ),
    customMetadata: pick({}, { é: "😀", empty: "", number: 1 }, { large: $("text", ["x", 9000]) }),
  });
  const sums = ["md5", "sha1", "sha256", "sha384", "sha512"].map((name) => ({ [name]: hash(name, "text") }));
  const any = fc.oneof(
    { weight: 3, arbitrary: step("BUCKET", "put", key, pick(...values, null, $("blob", 9), 12), attributes) },
    step("BUCKET", "put", pick("a"), pick("one", "two"), some({ onlyIf })),
    step(
      "BUCKET",
      "put",
      pick("b"),
      pick("text", "other"),
      pick(...sums, { md5: "f0" }, { ...sums[0], ...sums[1] }),
    ),
    step("BUCKET", "head", key),
    { weight: 2, arbitrary: step("BUCKET", "get", key, some({ range })) },
    { weight: 2, arbitrary: step("BUCKET", "get", pick("a"), some({ onlyIf })) },
    step("BUCKET", "delete", fc.oneof(key, fc.array(key, { maxLength: 2 }))),
    step(
      "BUCKET",
      "pages",
      some({
        prefix,
        delimiter: pick("/", "/c"),
        include: pick(["httpMetadata"], ["customMetadata"], ["x"]),
      }),
    ),
    step("BUCKET", "pages", some({ prefix, limit: pick(0, 1, 3, 1001), startAfter: pick("a", "a/b", "z") })),
  );
  const results = await expectAlike([
    ...(await fc.sample(any, { seed: 5, numRuns: 500 })),
    ["BUCKET", "put", "dated", "text", { httpMetadata: $("headers", { expires: "never" }) }],
    ...["if-modified-since", "if-unmodified-since"].map((name) => [
      "BUCKET",
      "get",
      "dated",
      { onlyIf: $("headers", { [name]: "junk" }) },
    ]),
  ]);
  expect(results.filter((it) => it?.body).length).toBeGreaterThan(20);
});

test("multipart uploads behave as miniflare's do", async () => {
  const part = (number, bytes) => ["upload", "uploadPart", number, $("bytes", bytes)];
  const complete = (...numbers) => ["upload", "complete", $("parts", numbers)];
  const results = await expectAlike([
    [
      "BUCKET",
      "createMultipartUpload",
      "parts",
      { customMetadata: { a: "b" }, httpMetadata: { contentType: "a/b" } },
    ],
    ...[part(0, 1), part(10_001, 1), part(1, 10), part(3, 20), complete(1, 3), complete(1, 2)],
    ...[part(1, 5 * MIB), part(4, 5 * MIB + 1), complete(1, 4), complete(1, 3), complete(1, 3), part(1, 1)],
    ["BUCKET", "get", "parts", { range: { offset: 5 * MIB - 5, length: 22 } }],
    ["upload", "abort"],
    ["BUCKET", "get", "parts"],
    ["BUCKET", "createMultipartUpload", "parts"],
    ...[part(1, 10), ["upload", "abort"], ["upload", "abort"], part(2, 10), complete(1)],
    ["BUCKET", "createMultipartUpload", "parts"],
    complete(),
    ["BUCKET", "get", "parts"],
  ]);
  expect(results[15].size).toBe(5 * MIB + 20);
});
