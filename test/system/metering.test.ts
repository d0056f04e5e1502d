import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "vitest";
import { gate, get, times } from "../support/http.ts";
import { NO_SPARES, project, serve, tail } from "../support/loams.ts";
import { descendantsOf, lacks, scopesOf } from "../support/machine.ts";

const totalOf = (records) =>
  records.reduce((sum, it) => sum + it.cpu_usec + it.compile_usec + it.overhead_usec, 0);

describe.each([
  ["a cgroup", "true"],
  ["/proc", "false"],
])("CPU time read from %s", (_source, cgroups) => {
  let server;
  let meter;
  let urls;

  beforeAll(async () => {
    server = await serve({ env: { LOAMS_CGROUPS: cgroups } });
    meter = await tail(server.socket);
    urls = await server.deploy(project("shop"));
  });

  test("a call that waits 2 s is recorded with under 20 ms", async () => {
    const record = await meter.recordOf((await get(`${urls.app}/wait/2000`)).id);
    expect(record).toMatchObject({
      org: "default",
      namespace: "shop",
      function: "app",
      runner: "",
      cpu_estimated: false,
    });
    expect(record.end_unix_ms - record.start_unix_ms).toBeGreaterThanOrEqual(1990);
    expect(record.cpu_usec).toBeGreaterThan(0);
    expect(record.cpu_usec).toBeLessThan(20_000);
  });

  test("and still so beside 200 heavy calls, whether it comes before them or among them", async () => {
    const waiters = [get(`${urls.app}/wait/2000`)];
    const heavies = times(200, () => get(`${urls.app}/burn/3`));
    for (let i = 0; i < 8; i++) waiters.push(await sleep(100).then(() => [get(`${urls.app}/wait/2000`)]));
    const recordsOf = async (calls) => Promise.all((await calls).map(({ id }) => meter.recordOf(id)));

    const heavy = await recordsOf(heavies);
    const waiting = await recordsOf(Promise.all(waiters.flat()));
    expect(Math.max(...waiting.map((it) => it.cpu_usec))).toBeLessThan(20_000);
    expect(waiting[0].cpu_estimated).toBe(true);
    expect(totalOf(heavy)).toBeGreaterThan(500_000);
  });
});

test.skipIf(lacks("cgroup CPU"))("the records add up to within 2% of the cgroup's count", async () => {
  const server = await serve({ env: NO_SPARES });
  const meter = await tail(server.socket);
  const { app } = await server.deploy(project("shop"));
  const paths = ["/hello", "/burn/2", "/wait/100", "/later/1", "/throw", "/ticks/2"];
  await times(300, (i) => get(app + paths[i % paths.length]));
  for (const path of paths) await get(app + path);
  await expect.poll(meter.records).toHaveLength(306);

  const stats = scopesOf(descendantsOf(server.pid)).flatMap((scope) => {
    const stat = Promise.try(() => readFileSync(join(scope, "cpu.stat"), "utf8"));
    return stat.catch(() => "");
  });
  const counted = Number(/usage_usec (\d+)/.exec((await Promise.all(stats)).join(""))[1]);
  expect(Math.abs(totalOf(meter.records()) / counted - 1)).toBeLessThan(0.02);
});

test("a quiet stream outlives busy calls that together use many times its CPU limit", async () => {
  const server = await serve();
  const meter = await tail(server.socket);
  const held = await gate();
  await server.cli("org", "update", "default", "--egress", held.host);
  const { app } = await server.deploy(
    project("shop", { app: { limits: { cpu_ms: 200 }, network: { allow: [held.host] } } }),
  );

  const quiet = get(`${app}/events?url=http://${held.host}`);
  await expect.poll(() => held.waiting).toHaveLength(1);
  const busy = await times(200, () => get(`${app}/burn/2`));
  held.open();
  expect(busy.filter((it) => it.status !== 200)).toEqual([]);
  expect((await quiet).text).toContain("through");
  await expect.poll(meter.records).toHaveLength(201);
  expect(totalOf(meter.records())).toBeGreaterThan(2 * 200_000);
});
