import { mkdirSync, readFileSync, statSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, test, vi } from "vitest";
import { scratch, write } from "../support/cleanup.ts";
import { get } from "../support/http.ts";
import { answering, dev, FREE_PORTS, project, run, serve, start, tail } from "../support/loams.ts";
import { lacks, ROOT } from "../support/machine.ts";

/** A path with what the server needs, but for bubblewrap. */
function withoutBubblewrap() {
  const folder = scratch();
  for (const name of ["cat", "rm", "rmdir", "sleep", "ldd", "bash", "find"])
    symlinkSync(`/usr/bin/${name}`, join(folder, name));
  return { PATH: folder };
}

describe("dev", () => {
  test("serves a new project at the URL that it prints, and shows wall and CPU time", async () => {
    const folder = join(scratch(), "My Agent");
    expect(JSON.parse((await run(["init", folder, "--json"])).stdout).project).toBe("my-agent");
    expect((await run(["init", folder])).stderr).toContain("already has loams.toml");
    const running = await dev(folder);
    expect((await get(running.url)).text).toContain("stand-in model");
    await running.says(/agent {2}GET \/ {2}200 {2}\d,\d{3} ms wall, \d+\.\d ms CPU/);
    expect(JSON.parse((await run(["top", "--json"], { cwd: folder })).stdout)).toMatchObject([{ calls: 1 }]);
    expect((await running.stop("SIGINT")).status).toBe(0);
  });

  test("rebuilds on save, and keeps the last good build", async () => {
    const folder = project("shop", { app: { ...answering("one"), runner: "lambda" } });
    const running = await dev(folder);
    write(folder, { "src/app.ts": 'export { default } from "./lib/new.ts";' });
    await running.says(/Could not resolve.*Still serving the last good build/s);
    expect((await get(running.url)).text).toBe("one");
    write(folder, { "src/lib/new.ts": answering("two").source });
    await running.says("Rebuilt");
    expect((await get(running.url)).text).toBe("two");
  });

  test("a request during the first build waits for it, and never meets the code of the last run", async () => {
    const folder = project("shop", { app: answering("old") });
    const earlier = await dev(folder);
    await earlier.stop();
    write(folder, { "src/app.ts": answering("new").source });
    start(["dev", folder, ...FREE_PORTS, "--port", new URL(earlier.url).port]);
    expect((await vi.waitFor(() => get(earlier.url), { timeout: 30_000, interval: 5 })).text).toBe("new");
  });

  test("without bubblewrap runs with a notice, where serve refuses", async () => {
    const env = withoutBubblewrap();
    const running = await dev(project("shop", { app: answering("bare") }), { env });
    expect((await get(running.url)).text).toBe("bare");
    expect(running.output.stderr).toMatch(/^Functions run without a sandbox.*apt install bubblewrap.*\n$/);
    const refused = await run(["serve", "--data", scratch(), ...FREE_PORTS], { env });
    expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining("--allow-unsandboxed") });
    expect(await run(["doctor"], { env })).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/MISSING +bubblewrap/),
    });
  });
});

test("a second server is refused the same data folder or port, and harms nothing", async () => {
  const server = await serve({ cold: true });
  const { app } = await server.deploy(project("shop"));
  const flags = [...FREE_PORTS, "--allow-unsandboxed"];
  expect((await run(["serve", "--data", server.data, ...flags])).stderr).toContain("Another Loams server");
  const taken = await run(["serve", "--data", scratch(), ...flags, "--admin-port", new URL(server.url).port]);
  expect(taken).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("choose another with --admin-port"),
  });
  expect((await get(`${app}/hello`)).text).toBe("hello");
  expect(JSON.parse(readFileSync(join(server.data, "server.json"))).pid).toBe(server.pid);
});

