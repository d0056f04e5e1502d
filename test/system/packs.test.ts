/** Packs in the supervisor, with real workerd. Each test has a runner of its own, so they wait together. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { test } from "vitest";
import { BUNDLE, indexWith, packArtifact, unpackArtifact } from "../../model/artifact.ts";
import { LoamsError } from "../../model/errors.ts";
import { DEFAULT_LIMITS } from "../../model/settings.ts";
import { supervisor } from "../../runners/supervisor/supervisor.ts";
import { call } from "../conformance/contract.ts";
import { atEnd } from "../support/cleanup.ts";
import { residentHost } from "../support/host.ts";
import { times } from "../support/http.ts";
import { has, lacks } from "../support/machine.ts";

const APP = `const kept = [];
export default {
  async fetch(request, env) {
    const [, route, asked] = new URL(request.url).pathname.split("/");
    console.log(route);
    if (route === "wait") await scheduler.wait(Number(asked));
    if (route === "spin") for (await scheduler.wait(1); ; );
    if (route === "text") await request.text();
    if (route === "reader") for (const reader = request.body.getReader(); !(await reader.read()).done; );
    if (route === "chunks") for await (const _ of request.body);
    if (asked === "spin") for (;;);
    if (route === "balloon") for (;;) kept.push(new Array(100_000).fill(kept.length));
    if (route === "burn") for (let i = 0; i < 2e6; i++) kept[0] = i % 7;
    if (route === "print") process.stdout.write("plain\\n");
    if (route === "pose") process.stdout.write('\\x1e["log",null,"info","posed"]\\n');
    return new Response(env.WHO);
  },
};`;

async function node(expect, { isolation = has("bubblewrap") ? "bubblewrap" : "none", ...overrides } = {}) {
  const logs = [];
  const finished = [];
  const host = await residentHost({
    log: (revision, { message }) => logs.push(`${revision.function}: ${message}`),
    finished: (sandbox) => finished.push(sandbox),
    ...overrides,
  });
  const runner = supervisor(host, isolation);
  atEnd(() => runner.close());
  let count = 0;

  async function deploy(name, { source = APP, files = {}, index = {}, limits, ...rest } = {}) {
    const contents = Object.entries({ [BUNDLE.workerd]: source, ...files }).map(([file, text]) => [
      file,
      Buffer.from(text),
    ]);
    const artifact = unpackArtifact(
      packArtifact(indexWith({ unsupported: { node: "-" }, ...index }), new Map(contents)),
    );
    const revision = {
      id: String(count++),
      org: "acme",
      project: "shop",
      environment: "development",
      function: name,
      version: artifact.digest,
      contract: "fetch",
      isolation: "tenant",
      network: { allow: [] },
      vars: { WHO: name },
      limits: { ...DEFAULT_LIMITS, ...limits },
      ...rest,
    };
    await runner.deploy(revision, artifact);
    const ask = async (path = "/", options = {}) => {
      const { done, invocation } = call(runner, revision, path, options);
      return { ...(await done), ...(await invocation.settled) };
    };
    return Object.assign(ask, { revision });
  }
  const residents = async () => (await runner.health()).residents;
  const packs = async () => /packed: (.*) functions/.exec((await runner.health()).detail)?.[1];
  const settlesAt = (sizes) =>
    expect
      .poll(async () => [await packs(), (await residents()).some((it) => it.instances > 1)])
      .toEqual([sizes, false]);
  return { runner, deploy, logs, finished, residents, packs, settlesAt };
}

test.concurrent("a large deploy loads each function alone, keeps few of those, and starts each pack once", async ({
  expect,
}) => {
  // Nothing is packed in the background for a suspended org. This node has room for ten in a pack.
  let isHeld = true;
  const { deploy, residents, settlesAt } = await node(expect, {
    memoryBytes: 160 << 20,
    isSuspended: () => isHeld,
  });
  const all = [];
  for (let i = 0; i < 12; i++) all.push(await deploy(`f${i}`));
  await expect.poll(async () => (await residents()).filter((it) => it.instances > 0)).toHaveLength(4 + 2);
  for (const [i, ask] of all.entries()) expect((await ask()).text).toBe(`f${i}`);
  await settlesAt("10");
  isHeld = false;
  await settlesAt("10 + 2");
  expect((await residents()).map((it) => it.starts)).toEqual(Array(12).fill(2));
});

test.concurrent("no process is shared across orgs or environments, or with Durable Objects", async ({
  expect,
}) => {
  const { deploy, settlesAt } = await node(expect);
  await deploy("org", { org: "other" });
  await deploy("environment", { environment: "production" });
  await deploy("objects", { worker: { name: "objects", objects: { classes: {}, bindings: {} } } });
  const unpacked = await deploy("unpacked", { isolation: undefined });
  const [packed] = await Promise.all([deploy("a"), deploy("b", { project: "blog" })]);
  await settlesAt("2");
  expect([await packed(), await unpacked()].map((it) => it.usage.cpuEstimated)).toEqual([true, false]);
});

test.concurrent("a function that spins is told so and then runs alone, and its neighbour is told the truth", async ({
  expect,
}) => {
  const { deploy, logs, settlesAt } = await node(expect);
  const limits = { cpu_ms: 200 };
  const [calm, wild, idle] = await Promise.all(
    ["calm", "wild", "idle"].map((name) => deploy(name, { limits })),
  );
  await settlesAt("3");
  const waiting = calm("/wait/60000");
  await expect.poll(() => logs).toContain("calm: wait");
  const [spun, waited] = await Promise.all([wild("/spin"), waiting]);
  expect(spun.error).toMatchObject({ limit: "cpu", message: "The function passed its CPU limit of 200 ms" });
  expect(waited.error).toMatchObject({ kind: "NotProvisioned", limit: undefined, started: true });
  expect(waited.usage.cpuUsec).toBeLessThan(spun.usage.cpuUsec);
  await expect
    .poll(() => logs.join("\n"))
    .toMatch(/^calm: .*another function passed a CPU limit: shop\/wild$/m);

  const again = idle("/wait/500");
  await settlesAt("2");
  expect((await wild("/spin")).error.limit).toBe("cpu");
  expect((await again).text).toBe("idle");
});

test.concurrent("a function that spins on a body it has waited for is blamed, though a neighbour spoke since", async ({
  expect,
}) => {
  const { deploy, logs, settlesAt } = await node(expect);
  const ways = ["text", "reader", "chunks"];
  const [calm, ...wild] = await Promise.all(
    ["calm", ...ways].map((name) => deploy(name, { limits: { cpu_ms: 100 } })),
  );
  await settlesAt("4");
  for (const [i, way] of ways.entries()) {
    const body = new PassThrough();
    body.write("first");
    const spinning = wild[i](`/${way}/spin`, { body });
    await expect.poll(() => logs).toContain(`${way}: ${way}`);
    const waiting = calm("/wait/60000");
    await expect.poll(() => logs.filter((it) => it === "calm: wait")).toHaveLength(i + 1);
    body.end();
    expect([(await spinning).error.limit, (await waiting).error.limit], way).toEqual(["cpu", undefined]);
  }
});

test.concurrent("a call is held to its own function's CPU limit, not to a neighbour's", async ({
  expect,
}) => {
  const { deploy, settlesAt } = await node(expect);
  const [tight] = await Promise.all([deploy("tight", { limits: { cpu_ms: 100 } }), deploy("roomy")]);
  await settlesAt("2");
  const { error, usage } = await tight("/spin");
  expect([error.limit, usage.cpuUsec < DEFAULT_LIMITS.cpu_ms * 500]).toEqual(["cpu", true]);
});

test.concurrent("when memory runs out among the calls of two functions, neither is blamed", async ({
  expect,
}) => {
  const { deploy, logs, packs, settlesAt } = await node(expect);
  const [calm, wild] = await Promise.all(
    ["calm", "wild"].map((name) => deploy(name, { limits: { memory_mb: 64 } })),
  );
  await settlesAt("2");
  const waiting = calm("/wait/60000");
  await expect.poll(() => logs).toContain("calm: wait");
  for (const { error } of await Promise.all([wild("/balloon"), waiting]))
    expect(error).toMatchObject({
      limit: undefined,
      message: expect.stringMatching("one of its functions passed a memory"),
    });
  expect([(await wild("/balloon")).error.limit, (await calm()).text, await packs()]).toEqual([
    "memory",
    "calm",
    undefined,
  ]);
});

test.concurrent("one that loaded alone but fails among others, or has lost a secret, is left out", async ({
  expect,
}) => {
  let isLater = false;
  const snapshotOf = async (revision) => {
    if (isLater && revision.function === "bereft") throw new LoamsError("UNAVAILABLE", "The store is down");
    return { MOOD: isLater ? "bad" : "good" };
  };
  const secrets = { snapshotOf, onChange: () => () => {}, redact: (_placement, text) => text };
  const { deploy, settlesAt } = await node(expect, { secrets, isSuspended: () => !isLater });
  const source = `if (process.env.MOOD === "bad") throw new Error("moody");${APP}`;
  const moody = await deploy("moody", { source, worker: { name: "moody", all_secrets: true } });
  const others = [await deploy("bereft", { secrets: ["MOOD"] }), await deploy("a"), await deploy("b")];
  await moody();
  isLater = true;
  await settlesAt("2");
  for (const ask of others) expect((await ask()).text).toBe(ask.revision.function);
});

test.concurrent("a retired revision leaves, still answers, and is undeployed beside a neighbour's open call", async ({
  expect,
}) => {
  const { runner, deploy, logs, settlesAt } = await node(expect);
  const [old, gone, stays] = await Promise.all(["old", "gone", "stays", "also"].map((name) => deploy(name)));
  await settlesAt("4");
  const open = call(runner, stays.revision, "/wait/60000");
  const last = gone("/wait/200");
  await expect.poll(() => logs).toContain("stays: wait");
  runner.retire(old.revision);
  await runner.undeploy(gone.revision);
  expect([(await last).text, (await gone()).error.kind]).toEqual(["gone", "NotFound"]);
  await expect.poll(async () => (await runner.health()).detail).toMatch(/packed: (4 \+ 2|2 \+ 4) /);
  open.invocation.cancel();
  await settlesAt("2");
  expect((await old()).text).toBe("old");
});

test.concurrent("an idle pack is evicted whole, and one call brings it back", async ({ expect }) => {
  const { deploy, residents, packs, settlesAt } = await node(expect, { idleMs: 1500 });
  const [a] = await Promise.all([deploy("a"), deploy("b")]);
  await expect.poll(async () => (await residents()).map((it) => it.instances)).toEqual([0, 0]);
  await settlesAt(undefined);
  expect([(await a()).text, await packs()]).toEqual(["a", "2"]);
});

test.concurrent("a line that bears no member's key is no notice, and is logged only where it must belong", async ({
  expect,
}) => {
  const { deploy, logs, settlesAt } = await node(expect);
  const [a, b] = await Promise.all([deploy("a"), deploy("b")]);
  await settlesAt("2");
  await b("/print");
  await expect.poll(() => logs).toEqual(["b: print", expect.stringMatching(/^b: .*plain$/)]);
  void a("/wait/60000");
  await expect.poll(() => logs).toContain("a: wait");
  await b("/pose");
  await b("/end");
  await expect.poll(() => logs.at(-1)).toBe("b: end");
  expect(logs.filter((line) => line.startsWith("a: "))).toEqual(["a: wait"]);
});

test.concurrent("a Worker has its own flags and modules, and workerd's warning of a flag is no cause of failure", async ({
  expect,
}) => {
  const { deploy, settlesAt } = await node(expect);
  const worker = (text, flags = []) => ({
    source: 'import text from "./note.txt"; export default { fetch: () => new Response(text) };',
    files: { "note.txt": text },
    index: {
      worker: {
        flags: ["nodejs_compat", ...flags],
        modules: [{ name: "note.txt", kind: "text", file: "note.txt" }],
      },
    },
  });
  const all = await Promise.all([deploy("a", worker("one")), deploy("b", worker("two"))]);
  await settlesAt("2");
  expect((await Promise.all(all.map((ask) => ask()))).map((it) => it.text)).toEqual(["one", "two"]);
  await expect(deploy("c", worker("three", ["no_such_flag"]))).rejects.toThrow("no_such_flag");
});

test.concurrent.skipIf(lacks("cgroup CPU"))(
  "the records add up to what the cgroups counted",
  async ({ expect }) => {
    const { runner, deploy, finished, settlesAt } = await node(expect);
    const all = await Promise.all([deploy("a"), deploy("b"), deploy("uncalled", { project: "blog" })]);
    await settlesAt("3");
    const calls = [...(await times(100, (i) => all[i % 2](i % 3 ? "/burn" : "/wait/20"))), await all[0]()];
    await runner.close();
    expect(finished.map((it) => it.project).sort()).toEqual(["", "blog", "shop", "shop"]);
    const countOf = ({ cgroupPath }) =>
      Number(/\d+/.exec(readFileSync(join(cgroupPath, "cpu.stat"), "utf8")));
    const recorded = calls.reduce(
      (sum, { usage }) => sum + usage.cpuUsec + usage.compileUsec + usage.overheadUsec,
      0,
    );
    // The last is the pack's, whose exit no record follows.
    const counted = finished.reduce((sum, it) => sum + countOf(it), 0);
    expect(recorded).toBeLessThanOrEqual(counted);
    expect(recorded / counted).toBeGreaterThan(0.95);
  },
);

for (const isolation of ["runsc", "none"]) {
  test.concurrent.skipIf(isolation === "runsc" && lacks("runsc"))(
    `functions are packed with the sandbox ${isolation}`,
    async ({ expect }) => {
      const { deploy, settlesAt } = await node(expect, { isolation });
      const all = await Promise.all([deploy("a"), deploy("b")]);
      await settlesAt("2");
      expect((await Promise.all(all.map((ask) => ask()))).map((it) => it.text)).toEqual(["a", "b"]);
    },
  );
}
