/** A Worker and its assets behind a real server. */
import { beforeAll, describe, expect, test } from "vitest";
import { buildProject } from "../../builder/build.ts";
import { loadProject } from "../../builder/project.ts";
import { get, times } from "../support/http.ts";
import { serve } from "../support/loams.ts";
import { worker } from "../support/workers.ts";

const SOURCE = `export default {
  async fetch(request, env) {
    const { pathname, searchParams } = new URL(request.url);
    const binding = env[searchParams.get("binding")];
    if (pathname === "/api/secret.txt" && searchParams.has("key")) return env.ASSETS.fetch(request);
    if (binding) return binding.fetch(new URL(searchParams.get("path"), request.url), { headers: request.headers });
    return Response.json({ ...Object.fromEntries(request.headers), body: await request.text() });
  },
};`;
const CONFIG = {
  assets: { directory: "public", binding: "ASSETS", run_worker_first: ["/api/*"] },
  services: [{ binding: "SELF", service: "app" }],
};
const MANIFEST = `project = "shop"
functions.app = { wrangler = "wrangler.json" }
functions.plain = { entry = "src/index.js" }`;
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
let folder;
const ask = (path, options) => get(`${server.url}/fn-dev/shop/app${path}`, options);

beforeAll(async () => {
  const files = Object.entries(FILES).map(([path, content]) => [`public/${path}`, content]);
  folder = worker("app", SOURCE, CONFIG, { ...Object.fromEntries(files), "loams.toml": MANIFEST });
  server = await serve();
  await server.deploy(folder);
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
    (await server.activity("shop", "app-assets"))?.calls,
    (await server.activity("shop", "app"))?.calls,
  ];
  await expect.poll(calls).toEqual([2, 2]);
  expect((await get(`${server.url}/fn-dev/shop/app-assets/api/secret.txt`)).status).toBe(404);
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

test("the assets' binding reaches what the Worker guards, and a service binding is routed as a client is", async () => {
  const via = (binding, path) => ask(`/api/?${new URLSearchParams({ binding, path })}`);
  expect((await ask("/api/secret.txt?key")).text).toBe("guarded");
  expect((await via("ASSETS", "/about.html")).text).toBe("about");
  expect((await via("SELF", "/about")).text).toBe("about");
  expect((await via("SELF", "/api/secret.txt")).json.body).toBe("");
});

test("a Worker learns its client's address from the server alone", async () => {
  const { json } = await ask("/api/", { headers: { ...CLAIMS, "x-forwarded-proto": "https" } });
  expect(json).toMatchObject({ "cf-connecting-ip": "127.0.0.1", "x-forwarded-proto": "http" });
  expect(Object.keys(CLAIMS).filter((name) => name in json)).toEqual(["cf-connecting-ip"]);
  expect((await get(`${server.url}/fn-dev/shop/plain/`, { headers: CLAIMS })).json).toMatchObject(CLAIMS);
});

test.each(["plain", "nothing"])("a deploy is refused whose assets are in %s", async (site) => {
  const { snapshot } = await buildProject(loadProject(folder));
  snapshot.functions[0].environments.production.worker.assets.site = site;
  const { status, text } = await server.api("POST", "/v1/projects/shop/deployments", { snapshot });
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