test("login stores a token for its own server alone, and a project's folder implies the project", async () => {
  const server = await serve({ cold: true });
  const cwd = join(project("shop"), "src");
  const env = { XDG_CONFIG_HOME: scratch() };
  expect((await run(["login", server.adminUrl], { env, input: "loams_wrong\n" })).status).toBe(1);
  expect((await run(["login", server.url], { env, input: server.operator })).stderr).toContain(
    "Use the admin URL",
  );
  expect((await run(["login", server.adminUrl], { env, input: `${server.operator}\r\n` })).status).toBe(0);
  expect(statSync(join(env.XDG_CONFIG_HOME, "loams/credentials.json")).mode & 0o777).toBe(0o600);

  expect((await run(["deploy", ".."], { env, cwd })).stderr).toMatch(/Building app\nUploading app/);
  expect((await run(["release"], { env, cwd })).stdout).toContain("/fn/shop/app/");
  expect((await run(["projects"], { env: { ...env, LOAMS_URL: server.url } })).stderr).toContain(
    "No token for",
  );
  await run(["logout"], { env });
  expect((await run(["projects"], { env })).stderr).toContain("loams login");
});

test("a folder's dev server that has taken the URL of a login gets its own token, while it lives", async () => {
  const cwd = project("shop");
  const server = await serve({ data: join(cwd, ".loams") });
  const stored = JSON.stringify({ url: server.adminUrl, token: "loams_other" });
  const env = { XDG_CONFIG_HOME: scratch({ "loams/credentials.json": stored }) };
  expect((await run(["projects"], { env, cwd })).status).toBe(0);

  await server.stop("SIGKILL");
  await serve({ args: ["--admin-port", new URL(server.adminUrl).port] }).then(({ credentials }) =>
    run(["login", server.adminUrl], { env, input: credentials.LOAMS_TOKEN }),
  );
  expect((await run(["projects"], { env, cwd })).status).toBe(0);
});

test("logs -f shows each line once", async () => {
  const server = await serve({ cold: true });
  const { app } = await server.deploy(project("shop"));
  await get(`${app}/log/1?text=before`);
  const follower = start(["logs", "-f", "--project", "shop", "--json"], { env: server.credentials });
  await follower.says("before");
  await get(`${app}/log/2?text=after`);
  await follower.says("after 1");
  expect(
    follower.output.stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).message),
  ).toEqual(["before 0", "after 0", "after 1"]);
});

test("a backup restores everything into a new installation, and a cut one restores nothing", async () => {
  const server = await serve({ cold: true });
  await server.cli("org", "create", "acme", "--rate", "77");
  const { token } = await server.cli("token", "create", "--org", "acme", "--role", "developer");
  const acme = server.as(token);
  for (const app of [answering("first"), {}]) {
    await acme.deploy(project("shop", { app }));
    await acme.cli("release", "--project", "shop");
  }
  await get(`${server.url}/fn/shop/app/log/1`);
  await expect.poll(() => acme.logs("shop")).toHaveLength(1);
  const [file, cut] = ["whole", "cut"].map((name) => join(scratch(), name));
  await server.cli("backup", "--out", file);
  truncateSync(cut, (await server.cli("backup", "--out", cut)).bytes - 40);

  const data = scratch();
  expect((await run(["restore", cut, "--data", data])).stderr).toContain("is not a whole Loams backup");
  expect((await run(["restore", file, "--data", data])).status).toBe(0);
  expect((await run(["restore", file, "--data", data])).stderr).toContain("already holds an installation");

  const copy = await serve({ data, cold: true });
  expect(await copy.cli("org", "list")).toEqual(await server.cli("org", "list"));
  expect(await copy.as(token).logs("shop")).toEqual(await acme.logs("shop"));
  await copy.as(token).cli("rollback", "--project", "shop");
  expect((await get(`${copy.url}/fn/shop/app`)).text).toBe("first");
});

