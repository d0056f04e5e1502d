import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { atEnd } from "../support/cleanup.ts";
import { get, open, times } from "../support/http.ts";
import { answering, project, serve, tail } from "../support/loams.ts";
import { descendantsOf, isAlive, lacks, scopesOf } from "../support/machine.ts";

const TIGHT = { limits: { cpu_ms: 300, memory_mb: 128 } };

describe.each([
  ["with cgroups", "true"],
  ["without cgroups", "false"],
])("%s", (_how, cgroups) => {
  test("a spinning or ballooning function is stopped while another org's calls go on", async () => {
    const server = await serve({ env: { LOAMS_CGROUPS: cgroups } });
    await server.cli("org", "create", "wild");
    const wild = await server.deploy(
      project("wild", { cpu: TIGHT, memory: { limits: { memory_mb: 128 } } }),
      "--org",
      "wild",
    );
    const calm = await server.deploy(project("calm"));

    const codes = Promise.all([get(`${wild.cpu}/spin`), get(`${wild.memory}/buffers`)]);
    let isOver = false;
    void codes.then(() => {
      isOver = true;
    });
    const answers = new Set();
    while (!isOver) answers.add((await get(`${calm.app}/hello`)).text);
    expect((await codes).map((it) => it.json.error.code)).toEqual(["CPU_LIMIT", "MEMORY_LIMIT"]);
    expect([...answers]).toEqual(["hello"]);
    expect((await server.activity("calm", "app")).cold_starts).toBe(1);
  });
});

test("a spin is stopped even among many waiting calls, whose budgets would cover it for long", async () => {
  const server = await serve();
  const meter = await tail(server.socket);
  const { app } = await server.deploy(project("shop", { app: TIGHT }));
  const waiters = times(200, () => get(`${app}/wait/600000`));
  await expect.poll(async () => (await server.activity("shop", "app")).in_flight).toBe(200);
  const spin = await get(`${app}/spin`);
  expect(new Set([spin, ...(await waiters)].map((it) => it.json.error.code))).toEqual(new Set(["CPU_LIMIT"]));
  await expect.poll(meter.records).toHaveLength(201);
  expect(meter.records().reduce((sum, it) => sum + it.cpu_usec, 0)).toBeLessThan(10 * 300_000);
});

test("code that spins after its call is over is stopped, and its CPU is overhead", async () => {
  const server = await serve({ args: ["--allow-unsandboxed"] });
  const meter = await tail(server.socket);
  const { app } = await server.deploy(project("shop", { app: { ...TIGHT, runner: "process" } }));
  await get(`${app}/background`);
  await expect.poll(async () => (await server.activity("shop", "app")).instances).toBe(0);
  expect((await meter.recordOf((await get(`${app}/hello`)).id)).overhead_usec).toBeGreaterThan(250_000);
});

test("a call past its wall limit gets TIMEOUT", async () => {
  const server = await serve();
  const { app } = await server.deploy(project("shop", { app: { limits: { wall_ms: 200 } } }));
  expect(await get(`${app}/wait/60000`)).toMatchObject({
    status: 504,
    json: { error: { code: "TIMEOUT", retryable: false } },
  });
});

test("a crash loop is slowed down, and a new deploy ends the pause", async () => {
  const server = await serve();
  const folder = project("shop", { app: { limits: { cpu_ms: 50 } } });
  const { app } = await server.deploy(folder);
  const codes = [];
  let last;
  do {
    last = await get(`${app}/spin`);
    codes.push(last.json.error.code);
  } while (!last.headers["retry-after"] && codes.length < 20);
  expect(codes).toEqual([...Array(7).fill("CPU_LIMIT"), "UNAVAILABLE"]);
  expect(last.json.error.retryable).toBe(true);
  await server.deploy(folder);
  expect((await get(`${app}/hello`)).text).toBe("hello");
});

test("an idle instance is evicted, and the next call starts another", async () => {
  const server = await serve({ env: { LOAMS_IDLE_SECONDS: "1" } });
  const { app } = await server.deploy(project("shop"));
  expect((await get(`${app}/ticks/25`)).text).toHaveLength(25);
  await expect.poll(async () => (await server.activity("shop", "app")).instances).toBe(0);
  const before = (await server.activity("shop", "app")).cold_starts;
  expect(new Set((await times(20, () => get(`${app}/hello`))).map((it) => it.text))).toEqual(
    new Set(["hello"]),
  );
  expect((await server.activity("shop", "app")).cold_starts).toBe(before + 1);
});

test("under memory pressure the longest idle go, and every function still answers", async () => {
  const server = await serve({ env: { LOAMS_MEMORY_MB: "80" } });
  const names = Array.from({ length: 16 }, (_, i) => `f${i}`);
  const urls = await server.deploy(
    project("shop", Object.fromEntries(names.map((name) => [name, answering(name)]))),
  );
  for (const name of names) expect((await get(urls[name])).text).toBe(name);
  await expect.poll(async () => (await server.activity("shop", "f0")).instances).toBe(0);
  expect((await server.activity("shop", "f15")).instances).toBe(1);
});

