/** A gateway's remote runner and its nodes, in one process. */
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import * as fc from "fast-check";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { buildProject } from "../../builder/build.ts";
import { loadProject } from "../../builder/project.ts";
import { unpackArtifact } from "../../model/artifact.ts";
import { LoamsError } from "../../model/errors.ts";
import { burstOf, forTest, revisionOf } from "../../model/revision.ts";
import { RunnerError } from "../../runners/runner.ts";
import { built, call } from "../conformance/contract.ts";
import { appProject } from "../support/apps.ts";
import { watchBuffers } from "../support/back-pressure.ts";
import { atEnd } from "../support/cleanup.ts";
import { connectedTo, gatewayTo, startNode } from "../support/hop.ts";
import { times } from "../support/http.ts";

const USAGE = { cpuUsec: 7, cpuEstimated: false, compileUsec: 0, overheadUsec: 0 };

/** Takes the whole request, and gives the whole response. */
function exchange(runner, revision, request, { wantsMore = true, wallMs = 30_000 } = {}) {
  const seen = { chunks: [] };
  const context = {
    invocationId: randomUUID(),
    revisionId: revision.id,
    trigger: { type: "http" },
    deadline: Date.now() + wallMs,
    caller: null,
    lineage: [],
    traceparent: null,
  };
  const whole = { method: "GET", scheme: "http", target: "/", body: null, ...request };
  const invocation = runner.invoke(
    context,
    { ...whole, headers: ["host", "a", ...(request.headers ?? [])] },
    {
      head: (status, _text, headers) => Object.assign(seen, { status, headers }),
      data: (chunk) => seen.chunks.push(Buffer.from(chunk)) && wantsMore,
      end: (trailers) => Object.assign(seen, { trailers, bytes: Buffer.concat(seen.chunks) }),
      fail: (error) => Object.assign(seen, { error }),
    },
  );
  return { seen, context, invocation, done: invocation.settled.then((it) => Object.assign(seen, it)) };
}

/** A runner that holds each call until the test ends it. */
function heldRunner() {
  const residents = new Map();
  const runner = {
    calls: [],
    told: [],
    async deploy({ id }) {
      runner.told.push("deploy");
      residents.set(id, { revisionId: id, instances: 1, bytes: 1, starts: 1 });
    },
    retire({ id }) {
      runner.told.push("retire");
      residents.set(id, { ...residents.get(id), instances: 0 });
    },
    async undeploy({ id }) {
      runner.told.push("undeploy");
      residents.delete(id);
    },
    invoke(context, request, sink) {
      const { promise: settled, resolve } = Promise.withResolvers();
      const settle = () => resolve({ started: true, usage: USAGE });
      const answer = (body = "") => {
        sink.head(200, "OK", []);
        sink.data(Buffer.from(body));
        sink.end([]);
      };
      const refuse = (kind) => {
        sink.fail(new RunnerError(kind, "No room", { started: false }));
        resolve({ started: false });
      };
      const held = { context, request, answer, settle, refuse, end: (body) => settle(answer(body)) };
      runner.calls.push(held);
      runner.onCall?.(held);
      return { resume() {}, cancel: settle, cpuUsec: () => 3, settled };
    },
    health: async () => ({ healthy: true, detail: "", residents: [...residents.values()] }),
    close: async () => {},
  };
  return runner;
}

