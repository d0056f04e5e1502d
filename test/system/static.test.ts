import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { brotliDecompressSync, gunzipSync } from "node:zlib";
import { beforeAll, describe, expect, test } from "vitest";
import { scratch, write } from "../support/cleanup.ts";
import { get } from "../support/http.ts";
import { answering, FREE_PORTS, project, run, serve, start, tail } from "../support/loams.ts";
import { siteProject } from "../support/site.ts";

const SCRIPT = Array.from({ length: 500 }, (_, i) => `console.log(${i});\n`).join("");
const VIDEO = randomBytes(3_000_000);
const FILES = {
  "index.html": "home",
  "about.html": "about",
  "docs/index.html": "docs",
  "app.js": SCRIPT,
  "assets/index-B4x9_kQz.js": "vite",
  "main.3f2a9c1d.css": "webpack",
  "assets/banner-1920x1080.jpg": "banner",
  "assets/log-20240101.js": "dated",
  "video.mp4": VIDEO,
  "noise.txt": randomBytes(2000),
  "empty.txt": "",
  "data.json": "{}",
  LICENSE: "free",
  "caf\u00e9.txt": "composed",
  "nai\u0308ve/index.html": "decomposed",
  "50% #1?.txt": "odd",
  "\\evil.example/index.html": "backslash",
  ".env": "hidden",
  ".git/config": "hidden",
  "docs/.DS_Store": "hidden",
  "loams.toml": "hidden",
  ".well-known/security.txt": "contact",
};

let server;
let url;
let atHost;
const ask = (path, headers, method) => get(url + path, { headers, method });

beforeAll(async () => {
  server = await serve();
  const folder = siteProject(FILES);
  symlinkSync("docs", join(folder, "dist/latest"));
  symlinkSync("../about.html", join(folder, "dist/docs/linked.html"));
  url = (await server.deploy(folder)).www;
  atHost = (path) => get(server.url + path, { headers: { host: "www--shop--dev.localhost" } });
});

describe("a path", () => {
  test.each([
    ["/", "home"],
    ["/?a=/b.js", "home"],
    ["/about", "about"],
    ["/about.html", "about"],
    ["/docs/", "docs"],
    ["/latest/", "docs"],
    ["/latest/linked", "about"],
    ["/empty.txt", ""],
    ["/caf%C3%A9.txt", "composed"],
    ["/cafe%CC%81.txt", "composed"],
    ["/na%C3%AFve/", "decomposed"],
    ["/nai%CC%88ve/", "decomposed"],
    ["/50%25%20%231%3F.txt", "odd"],
    ["/.well-known/security.txt", "contact"],
    ["/orders/42", "home"],
    ["/orders/a%2Fb/", "home"],
    ["/gone.html", "home"],
  ])("%s gives %j under both kinds of URL", async (path, text) => {
    for (const response of [await ask(path), await atHost(path)])
      expect(response).toMatchObject({ status: 200, text, headers: { "x-loams-runner": "static" } });
  });

  test.each([
    "/gone.js",
    "/assets/gone.png",
    "/.env",
    "/.git/config",
    "/docs/.DS_Store",
    "/.well-known/gone",
    "/loams.toml",
    "/../loams.toml",
    "/docs/%2e%2e/about.html",
    "/docs%2F..%2Fapp.js",
    "/app.js%00.png",
  ])("%s is not found, even by a browser", async (path) => {
    const { status, json } = await ask(path, { accept: "text/html,*/*" });
    expect([status, json.error.code]).toEqual([404, "NOT_FOUND"]);
  });

  test("with an unknown ending is a page only for a browser that goes there", async () => {
    expect((await ask("/users/ada.lovelace", { accept: "text/html,*/*" })).text).toBe("home");
    expect((await ask("/model.weights", { accept: "*/*" })).status).toBe(404);
  });

  test("that is not percent-encoded UTF-8 is refused", async () => {
    expect((await ask("/50%")).status).toBe(400);
  });

  test.each([
    ["/docs", "/docs/"],
    ["/docs?a=1&b=//c", "/docs/?a=1&b=//c"],
    ["/about/", "/about"],
    ["/na%C3%AFve", "/na%C3%AFve/"],
    ["/\\evil.example", "/%5Cevil.example/"],
  ])("%s redirects to %s, within the site", async (path, location) => {
    expect(await atHost(path)).toMatchObject({ status: 301, headers: { location } });
    const { headers } = await ask(path, { "x-forwarded-prefix": "//evil.example" });
    expect(headers.location).toBe(`/fn-dev/shop/www${location}`);
  });

  test("that is only the prefix gets its slash, and one that starts with two leads nowhere else", async () => {
    expect((await ask("")).headers.location).toBe("/fn-dev/shop/www/");
    expect((await ask("?a=1")).headers.location).toBe("/fn-dev/shop/www/?a=1");
    expect((await atHost("//docs")).headers.location).toBeUndefined();
  });
});