for (const sandbox of ["bubblewrap", "runsc"]) {
  test.skipIf(lacks(sandbox, "cgroup CPU"))(
    `kill -9 of the server leaves no process or cgroup (${sandbox})`,
    async () => {
      const server = await serve({ args: ["--allow-unsandboxed", "--sandbox", sandbox] });
      const urls = await server.deploy(project("shop", { idle: {}, busy: {}, plain: { runner: "process" } }));
      for (const url of [urls.busy, urls.plain]) get(`${url}/spin`).catch(() => {});
      await expect.poll(async () => (await server.activity("shop", "plain")).in_flight).toBe(1);
      const pids = descendantsOf(server.pid);
      const scopes = scopesOf(pids);
      expect(scopes).toContainEqual(
        expect.stringMatching(/\/loams\.slice\/tenant-default\.slice\/fn-\w+\.scope$/),
      );

      await server.stop("SIGKILL");
      await expect.poll(() => pids.filter(isAlive)).toEqual([]);
      expect(scopes.filter(existsSync)).toEqual([]);
    },
  );
}

test("logs have their level and call, and are bounded in length and rate", async () => {
  const server = await serve();
  const { app } = await server.deploy(project("shop"));
  const { id } = await get(`${app}/log/1?level=warn&text=a%0A%1B[2Jb`);
  await get(`${app}/log/1?repeat=100000`);
  expect((await get(`${app}/log/50000`)).text).toBe("logged");
  await expect
    .poll(async () => (await server.logs("shop")).some((it) => /lines were dropped/.test(it.message)))
    .toBe(true);

  const lines = await server.logs("shop");
  expect(lines[0]).toMatchObject({
    invocation_id: id,
    level: "warn",
    message: "a\n\x1b[2Jb 0",
    function: "app",
  });
  expect(lines[1].message).toBe(`${"line".repeat(2048)}… (cut)`);
  expect(lines.length).toBeLessThan(5000);
  const { stdout } = await server.attempt("logs", "--project", "shop", "--invocation", id);
  expect(stdout).toMatch(/^\S+ {2}development {2}app {2}warn: a\n {4}\\u001b\[2Jb 0\n$/);
});

test("on a full node, an org that holds more than its share makes way for another", async () => {
  const server = await serve({ env: { LOAMS_MEMORY_MB: "150" } });
  const calm = await server.deploy(project("calm"));
  await server.cli("org", "create", "greedy");
  const source = `export default { fetch() {
    globalThis.held = new Uint8Array(200 << 20).fill(1);
    return new Promise((resolve) => setTimeout(resolve, 60_000));
  } };`;
  const greedy = get((await server.deploy(project("greedy", { app: { source } }), "--org", "greedy")).app);
  await expect.poll(async () => (await server.activity("calm", "app")).instances).toBe(0);
  expect((await get(`${calm.app}/hello`)).text).toBe("hello");
  expect((await greedy).json.error.message).toContain("more than its share");
});

test("hang-ups on busy calls, beside open streams, do not use up a function's instances", async () => {
  const server = await serve();
  const source = `export default { fetch({ url }) {
    if (url.endsWith("/stream")) return new Response(new ReadableStream({ pull: () => scheduler.wait(60_000) }));
    if (url.endsWith("/busy")) {
      console.log("busy");
      for (const until = performance.now() + 900; performance.now() < until; );
    }
    return new Response("done");
  } };`;
  const { app } = await server.deploy(project("shop", { app: { source } }));
  const count = async (text) =>
    (await server.logs("shop")).filter((it) => it.message.startsWith(text)).length;
  for (let i = 1; i <= 6; i++) {
    const stream = open(`${app}/stream`);
    atEnd(() => stream.outgoing.destroy());
    stream.outgoing.end();
    expect((await stream.head).statusCode).toBe(200);
    const busy = open(`${app}/busy`).outgoing.end();
    await expect.poll(() => count("busy")).toBe(i);
    busy.destroy();
    await expect.poll(async () => (await server.activity("shop", "app")).in_flight).toBe(i);
    expect((await get(app)).text).toBe("done");
  }
  expect(await count("A call that was cancelled")).toBeGreaterThan(0);
});

test("workerd's other ways to wait, log and fail are seen like the rest", async () => {
  const server = await serve();
  const meter = await tail(server.socket);
  const source = `import { env, waitUntil } from "cloudflare:workers";
    export default { fetch({ url }) {
      if (url.endsWith("/never")) return new Promise(() => {});
      if (url.endsWith("/error")) return Response.error();
      waitUntil(scheduler.wait(300).then(() => console.table([env.A])));
      return new Response("accepted");
    } };`;
  const { app } = await server.deploy(project("shop", { app: { source, vars: { A: "row" } } }));
  const record = await meter.recordOf((await get(app)).id);
  expect(record.end_unix_ms - record.start_unix_ms).toBeGreaterThanOrEqual(290);
  for (const path of ["/never", "/error"])
    expect((await get(app + path)).json.error.code).toBe("UPSTREAM_ERROR");
  const messages = async () => (await server.logs("shop")).map((it) => it.message).join("\n");
  await expect.poll(messages).toMatch(/^\[ 'row' \]\n.*Uncaught TypeError/s);
  expect(await messages()).not.toMatch(/\.rs:|\.c\+\+:/);
});