/** Stands between a gateway and a node, so that the wire can be cut or frozen. */
async function wireTo({ member }) {
  const sockets = [];
  const wire = { isFrozen: false, cut: () => sockets.splice(0).map((socket) => socket.destroy()) };
  const server = createServer((near) => {
    const far = connect(member.port, member.host);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.push(from.on("error", () => {}).on("data", (chunk) => wire.isFrozen || to.write(chunk)));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  atEnd(() => server.close() && wire.cut());
  return Object.assign(wire, { member: { ...member, port: server.address().port } });
}

describe("with runners that the test drives", () => {
  let plain;
  let artifact;
  beforeAll(async () => {
    [plain, artifact] = await built();
  });

  function revisionWith({ concurrency = 1000, ...settings } = {}) {
    const { id: _, org, project, environment, function: name, version, contract, ...rest } = plain;
    const development = { ...rest, limits: { ...rest.limits, concurrency }, ...settings };
    const fn = { name, version, contract, environments: { development } };
    return revisionOf({ org, project: `p${randomUUID()}`, environment }, fn);
  }

  async function cluster(count, settings, parts) {
    const nodes = await times(count, () => startNode({ runner: heldRunner(), ...parts }));
    const [gateway, revision] = [await connectedTo(nodes), revisionWith(settings)];
    await gateway.deploy(revision, artifact);
    const [warm, cold] = nodes.toSorted((a, b) => b.runner.told.length - a.runner.told.length);
    const held = () => nodes.flatMap((node) => node.runner.calls);
    const holding = (calls) => expect.poll(() => held().length, { interval: 5 }).toBe(calls);
    return { nodes, gateway, revision, warm, cold, held, holding };
  }

  test("gateways agree on a cold function's node, and a burst starts it there alone", async () => {
    const { nodes, gateway, held, holding } = await cluster(4);
    const [other, revision] = [await connectedTo(nodes.toReversed()), revisionWith()];
    for (const node of nodes) node.runner.told.length = 0;
    for (const runner of [gateway, other]) runner.adopt(revision);
    const done = times(40, (i) => call(i % 2 ? gateway : other, revision, "/").done);
    await holding(40);
    expect(nodes.flatMap((node) => node.runner.told)).toEqual(["deploy"]);
    for (const it of held()) it.end("ok");
    expect(await done).toMatchObject(Array(40).fill({ text: "ok", started: true, usage: USAGE }));
  });

  test("a function spreads from a node that stays saturated", async () => {
    const loads = [0, 0];
    const nodes = await times(2, (i) =>
      startNode({
        runner: heldRunner(),
        beatMs: 100,
        readCpu: () => ({ busy: loads[i], processors: 2 + 4 * i }),
      }),
    );
    const [gateway, revision] = [await connectedTo([nodes[0]]), revisionWith()];
    await gateway.deploy(revision, artifact);
    gateway.setNodes(nodes);
    for (const { runner } of nodes) runner.onCall = (held) => held.end();
    await expect.poll(() => gateway.cpuLoad()).toEqual({ busy: 0, processors: 8 });
    await times(5, () => call(gateway, revision, "/").done);
    expect(nodes[1].runner.told).toEqual([]);
    loads[0] = 1;
    await expect.poll(() => call(gateway, revision, "/").done.then(() => nodes[1].settled.length)).toBe(1);
    expect(gateway.cpuLoad()).toEqual({ busy: 0.25, processors: 8 });
    expect((await gateway.health()).residents).toEqual([
      { revisionId: revision.id, instances: 2, bytes: 2, starts: 2 },
    ]);
  });

  test("full nodes refuse and leave the body whole, and an answered call gives up its place", async () => {
    const { gateway, revision, warm, cold, held, holding } = await cluster(2, { concurrency: 1 });
    call(gateway, revision, "/");
    await holding(1);
    cold.runner.onCall = async (it) => it.request.body && it.answer(await text(it.request.body));
    const spilt = call(gateway, revision, "/", { body: "whole" });
    await expect.poll(() => spilt.seen).toMatchObject({ text: "whole", events: ["head", "data", "end"] });
    call(gateway, revision, "/");
    await holding(3);

    const body = Readable.from([Buffer.from("kept")]);
    const refused = await call(gateway, revision, "/", { body }).done;
    expect(refused).toMatchObject({ started: false, error: { kind: "Throttled", started: false } });
    expect([body.readableDidRead, await text(body)]).toEqual([false, "kept"]);

    const apart = forTest(revision, "t1");
    await gateway.deploy(apart);
    call(gateway, apart, "/");
    await holding(4);
    for (const it of held()) it.end();
    await expect.poll(() => warm.settled.length + cold.settled.length).toBe(4);
  });

  test("a runner's own refusal leaves the body for the next node, unless it has read some", async () => {
    const { gateway, revision, warm, cold } = await cluster(2);
    warm.runner.onCall = (it) => setImmediate(it.refuse, "NotProvisioned");
    cold.runner.onCall = async (it) => it.end(await text(it.request.body));
    expect((await call(gateway, revision, "/", { body: "again" }).done).text).toBe("again");
    for (const { runner } of [warm, cold])
      runner.onCall = (it) => it.request.body.once("data", () => it.refuse("Throttled"));
    const { error } = await call(gateway, revision, "/", { body: "once" }).done;
    expect([error.kind, warm.runner.calls.length + cold.runner.calls.length]).toEqual(["Throttled", 3]);
  });

  test("when all nodes have just been full, a call asks only two", async () => {
    const { nodes, gateway, revision, held } = await cluster(6);
    for (const { runner } of nodes) runner.onCall = (it) => it.refuse("Throttled");
    const asked = async () => {
      const before = held().length;
      expect((await call(gateway, revision, "/").done).error.kind).toBe("Throttled");
      return held().length - before;
    };
    expect(await asked()).toBe(6);
    await expect.poll(asked).toBe(2);
  });

  test("calls share streams, and none gets what is left of another's upload, answer or cancel", async () => {
    const node = await startNode({ runner: heldRunner() });
    const paths = [];
    node.host.server.on("stream", (_stream, headers) => paths.push(headers[":path"]));
    const [gateway, revision] = [await connectedTo([node]), revisionWith({})];
    await gateway.deploy(revision, artifact);
    let former;
    node.runner.onCall = async (it) => {
      const { target, body } = it.request;
      former?.answer("stray");
      if (target.endsWith("/cancelled")) return;
      if (target.endsWith("/glanced")) await once(body, "readable");
      it.end(target + (target.endsWith("/read") ? await text(body) : ""));
      former = it;
    };
    const anyCall = fc.record({
      fate: fc.constantFrom("plain", "read", "glanced", "unread", "cancelled"),
      size: fc.constantFrom(1, 100_000, 600_000),
    });
    let serial = 0;
    const inTurn = async (calls) => {
      for (const { fate, size } of calls) {
        const target = `/${serial++}/${fate}`;
        const upload = String(serial % 10).repeat(size);
        const body = ["plain", "cancelled"].includes(fate) ? null : Readable.from([Buffer.from(upload)]);
        const { invocation, done } = exchange(gateway, revision, { method: "POST", target, body });
        if (fate === "cancelled") invocation.cancel();
        const { bytes } = await done;
        const wanted = fate === "cancelled" ? undefined : target + (fate === "read" ? upload : "");
        expect(bytes?.toString() === wanted, target).toBe(true);
      }
    };
    await inTurn(Array(20).fill({ fate: "plain" }));
    expect(paths.filter((it) => it === "/v1/call")).toHaveLength(1);
    await fc.assert(fc.asyncProperty(fc.array(anyCall, { maxLength: 8 }), inTurn), { numRuns: 60 });
    await node.host.drain();
  });

  test("6,000 calls wait on one node, and are answered", async () => {
    const { gateway, revision, held, holding } = await cluster(1, { concurrency: 6000 });
    const done = times(6000, () => call(gateway, revision, "/").done);
    await holding(6000);
    for (const it of held()) it.end("ok");
    expect((await done).filter((it) => it.text === "ok" && it.usage)).toHaveLength(6000);
  });

  test("a draining node finishes its calls and their work, and gets no more", async () => {
    const { gateway, revision, warm, cold, holding } = await cluster(2);
    const first = exchange(gateway, revision, {});
    await holding(1);
    let isDrained = false;
    const drained = warm.host.drain().then(() => (isDrained = true));
    cold.runner.onCall = (it) => it.end("moved");
    expect((await call(gateway, revision, "/").done).text).toBe("moved");
    expect(gateway.nodes().find((it) => it.id === warm.member.id)).toMatchObject({
      draining: true,
      calls: 1,
    });

    gateway.setNodes([cold]);
    warm.runner.calls[0].answer();
    await expect.poll(() => first.seen.trailers).toEqual([]);
    const inFlight = warm.host.callOf(first.context.invocationId);
    expect(inFlight).toMatchObject({ origin: "gateway", revision });
    expect([inFlight.cpuUsec(), isDrained]).toEqual([3, false]);
    warm.runner.calls[0].settle();
    await drained;
    expect((await first.done).usage).toEqual(USAGE);
    expect(warm.host.callOf(first.context.invocationId)).toBeUndefined();
  });

  test("while every node drains, a call waits for a successor that the gateway has yet to hear of", async () => {
    const { gateway, revision, warm } = await cluster(1);
    const successor = await startNode({ runner: heldRunner() });
    successor.runner.onCall = (it) => it.end("moved");
    await warm.host.drain();
    await expect.poll(() => gateway.nodes()).toMatchObject([{ draining: true }]);
    const { done } = call(gateway, revision, "/");
    gateway.setNodes([warm, successor]);
    expect((await done).text).toBe("moved");
  });

  test.each(["cut", "frozen"])(
    "a connection that is %s fails its calls once, and is made again",
    async (how) => {
      const nodes = await times(2, () => startNode({ runner: heldRunner(), beatMs: 150 }));
      const [wire, revision] = [await wireTo(nodes[0]), revisionWith({ concurrency: 1 })];
      const gateway = await connectedTo([wire], { beatMs: 150 });
      await gateway.deploy(revision, artifact);
      gateway.setNodes([wire, nodes[1]]);
      await expect.poll(() => gateway.cpuLoad().processors).toBe(4);
      const [lost, kept] = [call(gateway, revision, "/"), call(gateway, revision, "/")];
      await expect.poll(() => nodes.map((node) => node.runner.calls.length)).toEqual([1, 1]);

      if (how === "cut") wire.cut();
      else wire.isFrozen = true;
      await expect.poll(() => nodes[0].settled).toMatchObject([{ revision, usage: USAGE }]);
      await expect.poll(() => lost.seen.events).toEqual(["fail"]);
      wire.isFrozen = false;
      wire.cut();
      expect(await lost.done).toMatchObject({ started: true, error: { kind: "Provider", started: true } });
      await expect.poll(() => gateway.cpuLoad().processors).toBe(4);
      nodes[0].runner.onCall = (it) => it.end("back");
      expect((await call(gateway, revision, "/").done).text).toBe("back");
      nodes[1].runner.calls[0].end("kept");
      expect([(await kept.done).text, nodes[1].runner.calls.length]).toEqual(["kept", 1]);
    },
  );

  test("a node whose key is another gets nothing", async () => {
    const { member, runner } = await startNode({ runner: heldRunner() });
    const warnings = [];
    const logger = { warn: (_fields, message) => warnings.push(message) };
    const gateway = gatewayTo([{ member: { ...member, key: randomBytes(32) } }], { logger });
    await expect(gateway.deploy(plain, artifact)).rejects.toMatchObject({ kind: "NotProvisioned" });
    gateway.adopt(plain);
    expect(await call(gateway, plain, "/").done).toMatchObject({
      started: false,
      error: { kind: "NotProvisioned" },
    });
    expect([runner.told, warnings]).toEqual([[], ["A node can't be reached"]]);
    expect(gateway.nodes()).toMatchObject([{ id: member.id, connected: false }]);
  });

  test("a node catches up with the store, then checks each revision and call for itself", async () => {
    const store = { position: 0, isSuspended: false };
    const node = await startNode({
      runner: heldRunner(),
      catchUp: (position) =>
        position > store.position ? Promise.resolve().then(() => (store.isSuspended = true)) : undefined,
      check() {
        if (store.isSuspended) throw new LoamsError("FORBIDDEN", "The org is suspended");
      },
    });
    let position = 0;
    const gateway = await connectedTo([node], { position: () => position });
    const bursting = burstOf(revisionWith({ runner: "lambda", burst: "supervisor" }));
    await gateway.deploy(bursting, artifact);
    for (const changed of [{ vars: { A: "b" } }, { org: "other" }, { home: "knative" }, { burst: "lambda" }])
      await expect(gateway.deploy({ ...bursting, ...changed })).rejects.toThrow("not the hash");
    await expect(gateway.deploy({ ...bursting, limits: {} })).rejects.toThrow("does not understand");

    position = 1;
    const refused = await call(gateway, bursting, "/").done;
    expect(refused).toMatchObject({ started: false, error: { message: "The org is suspended" } });
    await expect(gateway.deploy(plain)).rejects.toMatchObject({ code: "FORBIDDEN" });
    expect([node.runner.told, node.runner.calls]).toEqual([["deploy"], []]);
  });

  test("a node retires what is not served, loads it again if it is, and removes it once long unused", async () => {
    let isServed = false;
    const { gateway, revision, warm } = await cluster(1, {}, { beatMs: 2, isServed: () => isServed });
    const { runner } = warm;
    runner.onCall = (it) => it.end("ok");
    await expect.poll(() => runner.told, { interval: 2 }).toEqual(["deploy", "retire"]);
    isServed = true;
    await expect.poll(async () => (await call(gateway, revision, "/").done).text).toBe("ok");
    expect(runner.told.slice(-1)).toEqual(["deploy"]);
    warm.host.retire([revision]);
    await expect.poll(() => runner.told.slice(-2)).toEqual(["retire", "undeploy"]);
    await expect.poll(async () => (await gateway.health()).residents).toEqual([]);
  });
});

describe("with supervisors", () => {
  let nodes;
  let gateway;
  let revision;
  beforeAll(async () => {
    nodes = await times(2, () => startNode({ redact: (_revision, said) => said.replace("hunter2", "***") }));
    gateway = await connectedTo(nodes);
    const pair = await built();
    await gateway.deploy(...pair);
    [revision] = pair;
  });

  test("a slow reader holds its function back, stalls nobody, and still meets its deadline", async () => {
    const buffered = watchBuffers();
    const slow = exchange(gateway, revision, { target: "/endless" }, { wantsMore: false });
    onTestFinished(() => slow.invocation.cancel());
    await expect.poll(() => slow.seen.status).toBe(200);
    const produced = async () => Number((await call(gateway, revision, "/produced").done).text);
    expect(await buffered(produced)).toBeLessThan(4 << 20);
    const held = await produced();
    await expect.poll(() => Promise.resolve(slow.invocation.resume()).then(produced)).toBeGreaterThan(held);
    slow.invocation.cancel();
    expect((await slow.done).usage.cpuUsec).toBeGreaterThan(0);

    const late = await exchange(gateway, revision, { target: "/endless" }, { wantsMore: false, wallMs: 500 })
      .done;
    expect(late).toMatchObject({ error: { kind: "DeadlineExceeded", started: true }, usage: {} });
  });

  test("an upload goes no faster than it is read, arrives whole, and is not taken for whole if it breaks", async () => {
    let sent = 0;
    const chunks = function* (count) {
      for (sent = 0; sent < count; sent++) yield Buffer.alloc(65_536);
    };
    const upload = (count) => Readable.from(chunks(count), { objectMode: false });
    const buffered = watchBuffers();
    const unread = call(gateway, revision, "/ignore/20000", { body: upload(10_000) });
    onTestFinished(() => unread.invocation.cancel());
    await expect.poll(() => sent).toBeGreaterThan(0);
    expect(await buffered(() => sent * 65_536)).toBeLessThan(4 << 20);
    unread.invocation.cancel();
    expect((await unread.done).usage).toBeDefined();
    expect((await call(gateway, revision, "/count", { body: upload(100) }).done).text).toBe("6553600");

    const body = new PassThrough();
    const broken = call(gateway, revision, "/count", { body: body.once("resume", () => body.destroy()) });
    expect((await broken.done).events).toEqual(["fail"]);
  });

  test("code that does not load for a call is explained in its log, and not to the caller", async () => {
    const [faulty, artifact] = await built({
      source: 'throw new Error("hunter2");\nexport default { fetch() {} };',
    });
    await expect(gateway.deploy(faulty, artifact)).rejects.toThrow("Error: ***");
    gateway.adopt(faulty);
    for (const _ of [1, 2]) {
      const { error } = await call(gateway, faulty, "/").done;
      expect(error).toMatchObject({
        kind: "NotProvisioned",
        started: false,
        message: expect.stringContaining("loams logs"),
      });
    }
    expect(nodes.flatMap((node) => node.logged)).toEqual([
      expect.stringMatching(/^Function "app" did not start: .*\*\*\*/),
    ]);
  });

  test("a WebSocket's frames go both ways", async () => {
    const [chat, artifact] = await built({
      source: `export default { fetch() {
        const [client, server] = Object.values(new WebSocketPair());
        server.accept();
        server.addEventListener("message", ({ data }) => server.send(data + "!"));
        return new Response(null, { status: 101, webSocket: client });
      } };`,
    });
    await gateway.deploy(chat, artifact);
    const frames = new PassThrough();
    const headers = ["sec-websocket-version", "13", "sec-websocket-key", randomBytes(16).toString("base64")];
    const { seen, invocation, done } = exchange(gateway, chat, { headers, frames, isUpgrade: true });
    frames.write(Buffer.from([0x81, 0x82, 0, 0, 0, 0, ...Buffer.from("hi")]));
    await expect.poll(() => Buffer.concat(seen.chunks).toString("latin1")).toBe("\x81\x03hi!");
    invocation.cancel();
    expect(await done).toMatchObject({ status: 101, started: true, usage: {} });
  });

  test("gRPC is duplex, with raw header lines and trailers", async () => {
    const source = `import { createServer } from "node:http2";
      createServer((request, response) => {
        response.writeHead(200, { "x-heard": request.headers["x-said"] ?? "" }).addTrailers({ "grpc-status": "0" });
        request.pipe(response);
      }).listen(process.env.PORT);`;
    const folder = appProject("shop", { rpc: { entry: "h2.js", protocol: "h2c" } }, { "h2.js": source });
    const { snapshot, artifacts } = await buildProject(loadProject(folder));
    const rpc = revisionOf(
      { org: "acme", project: "shop", environment: "development" },
      snapshot.functions[0],
    );
    await gateway.deploy(rpc, unpackArtifact(artifacts.get(rpc.version)));
    const body = new PassThrough();
    const request = { method: "POST", headers: ["x-said", "caf\xe9"], body, isGrpc: true };
    const { seen, done } = exchange(gateway, rpc, request);
    body.write("one ");
    await expect.poll(() => String(seen.chunks)).toBe("one ");
    body.end("two");
    const { headers, bytes, trailers } = await done;
    expect([headers.slice(0, 2), String(bytes), trailers]).toEqual([
      ["x-heard", "caf\xe9"],
      "one two",
      ["grpc-status", "0"],
    ]);

    // An app that is retired loses its files, and a late call brings it back.
    gateway.retire(rpc);
    await expect
      .poll(async () => (await gateway.health()).residents.map((it) => it.revisionId))
      .not.toContain(rpc.id);
    expect((await call(gateway, rpc, "/", { body: "late" }).done).text).toBe("late");
  });
});