test.each([
  [{}, 404, "lost"],
  [{ spa: true }, 200, "home"],
])("with a 404.html and %j, a missing page gets %i", async (settings, status, text) => {
  const { www } = await server.deploy(
    siteProject({ "index.html": "home", "404.html": "lost" }, settings, "lost"),
  );
  expect(await get(`${www}/orders`)).toMatchObject({ status, text });
  const asset = await get(`${www}/gone.js`, { headers: { range: "bytes=0-1", "if-none-match": "*" } });
  expect(asset).toMatchObject({
    status: 404,
    text: "lost",
    headers: { "content-type": "text/html; charset=utf-8" },
  });
});

test("with spa = false a missing page is not found", async () => {
  const { www } = await server.deploy(siteProject({ "index.html": "home" }, { spa: false }, "plain"));
  expect((await get(`${www}/orders`)).status).toBe(404);
});

test.each([
  ["/", "text/html; charset=utf-8", "no-cache"],
  ["/app.js", "text/javascript; charset=utf-8", "no-cache"],
  ["/data.json", "application/json; charset=utf-8", "no-cache"],
  ["/LICENSE", "application/octet-stream", "no-cache"],
  ["/assets/banner-1920x1080.jpg", "image/jpeg", "no-cache"],
  ["/assets/log-20240101.js", "text/javascript; charset=utf-8", "no-cache"],
  ["/assets/index-B4x9_kQz.js", "text/javascript; charset=utf-8", "public, max-age=31536000, immutable"],
  ["/main.3f2a9c1d.css", "text/css; charset=utf-8", "public, max-age=31536000, immutable"],
])("%s is %s, with %s", async (path, type, caching) => {
  expect((await ask(path)).headers).toMatchObject({
    "content-type": type,
    "cache-control": caching,
    "x-content-type-options": "nosniff",
  });
});

test("HEAD has the headers of GET and no body, and other methods get 405", async () => {
  const headers = { "accept-encoding": "br" };
  const [full, head] = [await ask("/app.js", headers), await ask("/app.js", headers, "HEAD")];
  for (const name of ["etag", "content-length", "content-encoding", "content-type"])
    expect(head.headers[name]).toBe(full.headers[name]);
  expect(head.text).toBe("");
  const posted = await get(`${url}/`, { method: "POST", body: "a" });
  expect(posted).toMatchObject({ status: 405, headers: { allow: "GET, HEAD" } });
});

describe("compression", () => {
  const decoders = { br: brotliDecompressSync, gzip: gunzipSync };

  test.each([
    ["gzip, deflate, br, zstd", "br"],
    ["GZIP", "gzip"],
    ["br;q=0.5, gzip", "gzip"],
    ["br;q=0, *", "gzip"],
    ["gzip;q=0.1, identity", undefined],
    ["gzip;q=0", undefined],
    ["zstd", undefined],
    ["", undefined],
  ])("for %j is %s", async (accepted, encoding) => {
    const { headers, bytes } = await ask("/app.js", { "accept-encoding": accepted });
    expect([headers["content-encoding"], headers.vary]).toEqual([encoding, "Accept-Encoding"]);
    expect(String(encoding ? decoders[encoding](bytes) : bytes)).toBe(SCRIPT);
  });

  test.each(["/noise.txt", "/video.mp4", "/about"])(
    "is left out for %s, where it does not help",
    async (path) => {
      const { headers } = await ask(path, { "accept-encoding": "br, gzip" });
      expect([headers["content-encoding"], headers.vary]).toEqual([undefined, undefined]);
    },
  );
});

