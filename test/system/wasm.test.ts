/** What is particular to Wasm components. test/conformance/wasm.test.ts has what they share with other functions. */
import { cpSync, globSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { supervisor } from "../../runners/supervisor/supervisor.ts";
import { compile } from "../../runners/supervisor/wasm/compiler.ts";
import { built, call } from "../conformance/contract.ts";
import { scratch } from "../support/cleanup.ts";
import { BUILD_MS, component, fromText, tiny, WITH_HOST } from "../support/components.ts";
import { gatewayTo, startNode, uploaded } from "../support/hop.ts";
import { residentHost } from "../support/host.ts";
import { freePort, gate, get, open, times, upstream } from "../support/http.ts";
import { answering, dev, project, run, serve, tail } from "../support/loams.ts";
import { descendantsOf, lacks } from "../support/machine.ts";
import { samplesOf } from "../support/metrics.ts";
import { setSecret } from "../support/secrets.ts";

const LACKS = lacks("wasm host", "bubblewrap");
const SECRET = "a-value-to-keep-quiet";

const hostsOf = (server) =>
  descendantsOf(server.pid).filter((pid) =>
    readFileSync(`/proc/${pid}/comm`, "utf8").startsWith("loams-wasm"),
  );

describe.skipIf(LACKS)("components on a server", () => {
  let server;
  let meter;
  let held;
  let origin;
  let urls;
  let py;
  const logOf = async ({ id }) => (await server.logs("shop")).filter((it) => it.invocation_id === id);
  const textOfLog = async (response) => (await logOf(response)).map((it) => it.message).join("\n");
  const recordsOf = (responses) => Promise.all(responses.map(({ id }) => meter.recordOf(id)));

  beforeAll(async () => {
    const data = scratch();
    const js = await component("js");
    py = await component("py");
    for (const it of [js, py]) it.give(join(data, "compiled"));
    server = await serve({ data, env: WITH_HOST });
    [meter, held] = await Promise.all([tail(server.socket), gate()]);
    origin = await upstream((request, response) => {
      if (request.url === "/stall") response.write("a");
      else response.end(`${request.headers.host} ${request.url}`);
    });
    const allow = [held.host, origin];
    await server.cli("org", "update", "default", "--egress", allow.join());
    await setSecret(server, "shop", "KEY", SECRET);
    await setSecret(server, "shop", "OTHERS", "not-granted-to-it");
    const common = { network: { allow }, vars: { GREETING: 'say "grüß"\n' }, secrets: ["KEY"] };
    urls = await server.deploy(
      project("shop", {
        js: { ...common, entry: js.entry },
        py: { ...common, entry: py.entry, subscriptions: [{ topic: "news" }] },
        tight: { ...common, entry: py.entry, limits: { cpu_ms: 400, memory_mb: 128, wall_ms: 15_000 } },
        fuelled: { ...common, entry: py.entry, limits: { fuel: 200_000_000, memory_mb: 128 } },
        hasty: { entry: py.entry, limits: { wall_ms: 500 } },
        caller: {
          source: `export default { fetch: async (_, env) => (await env.LOAMS.publish("news", "of today"), env.LOAMS.call("py", "/hello")) };`,
        },
      }),
    );
  }, BUILD_MS);

  test.each(["js", "py"])("the same input burns the same fuel, alone or among others (%s)", async (name) => {
    const ask = (path, body) => get(urls[name] + path, body && { method: "POST", body });
    const alone = await Promise.all([await ask("/burn/5"), await ask("/echo", "x".repeat(9000))]);
    const among = await times(24, (i) => (i % 2 ? ask("/echo", "x".repeat(9000)) : ask("/burn/5")));
    const [burn, echo, more, ...others] = (await recordsOf([...alone, await ask("/burn/9"), ...among])).map(
      (it) => it.fuel,
    );
    expect(others).toEqual(among.map((_, i) => (i % 2 ? echo : burn)));
    expect(more).toBeGreaterThan(1.5 * burn);
    expect(await samplesOf(server)).toContainEqual(
      expect.objectContaining({
        name: "loams_function_fuel_total",
        function: name,
        tier: "T1",
        value: 13 * (burn + echo) + more,
      }),
    );
  });

  test.each([
    ["fuelled", "/spin", "CPU_LIMIT", "its fuel limit of 200000000"],
    ["tight", "/spin", "CPU_LIMIT", "its CPU limit of 400 ms"],
    ["tight", "/dice", "CPU_LIMIT", "its CPU limit of 400 ms"],
    ["tight", "/buffers", "MEMORY_LIMIT", "its memory limit of 128 MB"],
    ["tight", "/hoard/60000", "MEMORY_LIMIT", "this call held the most"],
    ["tight", "/hoard", "UPSTREAM_ERROR", "held too many WASI resources"],
    ["tight", "/throw", "UPSTREAM_ERROR", "trapped: wasm `unreachable` instruction executed"],
    ["tight", "/silent", "UPSTREAM_ERROR", "returned without a response"],
    ["tight", "/refuse", "UPSTREAM_ERROR", "answered with an error"],
    ["tight", "/status/103", "UPSTREAM_ERROR", "answered with the status 103"],
  ])("%s %s ends that call alone, with %s", async (name, path, code, words) => {
    const neighbour = get(`${urls[name]}/events?url=http://${held.host}`);
    await expect.poll(() => held.waiting).toHaveLength(1);
    const failed = await get(urls[name] + path);
    held.open();
    expect(failed.json.error).toMatchObject({
      code,
      message: expect.stringContaining(words),
      retryable: false,
    });
    expect(failed.text).not.toMatch(/private reason|on purpose/);
    expect((await neighbour).text).toContain("through");
    await expect.poll(() => textOfLog(failed)).toContain(words);
    const record = await meter.recordOf(failed.id);
    expect(record).toMatchObject({ cpu_estimated: false, ...(name === "fuelled" && { fuel: 200_000_000 }) });
    expect(record.fuel).toBeGreaterThan(0);
  });

  test("a call that spins past its wall time is stopped, and its process lives on", async () => {
    const before = hostsOf(server);
    const late = await get(`${urls.hasty}/spin`);
    expect(late.json.error.code).toBe("TIMEOUT");
    expect(await meter.recordOf(late.id)).toMatchObject({ cpu_estimated: false });
    expect((await get(`${urls.hasty}/hello`)).text).toBe("hello");
    expect(hostsOf(server)).toEqual(before);
  });

  test("when calls together pass the memory limit, the largest goes, though another asked last", async () => {
    const hold = (mb) => get(`${urls.tight}/hold/${mb}?url=http://${held.host}`);
    const large = hold(70);
    await expect.poll(() => held.waiting).toHaveLength(1);
    const small = hold(60);
    expect((await large).json.error).toMatchObject({
      code: "MEMORY_LIMIT",
      message: expect.stringContaining("this call held the most"),
    });
    await expect.poll(() => held.waiting).toHaveLength(2);
    held.open();
    expect((await small).text).toBe("60");
  });

  test("calls that fill a large memory in one instruction never take their host with them", async () => {
    const fill = "(memory.fill (i32.const 0) (i32.const 1) (i32.const 0x15000000))";
    const entry = await tiny({ module: "(memory 5600)", handle: `(loop ${fill} br 0)` });
    const { app } = await server.deploy(project("filler", { app: { entry, limits: { fuel: 2 ** 30 } } }));
    for (const { id, json } of await times(4, () => get(app))) {
      expect(json.error.message).toContain("fuel limit");
      expect(await meter.recordOf(id)).toMatchObject({ cpu_estimated: false });
    }
  });

  test("more calls than its memory holds wait their turn, and none fails", async () => {
    const answers = await times(150, () => get(`${urls.tight}/wait/300`));
    expect(new Set(answers.map((it) => it.text))).toEqual(new Set(["waited"]));
  });

  test("buffers that the host has let go of count against no call", async () => {
    const answers = await times(12, () => get(`${urls.fuelled}/dice/150`));
    expect(new Set(answers.map((it) => it.text))).toEqual(new Set(["rolled"]));
  });

  test("a call whose host dies is recorded as an estimate, and the next call works", async () => {
    const others = hostsOf(server);
    const { app } = await server.deploy(project("doomed", { app: { entry: py.entry } }));
    const { outgoing, head } = open(`${app}/ticks/1000`);
    outgoing.end();
    const id = (await head).on("error", () => {}).headers["x-loams-invocation-id"];
    process.kill(
      hostsOf(server).find((pid) => !others.includes(pid)),
      "SIGKILL",
    );
    expect(await meter.recordOf(id)).toMatchObject({ cpu_estimated: true, fuel: 0 });
    expect((await get(`${app}/hello`)).text).toBe("hello");
  });

  test("a request that the host can't parse is answered, and settles", async () => {
    expect((await get(`${urls.py}/x?${"<".repeat(30_000)}`)).status).toBe(414);
    await expect.poll(async () => (await server.activity("shop", "py")).in_flight).toBe(0);
  });

  test.each(["js", "py"])("wasi:config has the vars and the granted secrets (%s)", async (name) => {
    const all = { GREETING: 'say "grüß"\n', KEY: SECRET };
    expect((await get(`${urls[name]}/config/KEY`)).json).toEqual({ one: SECRET, all });
    expect((await get(`${urls[name]}/config/OTHERS`)).json.one).toBeNull();
  });

  test("its environment has the vars alone, and it has no files or sockets", async () => {
    const { text, json } = await get(`${urls.py}/env`);
    expect([json.GREETING, text.includes(SECRET)]).toEqual(['say "grüß"\n', false]);
    expect((await get(`${urls.py}/escape/${origin.split(":")[1]}`)).json).toEqual(Array(3).fill("refused"));
  });

  test("stdout and stderr reach the log by the line, cut and redacted", async () => {
    const logged = async (query, count) => {
      const response = await get(`${urls.py}/log/1?${new URLSearchParams(query)}`);
      await expect.poll(() => logOf(response)).toHaveLength(count);
      return (await logOf(response)).map(({ level, message }) => `${level} ${message}`);
    };
    expect(await logged({ text: `é ${SECRET}\r\n\x1e["hold"]`, level: "error" }, 3)).toEqual([
      "error é [redacted]",
      'error \x1e["hold"] 0',
      "info no line end",
    ]);
    expect((await logged({ text: "é", repeat: 100_000 }, 2))[0]).toMatch(/^info é{8000,8192}… \(cut\)$/);
  });

  test("outbound requests obey the allow-list and their timeouts", async () => {
    const fetched = (query) => get(`${urls.py}/fetch?${new URLSearchParams(query)}`);
    expect((await fetched({ url: `http://${origin}?a=%20` })).json).toEqual({
      status: 200,
      text: `${origin} /?a=%20`,
    });
    const stranger = `127.0.0.1:${await freePort()}`;
    const refused = await fetched({ url: `http://${stranger}/` });
    expect(refused.json).toEqual({ error: "ErrorCode_HttpRequestDenied" });
    await expect.poll(() => textOfLog(refused)).toContain("network.allow");
    expect((await fetched({ url: `https://${origin}/` })).json.error).toBe(
      "ErrorCode_DestinationUnavailable",
    );
    const late = await fetched({ url: `http://${held.host}/`, first_byte_ms: 200 });
    expect(late.json.error).toBe("ErrorCode_ConnectionReadTimeout");
    const stalled = await fetched({ url: `http://${origin}/stall`, between_bytes_ms: 200 });
    expect(stalled.json.error).toBe("StreamError_LastOperationFailed");
    held.open();
  });

  test("other functions call it, and it gets events", async () => {
    expect((await get(urls.caller)).text).toBe("hello");
    await expect
      .poll(async () => (await server.logs("shop")).map((it) => it.message))
      .toContain("heard of today");
  });

  test("a rotated secret reaches it", async () => {
    await setSecret(server, "shop", "KEY", "the-second-value");
    await expect.poll(async () => (await get(`${urls.py}/config/KEY`)).json.one).toBe("the-second-value");
  });

  test("a flood of output is dropped, and the call goes on", async () => {
    expect((await get(`${urls.fuelled}/log/2?text=a%0A&repeat=400000`)).text).toBe("logged");
    const lines = async () => (await server.logs("shop")).map((it) => it.message);
    await expect.poll(lines).toContainEqual(expect.stringContaining("lines were dropped"));
  });

  test.each([
    [
      "a core module",
      () => fromText('(module (import "wasi_snapshot_preview1" "fd_write" (func)))'),
      "it is a core module that imports wasi_snapshot_preview1.fd_write, not a component",
    ],
    [
      "imports that are not offered",
      () =>
        tiny({
          imports: `(import "wasi:keyvalue/store@0.2.0-draft" (instance (export "open" (func))))
            (import "wasi:random/random@0.3.0" (instance (export "next" (func))))
            (import "my:own/handles" (instance (export "handle" (type (sub resource)))))
            (import "my:own/types" (instance (type $t u32) (export "id" (type (eq $t)))))`,
        }),
      "imports wasi:keyvalue/store@0.2.0-draft, wasi:random/random@0.3.0, my:own/handles, which Loams does not offer",
    ],
    [
      "an import of the wrong shape",
      () => tiny({ imports: '(import "wasi:random/random@0.2.0" (instance (export "roll" (func))))' }),
      /does not fit WASI 0\.2.*wasi:random\/random@0\.2\.0.*roll/,
    ],
    [
      "no handler",
      () => fromText("(component)"),
      "must export wasi:http/incoming-handler@0.2, but exports nothing",
    ],
    [
      "too much memory",
      () => tiny({ module: "(memory 9000)" }),
      "starts with 563 MB of memory, over its limit of 512 MB",
    ],
    [
      "a file that was cut short",
      () => join(scratch({ "a.wasm": readFileSync(py.entry).subarray(0, 9999) }), "a.wasm"),
      "it is not a valid WebAssembly component",
    ],
  ])("a deploy with %s fails, and the old one serves on", async (_what, entryOf, words) => {
    const { app } = await server.deploy(project("picky", { app: answering("old") }));
    const { status, stderr } = await server.attempt(
      "deploy",
      project("picky", { app: { entry: await entryOf() } }),
    );
    expect(stderr).toMatch(words);
    expect([status, (await get(app)).text]).toEqual([1, "old"]);
  });
});

describe.skipIf(LACKS)("compiling", () => {
  beforeAll(() => component("py"), BUILD_MS);

  /** A runner, and how many compilers it has started. */
  async function counting(overrides) {
    const host = await residentHost(overrides);
    const started = [];
    const start = (spec) => started.push(spec) && host.sandboxes.start(spec);
    const runner = supervisor({ ...host, sandboxes: { start } }, "bubblewrap");
    return { host, runner, compilers: () => started.filter((it) => it.args[0] === "compile") };
  }

  test("is done once for each digest and org, in a sandbox, and outlasts a restart", async () => {
    const entry = await tiny({ handle: "unreachable" });
    const pairs = await times(3, () => built({ entry }));
    const { host, runner, compilers } = await counting();
    await Promise.all(pairs.map((pair) => runner.deploy(...pair)));
    expect(compilers()).toMatchObject([{ isolation: "bubblewrap", org: "acme" }]);
    const [revision, artifact] = pairs[0];
    await runner.deploy({ ...revision, org: "rival", id: "other" }, artifact);
    expect(compilers().map((it) => it.org)).toEqual(["acme", "rival"]);
    await runner.close();

    const again = await counting({ wasm: host.wasm });
    await again.runner.deploy(revision, artifact);
    expect((await call(again.runner, revision, "/").done).error.message).toContain("unreachable");
    expect(again.compilers()).toEqual([]);
    await again.runner.close();
  });

  test("its CPU time goes to whichever revision is called first, also after a restart", async () => {
    const entry = await tiny();
    const [first, second] = await times(2, () => built({ entry }));
    const { host, runner } = await counting();
    await runner.deploy(...first);
    await runner.close();
    const [owed] = globSync(join(host.wasm.compiledRoot, "*/*.owed"));
    expect(Number(readFileSync(owed))).toBeGreaterThan(0);
    writeFileSync(owed, "60000000");

    const again = (await counting({ wasm: host.wasm })).runner;
    await Promise.all([first, second].map((pair) => again.deploy(...pair)));
    const calls = [await call(again, second[0], "/").done, await call(again, first[0], "/").done];
    expect(calls.map((it) => it.usage.compileUsec > 60e6)).toEqual([true, false]);
    await again.close();
  });

  test("code that is damaged on the disk is compiled again", async () => {
    const pair = await built({ entry: await tiny() });
    const { host, runner, compilers } = await counting();
    await runner.deploy(...pair);
    await runner.undeploy(pair[0]);
    truncateSync(globSync(join(host.wasm.compiledRoot, "*/*.cwasm"))[0], 100);
    await expect(runner.deploy(...pair)).rejects.toThrow("its machine code was damaged");
    await runner.deploy(...pair);
    expect(compilers()).toHaveLength(2);
    await runner.close();
  });

  test("machine code is never taken from a user, whatever it is called", async () => {
    const [revision, artifact] = await built({ entry: await tiny() });
    const { host, runner } = await counting();
    await runner.deploy(revision, artifact);
    const code = readFileSync(globSync(join(host.wasm.compiledRoot, "*/*.cwasm"))[0]);
    await expect(built({ entry: join(scratch({ "a.wasm": code }), "a.wasm") })).rejects.toThrow(
      "machine code",
    );

    const files = new Map([
      ["component.wasm", code],
      ["component.cwasm", code],
    ]);
    await expect(
      runner.deploy({ ...revision, id: "other" }, { ...artifact, digest: "0".repeat(64), files }),
    ).rejects.toThrow("it is not a WebAssembly component");
    await runner.close();
  });

  test("is held to its limits, and ends with the runner", async () => {
    const [revision, artifact] = await built({ entry: (await component("py")).entry });
    const { host, runner, compilers } = await counting();
    const compiler = {
      host,
      isolation: "bubblewrap",
      program: WITH_HOST.LOAMS_WASM_HOST,
      threads: 1,
      owner: revision,
      signal: new AbortController().signal,
      bounds: { cpuMs: 200, wallMs: 60_000, memoryBytes: 2 ** 30, outputBytes: 2 ** 30 },
    };
    await expect(
      compile(compiler, artifact.files.get("component.wasm"), join(scratch(), "out")),
    ).rejects.toThrow("compiling it passed the limit of 0.2 s of CPU");

    const deploying = runner.deploy(revision, artifact).catch((error) => error);
    await expect.poll(compilers).toHaveLength(1);
    await runner.close();
    expect(await deploying).toMatchObject({ kind: "NotProvisioned" });
    expect([readdirSync(host.codeRoot), readdirSync(host.wasm.compiledRoot)]).toEqual([[], []]);
  });

  test("a cluster's node does it, and the fuel crosses the hop", async () => {
    const [revision, artifact] = await built({
      entry: await tiny({ handle: "(loop br 0)" }),
      limits: { fuel: 5000 },
    });
    uploaded.set(artifact.digest, artifact);
    const gateway = gatewayTo([await startNode()]);
    await gateway.deploy(revision, artifact);
    const { error, usage } = await call(gateway, revision, "/").done;
    expect([error.limit, usage.fuel]).toEqual(["cpu", 5000]);
  });
});

describe("without the host", () => {
  const COMPONENT = Buffer.from("0061736d0d000100", "hex");

  test("a deploy and the doctor name the command that builds it, and that names Rust", async () => {
    const server = await serve();
    const entry = join(scratch({ "APP.WASM": COMPONENT }), "APP.WASM");
    const { stderr } = await server.attempt("deploy", project("shop", { app: { entry } }));
    expect(stderr).toMatch(/Wasm host has not been built; run `loams wasm setup`/);
    const findings = JSON.parse(
      (await run(["doctor", "--json"], { env: { LOAMS_WASM_HOST: "/bin/true" } })).stdout,
    );
    expect(findings.find((it) => it.name === "wasm host")).toMatchObject({
      ok: false,
      required: false,
      remedy: expect.stringContaining("loams wasm setup"),
      detail: expect.stringContaining("another release"),
    });
    const setup = await run(["wasm", "setup"], { env: { PATH: scratch() } });
    expect([setup.status, setup.stderr]).toEqual([
      1,
      expect.stringMatching(/no `cargo`.*Rust 1\.\d+ or later/),
    ]);
  });
});

test.skipIf(LACKS)(
  "the example runs under loams dev, which shows each call's fuel",
  { timeout: BUILD_MS },
  async () => {
    const folder = scratch();
    expect((await run(["init", folder, "--template", "wasm"])).stdout).toContain(
      "npm install\n  npm run build",
    );
    expect((await run(["deploy", folder])).stderr).toContain("build the component first");
    const { entry, give } = await component("example");
    cpSync(entry, join(folder, "app.wasm"));
    give(join(folder, ".loams/compiled"));
    const { url, says } = await dev(folder, { env: WITH_HOST });
    expect((await get(`${url}?below=100`)).json).toEqual({
      greeting: "Hello from a Wasm component",
      below: 100,
      primes: 25,
    });
    await says(/200 .* ms CPU, [\d,]+ fuel/);
    expect((await get(`${url}?below=100000000`)).json.error.message).toContain("fuel limit");
  },
);