test("the configuration can name an outside runner", async () => {
  const module = `
    import { RunnerError } from "${pathToFileURL(join(ROOT, "dist/runners/runner.js"))}?copy";
    export default ({ options }) => ({
      kind: "echo",
      capabilities: { contracts: ["fetch"] },
      async deploy() {}, async undeploy() {}, async close() {},
      health: async () => ({ healthy: true, detail: "", residents: [] }),
      invoke(_context, { target }, sink) {
        const started = target === "/";
        if (!started) sink.fail(new RunnerError("Throttled", "busy", { started }));
        else sink.head(200, "OK", []), sink.data(Buffer.from(options.says)), sink.end([]);
        const usage = { cpuUsec: 7, cpuEstimated: true, compileUsec: 0, overheadUsec: 0, region: "moon" };
        return { resume() {}, cancel() {}, settled: Promise.resolve(started ? { started, usage } : { started }) };
      },
    });`;
  const folder = scratch({
    "echo.mjs": module,
    "server.toml": '[runners.edge]\nmodule = "echo.mjs"\noptions = { says = "hi" }',
  });
  const server = await serve({ args: ["--config", join(folder, "server.toml")], cold: true });
  const meter = await tail(server.socket);
  const { app } = await server.deploy(project("shop", { app: { runner: "edge" } }));
  const { text, headers, id } = await get(app);
  expect([text, headers["x-loams-runner"], (await get(`${app}/busy`)).status]).toEqual(["hi", "edge", 429]);
  expect(await meter.recordOf(id)).toMatchObject({ runner: "edge", region: "moon", cpu_usec: 7 });
});

test("the manual's runner serves a function, logs its failure and meters it", async () => {
  const page = readFileSync(join(ROOT, "docs/runners.md"), "utf8");
  const blockOf = (language) => page.split(`\`\`\`${language}\n`)[1].split("```")[0];
  const folder = scratch({ "edge-runner.mjs": blockOf("js"), "server.toml": blockOf("toml") });
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(ROOT, join(folder, "node_modules/loams-functions"));
  const server = await serve({ args: ["--config", join(folder, "server.toml")], cold: true });
  const meter = await tail(server.socket);
  const source = "export default { fetch: async (it, env) => new Response(env.WORD + (await it.json())) };";
  const { app } = await server.deploy(
    project("shop", { app: { source, runner: "edge", vars: { WORD: "no" } } }),
  );

  const { text, id } = await get(app, { method: "POST", body: "7" });
  expect(text).toBe("no7");
  expect(await meter.recordOf(id)).toMatchObject({ runner: "edge", region: "eu" });
  expect((await get(app)).status).toBe(502);
  await expect.poll(() => server.logs("shop")).toMatchObject([{ message: expect.stringContaining("JSON") }]);
});

test("an outside runner can't take a built-in one's name", async () => {
  const file = join(scratch({ "server.toml": '[runners.lambda]\nmodule = "mine.mjs"' }), "server.toml");
  const { status, stderr } = await run(["serve", "--data", scratch(), "--config", file, ...FREE_PORTS]);
  expect([status, stderr]).toEqual([1, expect.stringMatching(/runners\.lambda: is a built-in runner/)]);
});

test.skipIf(lacks("bubblewrap"))(
  "serve offers the process runner only with --allow-unsandboxed",
  async () => {
    const { stderr } = await (await serve({ cold: true })).attempt(
      "deploy",
      project("shop", { app: { runner: "process" } }),
    );
    expect(stderr).toMatch(/functions\.app\.runner: .* only with --allow-unsandboxed/);
  },
);

test("a deploy finishes though nobody reads its output", async () => {
  const server = await serve({ cold: true });
  const { child, ended } = start(["deploy", project("shop")], { env: server.credentials });
  for (const stream of [child.stdout, child.stderr]) stream.destroy();
  expect((await ended).status).toBe(0);
  expect(await server.cli("deployments", "--project", "shop")).toMatchObject([{ status: "ready" }]);
});
