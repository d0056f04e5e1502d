import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { stringify } from "smol-toml";
import { beforeAll, describe, expect, test } from "vitest";
import { buildProject } from "../../builder/build.ts";
import { buildConfined } from "../../builder/confined/outside.ts";
import { loadProject } from "../../builder/project.ts";
import { LIMITS, MIB } from "../../model/limits.ts";
import { Sandboxes } from "../../sandbox/sandboxes.ts";
import { BUILD_LEASE_MS } from "../../store/builds.ts";
import { atEnd, scratch } from "../support/cleanup.ts";
import { serveWithClock } from "../support/durable.ts";
import { get } from "../support/http.ts";
import { ADD_WASM, answering, serve } from "../support/loams.ts";
import { lacks } from "../support/machine.ts";
import { setSecret } from "../support/secrets.ts";

const manifest = (functions, project = "shop") => ({ "loams.toml": stringify({ project, functions }) });

const PLAIN = { ...manifest({ app: { entry: "app.ts" } }), "app.ts": answering("plain").source };
const DOUBLE = { contract: "typed", entry: "double.ts" };
const WITH_ZOD = {
  ...manifest({ double: DOUBLE }),
  "double.ts": `import { typed } from "loams-functions/sdk";
    import * as z from "zod";
    export default typed({ input: z.object({ n: z.number() }) }, async (_ctx, { n }) => 2 * n);`,
};

/** It uses each package that the builder loads or lends. */
const EVERYTHING = {
  ...WITH_ZOD,
  ...manifest({
    double: DOUBLE,
    echo: { contract: "typed", entry: "src/écho.ts", input: "word.json" },
    app: { entry: "src/app.ts", durable: "src/flows.ts" },
    site: { contract: "static", dir: "public" },
  }),
  "src/écho.ts": "export default async (_ctx, input) => input;",
  "word.json": '{ "type": "object", "properties": { "word": { "type": "string", "pattern": "^[a-z]+$" } } }',
  "src/app.ts": `import { Hono } from "hono";
    import three from "vendored";
    import wasm from "./add.wasm";
    export default new Hono().get("/", (c) => c.json(new WebAssembly.Instance(wasm).exports.add(2, three)));`,
  "src/add.wasm": ADD_WASM,
  "src/flows.ts": "export function* flow() {}",
  "node_modules/vendored/index.js": "module.exports = 3;",
  "public/index.html": "<h1>Shop</h1>",
};

const sourcesOf = (files) => ({
  files: Object.entries(files).map(([path, content]) =>
    Buffer.isBuffer(content)
      ? { path, content: content.toString("base64"), encoding: "base64" }
      : { path, content },
  ),
});

async function send(client, files) {
  const { status, json } = await client.api("POST", "/v1/projects/shop/builds", sourcesOf(files));
  expect([status, json]).toMatchObject([202, { state: "queued" }]);
  return `/v1/projects/shop/builds/${json.id}`;
}

async function ended(client, path) {
  const read = async () => (await client.api("GET", path)).json;
  await expect.poll(read, { timeout: 50_000, interval: 100 }).toMatchObject({ ended_at: expect.any(String) });
  return read();
}

