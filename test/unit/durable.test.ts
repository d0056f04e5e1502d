import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { runOf } from "../../model/durable.ts";
import { LoamsError } from "../../model/errors.ts";
import { LIMITS } from "../../model/limits.ts";
import { Request } from "../../model/resonate.ts";
import { CpuSplit } from "../../services/durable/cpu-split.ts";
import { Dispatcher } from "../../services/durable/dispatcher.ts";
import { Embedded } from "../../services/durable/embedded/embedded.ts";
import { innerId, outerId } from "../../services/durable/outside/translation.ts";
import { workerOf } from "../../services/durable/targets.ts";
import { Worker } from "../../services/durable/worker.ts";
import { PromiseChange } from "../../store/durable/change.ts";
import { newStore } from "../support/store.ts";

const placement = { org: "acme", project: "shop", environment: "production" };
const logger = { info() {}, warn() {}, error: vi.fn() };

/** The embedded server, under a clock that moves only when `clock.time` is set. */
async function embedded(policy) {
  const store = await newStore(logger);
  await store.orgs.create("acme", policy);
  await store.projects.claim("acme", "shop");
  const clock = { time: 1000, now: () => clock.time, after: () => () => {} };
  const server = new Embedded({ store, clock, logger, onMessage() {}, onReady() {}, onCreated() {} });
  const send = (kind, data) => server.send(placement, Request.parse({ kind, data }));
  return { store, clock, server, send };
}

test("CPU goes to the innermost steps that are open, and else to the task", () => {
  const split = new CpuSplit("t");
  split.read(10);
  split.open("outer");
  split.read(30);
  split.open("left", "outer");
  split.open("right", "outer");
  split.read(130);
  split.close("left");
  split.read(135);
  split.close("right");
  split.close("outer");
  expect(Object.fromEntries(split.finish(140))).toEqual({ t: 15, outer: 20, left: 50, right: 55 });
});

