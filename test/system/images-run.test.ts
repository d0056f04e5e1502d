/** Pushed images, pulled by skopeo and run by runc. */
import { randomBytes } from "node:crypto";
import { gunzipSync } from "node:zlib";
import { beforeAll, describe, expect, test } from "vitest";
import { buildProject } from "../../builder/build.ts";
import { loadProject } from "../../builder/project.ts";
import { unpackArtifact } from "../../model/artifact.ts";
import { revisionOf } from "../../model/revision.ts";
import { fetchEnvOf, Images } from "../../runners/knative/images/images.ts";
import { scratch, write } from "../support/cleanup.ts";
import { gate, get, open, upstream } from "../support/http.ts";
import { appArtifact, NEVER } from "../support/images.ts";
import { ADD_WASM, APP, project } from "../support/loams.ts";
import { lacks } from "../support/machine.ts";
import { IMAGE_TOOLS, startRegistry } from "../support/registry.ts";
import { runImage } from "../support/runc.ts";

/** The fixture app, which `vars` can keep from loading, so that one image serves every case. */
const SOURCE = `if (process.env.ON_LOAD === "throw") throw new Error("no database");
if (process.env.ON_LOAD === "spin") for (let i = 0; ; i++) globalThis.i = i;
${APP}
import wasm from "./add.wasm";
routes.sum = () => new Response(String(new WebAssembly.Instance(wasm).exports.add(2, 3)));`;

async function builtFrom(folder) {
  const { snapshot, artifacts } = await buildProject(loadProject(folder));
  const [fn] = snapshot.functions;
  const revision = revisionOf({ org: "acme", project: "shop", environment: "development" }, fn);
  return [revision, unpackArtifact(artifacts.get(fn.version))];
}