describe.skipIf(lacks("bubblewrap"))("the server", () => {
  let server;
  let acme;
  let rival;
  const build = async (files) => ended(acme, await send(acme, files));

  beforeAll(async () => {
    server = await serve();
    const developerOf = async (org) => {
      await server.api("POST", "/v1/orgs", { name: org });
      return server.as((await server.api("POST", `/v1/tokens?org=${org}`, { role: "developer" })).json.token);
    };
    [acme, rival] = [await developerOf("acme"), await developerOf("rival")];
  });

  test("builds what the CLI would, for its org alone to save and deploy", async () => {
    const path = await send(acme, EVERYTHING);
    const local = await buildProject(loadProject(scratch(EVERYTHING)));
    const { state, log, snapshot } = await ended(acme, path);
    expect({ state, log, snapshot }).toEqual({ state: "succeeded", log: "", snapshot: local.snapshot });

    expect((await acme.api("POST", "/v1/projects/shop/versions", { snapshot })).json).toHaveLength(2);
    const tested = await acme.api("POST", "/v1/projects/shop/functions/double/tests", { input: { n: 21 } });
    expect(tested.json.output).toBe(42);
    const { functions } = (await acme.api("POST", "/v1/projects/shop/deployments", { snapshot })).json;
    expect((await get(functions.find(({ name }) => name === "app").urls[0])).json).toBe(5);

    const digests = [...local.artifacts.keys()];
    expect((await rival.api("POST", "/v1/artifacts/missing", { digests })).json).toEqual({ digests });
    expect((await rival.api("POST", "/v1/projects/shop/builds", sourcesOf(PLAIN))).status).toBe(409);
    await rival.api("POST", "/v1/projects/own/failed-builds", { build_log: "" });
    for (const other of [path, path.replace("shop", "own")])
      expect((await rival.api("GET", other)).status).toBe(404);
  });

  test("lets a build read none of the host's files and run no command, and hides secrets in its log", async () => {
    const host = scratch({ "private.txt": "of the host", "base.json": "{ of the host" });
    const [file, token] = [join(host, "private.txt"), join(server.data, "admin-token")];
    const imports = {
      absolute: file,
      above: `../../../..${file}`,
      mapped: "mapped",
      token,
      lacking: "kysely",
    };
    const names = Object.keys(imports);
    await send(acme, PLAIN);
    await setSecret(acme, "shop", "KEY", "left-in-the-source");
    const { state, log, snapshot } = await build({
      ...manifest({
        ...Object.fromEntries(names.map((name) => [name, { entry: `${name}.ts` }])),
        worker: { wrangler: "wrangler.json" },
      }),
      ...Object.fromEntries(
        names.map((name) => [
          `${name}.ts`,
          `export { default } from "${imports[name]}" with { type: "text" }; // left-in-the-source`,
        ]),
      ),
      "tsconfig.json": JSON.stringify({
        extends: join(host, "base.json"),
        compilerOptions: { paths: { mapped: [file] } },
      }),
      "wrangler.json": JSON.stringify({
        name: "w",
        main: "made.js",
        build: { command: `touch made.js ${host}/ran` },
      }),
    });
    expect([state, snapshot, existsSync(join(host, "ran"))]).toEqual(["failed", null, false]);
    for (const name of names) expect(log).toContain(`${name}.ts:1:25: error: Could not resolve`);
    expect(log).toContain(
      '"kysely"; the server installs no packages, and bundles only loams-functions/sdk, hono, zod',
    );
    expect(log).toContain("the server does not run build.command");
    expect(log).toContain("// [redacted]");
    expect(log).not.toMatch(/left-in|of the host|npm install/);
  });

  test("says in the log what is wrong with a manifest, or with the org's storage", async () => {
    const other = await build({ ...PLAIN, ...manifest({ app: { entry: "app.ts" } }, "other") });
    expect(other).toMatchObject({ state: "failed", log: expect.stringContaining('was sent to "shop"') });
    expect((await build({ "loams.toml": "project =" })).log).toMatch(/^loams\.toml:/);
    await server.api("PATCH", "/v1/orgs/acme", { policy: { storage_mb: 1 } });
    const full = await build({ ...PLAIN, "app.ts": answering("x".repeat(MIB)).source });
    expect(full).toMatchObject({ state: "failed", log: expect.stringContaining("would pass its 1 MB") });
  });

  test("refuses sources that are out of shape", async () => {
    const { files } = sourcesOf(PLAIN);
    const at = (path, more) => [...files, { path, content: "", ...more }];
    const odd = ["../a", "/a", "a/../b", "./a", "a//b", "a/", "", "a\\b", "a\0", "a\n", "\ud800"];
    for (const [given, message] of [
      ...odd.map((path) => [at(path), "files[2].path: must be a path from the project's folder"]),
      [at("é".repeat(128)), "at most 255 bytes"],
      [at("app.ts"), "comes twice"],
      [at("app.ts/a"), "lies beneath another file"],
      [at("a", { link: "app.ts" }), "unknown key"],
      [at("a", { content: "?", encoding: "base64" }), "must be base64"],
      [at("a", { content: "x".repeat(LIMITS.sourceBytes) }), "at most 4 MiB"],
      [Array(LIMITS.sourceFiles + 1).fill(0), "files: must have at most 1000 entries"],
      [files.slice(1), "must include loams.toml"],
    ]) {
      const { status, json } = await acme.api("POST", "/v1/projects/shop/builds", { files: given });
      expect([status, json.error?.message]).toEqual([400, expect.stringContaining(message)]);
    }
  });

  test("takes up the builds that it had accepted when it was killed", async () => {
    const first = await serve();
    const paths = [await send(first, PLAIN), await send(first, PLAIN)];
    await first.stop("SIGKILL");
    const second = await serveWithClock({ data: first.data });
    await second.skip(BUILD_LEASE_MS);
    for (const path of paths) expect((await ended(second, path)).state).toBe("succeeded");
  });
});