test("whatever a replay says of itself, its steps' CPU adds up to what was metered", async () => {
  const id = fc.constantFrom("t", "a", "b", "c");
  const event = fc.oneof(
    fc.tuple(fc.constant("open"), id, id),
    fc.tuple(fc.constant("close"), id),
    fc.tuple(fc.constant("read"), fc.oneof(fc.nat(1000), fc.double())),
  );
  await fc.assert(
    fc.property(fc.array(event), fc.nat(1000), (events, metered) => {
      const split = new CpuSplit("t");
      for (const [method, ...args] of events) split[method](...args);
      const parts = [...split.finish(metered).values()];
      expect(parts.every((usec) => Number.isInteger(usec) && usec >= 0)).toBe(true);
      expect(parts.reduce((sum, usec) => sum + usec)).toBe(metered);
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test("any id comes back from an outside server as it went, in its own scope and with its origin", async () => {
  const text = fc.string({ unit: fc.constantFrom(..."a~.:%2E5\n") });
  const scope = fc.record({
    project: fc.constantFrom("a", "a_b"),
    projectId: fc.constantFrom("01", "ff"),
    environment: fc.constantFrom("development", "production"),
  });
  await fc.assert(
    fc.property(scope, text, (scope, id) => {
      const outer = outerId(scope, id);
      expect(innerId(outer)).toEqual({ scope, id });
      expect(outer.split(".")[0]).toBe(outerId(scope, id.split(":")[0]));
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test.each([
  ["poll://any@a", "both", "a"],
  ["poll://any@b", "both", "b"],
  ["poll://any@a", "onlyB", "b"],
  ["poll://any@a", "nobody's", "a"],
  ["poll://any@default", "onlyB", "b"],
  ["poll://any@default", "nobody's", undefined],
  ["poll://any@laptop", "both", undefined],
  ["poll://uni@a/pid", "both", undefined],
])("a task for %s that names %s goes to the function %s", (target, func, expected) => {
  const functions = [
    { revision: { function: "a", durable: ["both"] } },
    { revision: { function: "b", durable: ["both", "onlyB"] } },
  ];
  const promise = { param: { data: btoa(JSON.stringify({ func })) }, tags: { "resonate:target": target } };
  expect(workerOf(functions, promise)?.revision.function).toBe(expected);
});

test("a detached call, with its steps, is a run of its own", () => {
  const tags = { "resonate:origin": "top" };
  const ids = ["top:1.2", "top:d0123456789abcd", "top:d0123456789abcd.0"];
  expect(ids.map((id) => runOf({ id, tags }))).toEqual(["top", ids[1], ids[1]]);
});

test("promises count against the org's quota until their run is swept away", async () => {
  const { store, server, send } = await embedded({ data_mb: 1 });
  const create = (id, length = 0) =>
    send("promise.create", {
      id,
      timeoutAt: LIMITS.runMs,
      param: { data: "x".repeat(length) },
      tags: { "resonate:origin": id.split(":")[0] },
    });

  await Promise.all(
    ["done", "open", ...Array.from({ length: 300 }, (_, i) => `done:${i}`)].map((id) => create(id)),
  );
  await expect(create("large", 900_000)).rejects.toThrow("would pass its 1 MB");
  expect(await store.runs.find(placement, "large")).toBeUndefined();
  await expect(
    server.send({ ...placement, org: "other" }, { kind: "promise.get", data: { id: "done" } }),
  ).rejects.toThrow("deleted");

  const sweep = async () => {
    while (await store.runs.sweep(2000));
    return store.dataBytesOf("acme");
  };
  await send("promise.settle", { id: "done", state: "resolved" });
  expect(await sweep()).toBeLessThan(3000);
  expect([
    (await send("promise.get", { id: "done:299" })).status,
    (await send("promise.get", { id: "open" })).status,
  ]).toEqual([404, 200]);
  await send("promise.settle", { id: "open", state: "rejected" });
  expect(await sweep()).toBe(0);
});

test("awaiting promises reads none of their arguments, and keeps them and their charge", async () => {
  const { store, send } = await embedded();
  const [timeoutAt, param] = [LIMITS.runMs, { data: "x".repeat(100_000) }];
  const tags = { "resonate:target": "poll://any@app" };
  await send("promise.create", { id: "child", timeoutAt, param });
  const action = { kind: "promise.create", data: { id: "parent", timeoutAt, param, tags } };
  const { task } = await send("task.create", { pid: "p", ttl: 1000, action });
  const before = await store.dataBytesOf("acme");

  const wholeReads = vi.spyOn(PromiseChange.prototype, "find");
  const actions = [{ kind: "promise.register_callback", data: { awaited: "child", awaiter: "parent" } }];
  await send("task.heartbeat", { pid: "p", tasks: [{ id: "child", version: 0 }] });
  expect((await send("task.suspend", { ...task, actions })).status).toBe(200);
  expect(wholeReads).not.toHaveBeenCalledWith("child");
  wholeReads.mockRestore();

  expect((await send("promise.settle", { id: "child", state: "resolved" })).promise.param).toEqual(param);
  expect((await send("task.acquire", { ...task, pid: "p", ttl: 1000 })).promise.param).toEqual(param);
  expect(await store.dataBytesOf("acme")).toBe(before);
});

test("a run that brings its instance down is rejected, and the run beside it is not", async () => {
  const { store, clock, server, send } = await embedded();
  let together = [];
  const gateway = {
    async call(_fn, _cause, { body }) {
      const { task } = await json(body);
      if (together.includes("guilty")) throw new LoamsError("CPU_LIMIT", "Too much", { started: true });
      await send("task.fulfill", {
        ...task,
        action: { kind: "promise.settle", data: { id: task.id, state: "resolved" } },
      });
      return { status: 200, body: Readable.from([Buffer.from("{}")]) };
    },
  };
  const worker = new Worker({
    store,
    backend: server,
    gateway,
    clock,
    logger,
    notes: { write() {} },
    versions: { of: async () => [{ revision: { id: "one", function: "app", durable: [] } }] },
    redact: (_, text) => text,
    vouchFor: () => () => {},
  });
  const ids = ["guilty", "innocent"];
  for (const id of ids)
    await send("promise.create", {
      id,
      timeoutAt: LIMITS.runMs,
      tags: { "resonate:target": "poll://any@app" },
    });

  for (let round = 0; round < 4 * LIMITS.replayFaults; round++) {
    const ready = await server.ready(placement, ids.length);
    const replays = await Promise.all(ready.map((task) => worker.take(placement, task)));
    together = ready.filter((_, i) => replays[i]).map((task) => task.promise.id);
    await Promise.all(replays.map((it) => it?.replay(new AbortController().signal)));
    clock.time += 300_000;
    await server.wake();
  }
  const stateOf = async (id) => (await send("promise.get", { id })).promise.state;
  expect(await Promise.all(ids.map(stateOf))).toEqual(["rejected", "resolved"]);
});

test("large replays wait for the org's earlier ones, and hold up no other org", async () => {
  const waiting = { acme: Array(400).fill({}), other: [{}] };
  const { promise: ended, resolve: end } = Promise.withResolvers();
  const dispatcher = new Dispatcher({
    backend: { ready: async ({ org }, limit) => waiting[org].splice(0, limit) },
    worker: { take: async () => ({ bytes: LIMITS.promiseValueBytes, replay: () => ended }) },
    logger,
    orgOf: () => ({ suspended: false }),
  });
  dispatcher.start();
  dispatcher.wake(placement);
  await new Promise(setImmediate);
  dispatcher.wake({ ...placement, org: "other", project: "stall" });
  await new Promise(setImmediate);
  expect([waiting.acme.length, waiting.other.length]).toEqual([250, 0]);
  end();
  await expect.poll(() => waiting.acme).toEqual([]);
  await dispatcher.close();
});