test("each encoding has a strong ETag of its own, which alone gives 304", async () => {
  const inEncoding = (encoding, more) => ask("/app.js", { "accept-encoding": encoding, ...more });
  const [br, gzip, plain] = await Promise.all(
    ["br", "gzip", "identity"].map(async (it) => (await inEncoding(it)).headers.etag),
  );
  expect(new Set([br, gzip, plain].filter((it) => /^"[^"]+"$/.test(it))).size).toBe(3);
  expect(await inEncoding("br", { "if-none-match": `"other", W/${br}` })).toMatchObject({
    status: 304,
    text: "",
    headers: { etag: br, vary: "Accept-Encoding", "cache-control": "no-cache" },
  });
  expect((await inEncoding("gzip", { "if-none-match": br })).status).toBe(200);
  expect((await inEncoding("gzip", { "if-match": br })).status).toBe(412);
});

describe.each([
  ["/app.js", Buffer.from(SCRIPT)],
  ["/video.mp4", VIDEO],
])("a range of %s", (path, content) => {
  const size = content.length;

  test.each([
    ["bytes=0-0", 0, 0],
    ["bytes=100-", 100, size - 1],
    ["bytes=-10", size - 10, size - 1],
    ["bytes=5-99999999", 5, size - 1],
    ["bytes=0-9,10-19", 0, 19],
  ])("%s is of the plain bytes", async (range, first, last) => {
    const { status, headers, bytes } = await ask(path, { range, "accept-encoding": "gzip" });
    expect([status, headers["content-range"]]).toEqual([206, `bytes ${first}-${last}/${size}`]);
    expect(bytes.equals(content.subarray(first, last + 1))).toBe(true);
  });

  test("past the end is 416", async () => {
    const refused = await ask(path, { range: `bytes=${size}-` });
    expect(refused).toMatchObject({ status: 416, headers: { "content-range": `bytes */${size}` } });
  });

  test("gives way to the whole if it is malformed, in several parts or of another version", async () => {
    const { etag } = (await ask(path, {}, "HEAD")).headers;
    expect((await ask(path, { range: "bytes=0-1", "if-range": etag })).status).toBe(206);
    const ranges = ["bytes=9-1", "lines=0-1", "bytes=0-1,8-9"].map((range) => ({ range }));
    const versions = ['"old"', `W/${etag}`].map((tag) => ({ range: "bytes=0-1", "if-range": tag }));
    for (const headers of [...ranges, ...versions]) {
      const { status, bytes } = await ask(path, headers);
      expect([status, bytes.equals(content)]).toEqual([200, true]);
    }
  });
});

test("a site's calls are counted, but start no instance, unpack nothing and leave no usage record", async () => {
  expect(await server.activity("shop", "www")).toMatchObject({ instances: 0, cold_starts: 0, cpu_ms: 0 });
  expect((await server.activity("shop", "www")).calls).toBeGreaterThan(0);
  expect(readdirSync(server.data, { recursive: true }).filter((it) => it.startsWith("code/"))).toEqual([]);

  const consumer = await tail(server.socket);
  const { app } = await server.deploy(project("metered", { app: answering("hi") }));
  await ask("/");
  await consumer.recordOf((await get(app)).id);
  expect(consumer.records()).toHaveLength(1);
});

test("a deploy changes only the ETags of what changed, and a rollback and a restart serve on", async () => {
  const first = await serve();
  const folder = siteProject({ "index.html": "one", "app.js": SCRIPT });
  const { www } = await first.deploy(folder);
  const tags = () => Promise.all(["/", "/app.js"].map(async (path) => (await get(www + path)).headers.etag));
  const before = await tags();
  write(folder, { "dist/index.html": "two" });
  await first.deploy(folder);
  expect((await get(`${www}/`)).text).toBe("two");
  expect((await tags()).map((tag, i) => tag === before[i])).toEqual([false, true]);

  await first.cli("rollback", "--project", "shop", "--env", "development");
  await first.cli("release", "--project", "shop");
  await first.stop();
  const second = await serve({ data: first.data });
  expect((await get(`${second.url}/fn/shop/www/`)).text).toBe("one");
});

test("loams dev serves the template at the root, and follows saves and a rebuilt folder", async () => {
  const folder = join(scratch(), "blog");
  expect((await run(["init", folder, "--template", "site"])).stdout).not.toContain("npm install");
  const dev = start(["dev", folder, ...FREE_PORTS]);
  await dev.says("Try it");
  const [, root] = /curl (\S+)/.exec(dev.output.stdout);
  expect((await get(root)).text).toBe(readFileSync(join(folder, "public/index.html"), "utf8"));
  await dev.says(/www {2}GET \/ {2}200/);

  write(folder, { "public/new/page.html": "saved" });
  await expect.poll(async () => (await get(`${root}new/page`)).text).toBe("saved");
  rmSync(join(folder, "public"), { recursive: true });
  await dev.says('there is no folder "public"');
  write(folder, { "public/index.html": "rebuilt" });
  await expect.poll(async () => (await get(root)).text).toBe("rebuilt");
});