async function sandboxesWith(useCgroups) {
  const sandboxes = await Sandboxes.open({ owner: scratch(), useCgroups });
  atEnd(sandboxes.close);
  const build = (isolation, files, limits) =>
    buildConfined({
      sandboxes,
      isolation,
      org: "default",
      project: "shop",
      signal: new AbortController().signal,
      sources: JSON.stringify(sourcesOf(files)),
      limits: { ...LIMITS, ...limits },
    });
  return { sandboxes, build };
}

test.skipIf(lacks("bubblewrap")).each([true, false])(
  "a build is stopped at each limit (cgroups: %s)",
  async (useCgroups) => {
    const { build } = await sandboxesWith(useCgroups);
    const spinning = { ...WITH_ZOD, "double.ts": `${WITH_ZOD["double.ts"]} for (;;);` };
    for (const [files, limits, words] of [
      [spinning, { buildCpuMs: 100 }, "0.1 s of CPU"],
      [spinning, { buildWallMs: 100 }, "0.1 s;"],
      [spinning, { buildMemoryBytes: 16 * MIB }, "16 MiB of memory"],
      [PLAIN, { buildOutputBytes: MIB / 1024 }, "MiB of artifacts"],
    ])
      expect((await build("bubblewrap", files, limits)).log).toMatch(
        new RegExp(`passed its limit of .*${words}`),
      );
  },
);

for (const isolation of ["runsc", "none"]) {
  test.skipIf(isolation === "runsc" && lacks("runsc"))(
    `a build reads zod schemas with the isolation ${isolation}`,
    async () => {
      const { build } = await sandboxesWith(true);
      const { snapshot, log } = await build(isolation, WITH_ZOD);
      expect(snapshot?.functions[0].typed.input.required, log).toEqual(["n"]);
    },
  );
}

for (const isolation of ["bubblewrap", "runsc"]) {
  test.skipIf(lacks(isolation))(
    `under ${isolation} a build has no network, no shell and no folder of the host to write in`,
    async () => {
      const { sandboxes } = await sandboxesWith(true);
      const listener = createServer().listen(0, "127.0.0.1");
      atEnd(() => listener.close());
      await once(listener, "listening");
      const script = `
      const writable = [".", "listener", "/", "/tmp"].filter((it) => { try { return !fs.writeFileSync(it + "/a", ""); } catch {} });
      const seen = ["/bin/sh", "/etc", "/usr/share"].filter(fs.existsSync);
      const say = (connects) => process.stdout.write(JSON.stringify({ writable, seen, connects, path: process.env.PATH }), process.exit);
      net.connect(${listener.address().port}, "127.0.0.1", () => say(true)).on("error", () => say(false));`;
      const sandbox = await sandboxes.start({
        isolation,
        org: "default",
        program: process.execPath,
        args: ["-e", script],
        env: {},
        build: { programs: [] },
        memoryBytes: 512 * MIB,
        prepare: async () => {},
      });
      const [said, complaint] = await Promise.all([
        text(sandbox.stdout),
        text(sandbox.stderr),
        sandbox.exited,
      ]);
      await sandbox.release();
      expect(said, complaint).toBe(JSON.stringify({ writable: ["/tmp"], seen: [], connects: false }));
    },
  );
}