describe.skipIf(lacks(...IMAGE_TOOLS))("an image under runc", () => {
  let registry;
  let images;
  let revision;
  let artifact;

  beforeAll(async () => {
    registry = await startRegistry();
    const [node, python3] = await Promise.all([registry.nodeBase(), registry.pythonBase()]);
    const repository = `${registry.host}/loams`;
    images = new Images({ repository, baseImages: { node, python3 }, env: registry.env });
    const folder = project("shop", { app: { source: SOURCE } });
    write(folder, { "src/add.wasm": ADD_WASM });
    [revision, artifact] = await builtFrom(folder);
  });

  async function started(itsArtifact, options) {
    const image = await images.imageOf(revision, itsArtifact, NEVER);
    const container = await runImage(image, { authFile: registry.authFile, ...options });
    return { ...container, url: `http://127.0.0.1:${container.port}` };
  }

  async function listening(container) {
    expect(await container.listening, container.output.stderr).toBe(true);
    return container;
  }

  describe("of a fetch function", () => {
    const headersFor = (invocationId = "some") => ({ "x-loams-call": JSON.stringify({ invocationId }) });
    const pod = (changes) =>
      started(artifact, { env: { ...changes.vars, ...fetchEnvOf({ ...revision, ...changes }) } });
    const linesOf = ({ output }) => output.stdout.split("\n").slice(0, -1).map(JSON.parse);
    let app;
    let held;
    const call = (path, { id, headers, ...rest } = {}, { url } = app) =>
      get(url + path, { headers: { ...headersFor(id), ...headers }, ...rest });

    beforeAll(async () => {
      held = await gate();
      const vars = { GREETING: 'a "b"\n$c', HOME: "sweet" };
      app = await pod({ vars, network: { allow: [held.host] } }).then(listening);
    });

    test("the handler sees the client's URL, its vars alone, and the globals of Workers", async () => {
      const headers = { host: "shop.example", "x-loams-scheme": "https" };
      const { json } = await call("/a?b=%3F", { headers });
      expect(json.url).toBe("https://shop.example/a?b=%3F");
      expect(Object.keys(json.headers).filter((name) => name.startsWith("x-loams"))).toEqual([]);
      expect((await call("/env")).json).toEqual({ GREETING: 'a "b"\n$c', HOME: "sweet" });
      expect((await call("/globals")).text).toBe("true");
    });

    test("an imported .wasm module runs", async () => {
      expect((await call("/sum")).text).toBe("5");
    });

    test("a probe is answered without the handler, and a request that is neither is told so", async () => {
      expect(await get(`${app.url}/throw`, { headers: { "x-loams-call": "{}" } })).toMatchObject({
        status: 204,
      });
      expect(await get(`${app.url}/hello`)).toMatchObject({
        status: 400,
        text: expect.stringContaining("x-loams-call"),
      });
    });

    test("bytes stream both ways", async () => {
      const body = randomBytes(3 << 20);
      expect((await call("/echo", { method: "POST", body })).bytes.equals(body)).toBe(true);
      const { outgoing, head } = open(`${app.url}/echo`, { method: "POST", headers: headersFor() });
      outgoing.write("one");
      const chunks = (await head)[Symbol.asyncIterator]();
      expect(String((await chunks.next()).value)).toBe("one");
      outgoing.end("two");
      expect(String((await chunks.next()).value)).toBe("two");
      await expect(call("/break")).rejects.toThrow(/aborted|ECONNRESET/);
    });

    test("a body is compressed once", async () => {
      expect(String(gunzipSync((await call("/gzip")).bytes))).toBe("squeeze ".repeat(1000));
      expect(String(gunzipSync((await call("/gzipped")).bytes))).toBe("by hand");
    });

    test("console lines are JSON, each with its call", async () => {
      await call("/log/1?level=warn&text=two%0Alines", { id: "talker" });
      await call("/log/1?text=x&repeat=9000", { id: "long" });
      await expect.poll(() => linesOf(app).at(-1)?.message).toBe(`${"x".repeat(8192)}… (cut)`);
      expect(linesOf(app).at(-2)).toEqual({
        time: expect.stringMatching(/^\d{4}-.*Z$/),
        level: "warn",
        invocation_id: "talker",
        message: "two\nlines 0",
      });
    });

    test("a throw is marked as such, and logged by source line", async () => {
      expect(await call("/throw", { id: "thrower" })).toMatchObject({
        headers: { "x-loams-failed": "thrower" },
        text: "",
      });
      const line = 1 + SOURCE.split("\n").findIndex((it) => it.includes("thrown on purpose"));
      const logged = () => linesOf(app).find((it) => it.invocation_id === "thrower")?.message;
      await expect.poll(logged).toMatch(new RegExp(`thrown on purpose\n.*\\(src/app\\.ts:${line}:\\d+\\)`));
      expect(logged()).not.toMatch(/\.mjs|node:/);
    });

    test("fetch refuses what network.allow does not name", async () => {
      const other = await upstream((_request, response) => response.end("reached"));
      expect((await call(`/fetch?url=http://${other}`)).json).toEqual({
        error: `fetch failed: ${other} is not in the function's network.allow`,
      });
    });

    test("SIGTERM lets a call and waitUntil work finish", async () => {
      const leaving = await pod({ network: { allow: [held.host] } }).then(listening);
      const waiting = call(`/proxy?url=http://${held.host}`, {}, leaving);
      await expect.poll(() => held.waiting).toHaveLength(1);
      const ended = leaving.stop();
      await expect.poll(() => call("/hello", {}, leaving).catch((error) => error.code)).toBe("ECONNREFUSED");
      held.open();
      expect((await waiting).text).toBe("through");
      expect((await ended).status).toBe(0);

      const working = await pod({}).then(listening);
      await call("/later/1", { id: "early" }, working);
      expect((await working.stop()).status).toBe(0);
      expect(linesOf(working)).toMatchObject([{ invocation_id: "early", message: "later true" }]);
    });

    test("work that never ends holds a stopping pod for wall_ms at most", async () => {
      const stuck = await pod({ limits: { wall_ms: 200 } }).then(listening);
      await call("/forever", {}, stuck);
      expect((await stuck.stop()).status).toBe(0);
    });

    test.each([
      ["throw", /\nsrc\/app\.ts:1:\d+: Error: no database\n$/],
      ["spin", /\nsrc\/app\.ts:2:\d+: still running after 3000 ms of CPU, the limit for loading\n$/],
    ])("a module that does %s on load ends the container with its line", async (ON_LOAD, lastLine) => {
      const { listening, ended } = await pod({ vars: { ON_LOAD } });
      expect(await listening).toBe(false);
      expect(await ended).toMatchObject({ status: 1, stderr: expect.stringMatching(lastLine) });
    });

    test("the memory limit ends it", async () => {
      const greedy = await started(artifact, { env: fetchEnvOf(revision), memoryMb: 96 }).then(listening);
      await expect(call("/buffers", {}, greedy)).rejects.toThrow();
      expect((await greedy.ended).status).toBe(137);
    });
  });

  test("a Node app that is only exported listens, with its files and its node_modules", async () => {
    const folder = scratch({
      "loams.toml": 'project = "shop"\n[functions.web]\ncontract = "http-port"\nentry = "server.js"\n',
      "package.json": '{ "dependencies": { "shout": "1.0.0" } }',
      "node_modules/shout/package.json": '{ "name": "shout", "version": "1.0.0" }',
      "node_modules/shout/index.js": "module.exports = (text) => text.toUpperCase();",
      "views/page.txt": "hello",
      "server.js": `const page = require("shout")(require("fs").readFileSync("views/page.txt", "utf8"));
        module.exports = require("http").createServer((_, response) => response.end(page + process.env.MARK));`,
    });
    const [, app] = await builtFrom(folder);
    const { url } = await started(app, { env: { MARK: "!" }, reach: [] }).then(listening);
    expect((await get(url)).text).toBe("HELLO!");
  });

  test("a command runs on its program's base, on port 8080, unprivileged and with only /tmp to write", async () => {
    const source = `
import http.server, json, os, socketserver, sys, urllib.request
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({
            "ids": [os.getuid(), os.getgid()], "cwd": os.getcwd(), "args": sys.argv[1:], "env": dict(os.environ),
            "writable": [it for it in ["/", "/app", ".", "/tmp"] if os.access(it, os.W_OK)],
            "upstream": urllib.request.urlopen(os.environ["UPSTREAM"]).read().decode(),
        }).encode())
socketserver.TCPServer(("", int(sys.argv[1])), Handler).serve_forever()`;
    const start = { cwd: "api", command: ["python3", "app.py", "$PORT", "two words"] };
    const python = await appArtifact({ start }, { "api/app.py": source });
    const host = await upstream((_request, response) => response.end("reached"));
    const options = { env: { UPSTREAM: `http://${host}` }, reach: [host.split(":")[1]] };
    const both = await Promise.all([1, 2].map(() => started(python, options).then(listening)));
    for (const { url } of both) {
      expect((await get(url)).json).toMatchObject({
        ids: [65_532, 65_532],
        cwd: "/app/api",
        args: ["8080", "two words"],
        env: { PORT: "8080", HOME: "/tmp", LANG: "C.UTF-8", PATH: "/usr/local/bin:/usr/bin" },
        writable: ["/tmp"],
        upstream: "reached",
      });
    }
  });
});
