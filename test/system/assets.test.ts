/** A Worker and its assets behind a real server. */
import { beforeAll, describe, expect, test } from "vitest";
import { buildProject } from "../../builder/build.ts";
import { loadProject } from "../../builder/project.ts";
import { sha256 } from "../../model/digest.ts";
import { assetsIn } from "../support/assets.ts";
import { scratch } from "../support/cleanup.ts";
import { get, times } from "../support/http.ts";
import { project, serve } from "../support/loams.ts";

const source = `export default {
  fetch: async (request) => Response.json({ ...Object.fromEntries(request.headers), body: await request.text() }),
};`;
const FILES = {
  "index.html": "home",
  "about.html": "about",
  "api/secret.txt": "guarded",
  "app.js": "console.log(1);\n".repeat(100),
  _redirects: "/old /about 301\n/away https://example.com/",
  _headers:
    "/about\n  Set-Cookie: a=1; Expires=Wed, 21 Oct 2026 07:28:00 GMT\n  Set-Cookie: b=2\n  X-Price: 5 €",
};
const CLAIMS = {
  "cf-connecting-ip": "203.0.113.9",
  "cf-ipcountry": "NZ",
  "cf-ray": "1",
  "true-client-ip": "203.0.113.9",
};

let server;
let snapshot;
const ask = (path, options) => get(`${server.url}/fn-dev/shop/app${path}`, options);

/** The project's `app` as a Worker whose assets are in the function `site`. */
function withAssets(site) {
  const [app, ...others] = snapshot.functions;
  const settings = { ...app.environments.development, worker: { name: "app", assets: { site } } };
  return {
    ...snapshot,
    functions: [{ ...app, environments: { development: settings, production: settings } }, ...others],
  };
}

beforeAll(async () => {
  server = await serve();
  const built = await buildProject(loadProject(project("shop", { app: { source }, plain: { source } })));
  const { bytes } = await assetsIn(scratch(FILES), { run_worker_first: ["/api/*"] });
  const settings = { ...built.snapshot.functions[0].environments.development, runner: "static" };
  const files = { name: "files", version: sha256(bytes), contract: "static", public: false, hosts: [] };
  snapshot = built.snapshot;
  snapshot.functions.push({ ...files, environments: { development: settings, production: settings } });
  for (const [digest, artifact] of built.artifacts.set(files.version, bytes))
    await server.api("PUT", `/v1/artifacts/${digest}`, Buffer.from(artifact));
  const { status, text } = await server.api("POST", "/v1/projects/shop/deployments", {
    snapshot: withAssets("files"),
  });
  expect(status, text).toBe(201);
});

test("a file comes from the site and all else from the Worker, each as one call", async () => {
  const answers = [
    await ask("/"),
    await ask("/app.js"),
    await ask("/api/secret.txt"),
    await ask("/other", { method: "POST", body: "sent" }),
  ];
  expect(answers.map((it) => it.headers["x-loams-runner"])).toEqual([
    "static",
    "static",
    "supervisor",
    "supervisor",
  ]);
  expect([answers[0].text, answers[3].json.body]).toEqual(["home", "sent"]);
  const calls = async () => [
    (await server.activity("shop", "files"))?.calls,
    (await server.activity("shop", "app"))?.calls,
  ];
  await expect.poll(calls).toEqual([2, 2]);
  expect((await get(`${server.url}/fn-dev/shop/files/api/secret.txt`)).status).toBe(404);
});

test.each([
  ["?a=1", 307, "/fn-dev/shop/app/?a=1"],
  ["/about.html?a=1", 307, "/fn-dev/shop/app/about?a=1"],
  ["/old", 301, "/fn-dev/shop/app/about"],
  ["/%61pi/secret.txt", 307, "/fn-dev/shop/app/api/secret.txt"],
  ["/away", 302, "https://example.com/"],
])(
  "a redirect from %s keeps a path URL's prefix where it stays in the site",
  async (path, status, location) => {
    expect(await ask(path)).toMatchObject({ status, headers: { location } });
  },
);

test("a host URL gets compressed files, and the headers of its rules whole", async () => {
  const headers = { host: "app--shop--dev.localhost", "accept-encoding": "br" };
  expect((await get(`${server.url}/app.js`, { headers })).headers["content-encoding"]).toBe("br");
  const page = await get(`${server.url}/about`, { headers });
  expect(page.headers["set-cookie"]).toEqual(["a=1; Expires=Wed, 21 Oct 2026 07:28:00 GMT", "b=2"]);
  expect(Buffer.from(page.headers["x-price"], "latin1").toString()).toBe("5 €");
});

test("a file answers a request for a WebSocket as any other, and refuses an upload", async () => {
  expect((await ask("/about", { headers: { connection: "upgrade", upgrade: "websocket" } })).text).toBe(
    "about",
  );
  expect((await ask("/about", { method: "POST", body: Buffer.alloc(1_000_000) })).status).toBe(405);
});

test("a Worker learns its client's address from the server alone", async () => {
  const { json } = await ask("/api/", { headers: { ...CLAIMS, "x-forwarded-proto": "https" } });
  expect(json).toMatchObject({ "cf-connecting-ip": "127.0.0.1", "x-forwarded-proto": "http" });
  expect(Object.keys(CLAIMS).filter((name) => name in json)).toEqual(["cf-connecting-ip"]);
  expect((await get(`${server.url}/fn-dev/shop/plain/`, { headers: CLAIMS })).json).toMatchObject(CLAIMS);
});

test.each(["plain", "nothing"])("a deploy is refused whose assets are in %s", async (site) => {
  const { status, text } = await server.api("POST", "/v1/projects/shop/deployments", {
    snapshot: withAssets(site),
  });
  expect([status, text]).toEqual([400, expect.stringContaining("must be a static function of this project")]);
});

describe("after a restart behind a proxy", () => {
  beforeAll(async () => {
    await server.stop();
    server = await serve({ data: server.data, env: { LOAMS_TRUST_PROXY: "true" } });
  });

  test("the first requests are routed as any others", async () => {
    const answers = await times(10, (i) =>
      i % 2 ? ask("/about") : ask("/other", { method: "POST", body: "sent" }),
    );
    expect(answers.map((it, i) => (i % 2 ? it.text : it.json.body))).toEqual(
      Array(5).fill(["sent", "about"]).flat(),
    );
  });

  test("a Worker gets what the proxy says of its client", async () => {
    const headers = { "x-forwarded-for": "192.0.2.1, 198.51.100.2", "x-forwarded-proto": "https" };
    expect((await ask("/api/", { headers })).json).toMatchObject({
      "cf-connecting-ip": "198.51.100.2",
      "x-forwarded-proto": "https",
    });
    expect((await ask("/api/", { headers: { ...headers, ...CLAIMS } })).json).toMatchObject(CLAIMS);
  });
});
