import { Agent } from "node:http";
import { beforeAll, expect, test } from "vitest";
import { gate, get, times, upstream } from "../support/http.ts";
import { project, serve } from "../support/loams.ts";
import { BIN } from "../support/machine.ts";

let server;
let held;

beforeAll(async () => {
  server = await serve();
  held = await gate();
});

/** Sends `count` calls that wait at the gate. Returns their responses, once each has either been refused or got there. */
async function crowd(url, count) {
  let answered = 0;
  const calls = times(count, () => get(`${url}/proxy?url=http://${held.host}`).finally(() => answered++));
  await expect.poll(() => answered + held.waiting.length).toBe(count);
  held.open();
  return Object.groupBy(await calls, (it) => it.status);
}

async function deployIn(on, org, flags, limits = {}) {
  await on.cli("org", "create", org, "--egress", held.host, ...flags);
  const settings = { limits, network: { allow: [held.host] } };
  return on.deploy(project(org, { one: settings, two: settings }), "--org", org);
}

test("on default limits, 1,000 calls at once that wait on an upstream all succeed for 15 s", async () => {
  let waiting = 0;
  let most = 0;
  const slow = await upstream((_request, response) => {
    most = Math.max(most, ++waiting);
    setTimeout(() => response.end("x".repeat(16_384), () => waiting--), 3000);
  });
  await server.cli("org", "update", "default", "--egress", slow);
  const { app } = await server.deploy(project("crowd", { app: { network: { allow: [slow] } } }));

  const agent = new Agent({ keepAlive: true, maxFreeSockets: 1000 });
  const until = Date.now() + 15_000;
  const outcomes = new Set();
  await times(1000, async () => {
    while (Date.now() < until) {
      const { status, text } = await get(`${app}/proxy?url=http://${slow}`, { agent });
      outcomes.add(`${status} ${status === 200 ? text.length : text}`);
    }
  });
  agent.destroy();
  expect([...outcomes]).toEqual(["200 16384"]);
  expect(most).toBe(1000);
  expect((await server.activity("crowd", "app")).cold_starts).toBe(1);
});

test("calls past a function's concurrency are refused at once, and may be retried", async () => {
  const { one } = await deployIn(server, "narrow", [], { concurrency: 3 });
  const { 200: served, 429: refused } = await crowd(one, 5);
  expect([served.length, refused.length]).toEqual([3, 2]);
  expect(refused[0].headers["retry-after"]).toBe("1");
  expect(refused[0].json.error).toMatchObject({ code: "RATE_LIMITED", retryable: true });
  expect((await get(`${one}/hello`)).status).toBe(200);
});

test("an org's concurrency counts over all its functions", async () => {
  const { one, two } = await deployIn(server, "shared", ["--concurrency", "2"]);
  const first = times(2, () => get(`${one}/proxy?url=http://${held.host}`));
  await expect.poll(() => held.waiting).toHaveLength(2);
  expect((await get(`${two}/hello`)).json.error.message).toContain("quota of 2 calls at once");
  held.open();
  await first;
  expect((await get(`${two}/hello`)).status).toBe(200);
});

test("an org's rate holds, and a change to it holds at once", async () => {
  const { one } = await deployIn(server, "slow", ["--rate", "2"]);
  const statuses = async () => (await times(30, () => get(`${one}/hello`))).map((it) => it.status);
  expect(new Set(await statuses())).toEqual(new Set([200, 429]));
  await server.cli("org", "update", "slow", "--rate", "100000");
  expect(new Set(await statuses())).toEqual(new Set([200]));
});

test("an instance takes only the calls that its memory has room for", async () => {
  const { one } = await deployIn(server, "small", [], { memory_mb: 64 });
  const { 200: served, 429: refused } = await crowd(one, 300);
  expect([served.length, refused.length]).toEqual([256, 44]);
  expect(refused[0].json.error.message).toContain("memory_mb");
});

test("with few descriptors, calls are refused and nothing dies", async () => {
  const tight = await serve({
    command: ["sh", "-c", 'ulimit -n 512; exec "$@"', "sh", process.execPath, BIN],
  });
  const { one } = await deployIn(tight, "tight", []);
  const byStatus = await crowd(one, 140);
  expect(Object.keys(byStatus)).toEqual(["200", "429"]);
  expect((await tight.activity("tight", "one")).cold_starts).toBe(1);
});
