import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { scratch } from "../support/cleanup.ts";
import { serveWithClock } from "../support/durable.ts";
import { get } from "../support/http.ts";
import { NO_SPARES, run, tail } from "../support/loams.ts";
import { workerdsOf } from "../support/machine.ts";

const HOUR_MS = 3_600_000;

test("the example agent sleeps for an hour with no instance, and is metered for its CPU alone", async () => {
  const server = await serveWithClock({ env: { ...NO_SPARES, LOAMS_DURABLE_RESIDENT_SECONDS: "1" } });
  const meter = await tail(server.socket);
  const folder = join(scratch(), "desk");
  await run(["init", folder, "--template", "durable"]);
  const ticket = `${(await server.deploy(folder)).agent.replace("/fn-dev/", "/fn/")}/tickets/7`;
  await server.cli("release", "--project", "desk");
  const show = async () =>
    (await server.api("GET", "/v1/projects/desk/durable/run?id=7&environment=production")).json;

  expect((await get(ticket, { method: "POST", body: "Where is it?" })).json).toEqual({ state: "pending" });
  await expect.poll(show).toMatchObject({ replays: 1 });
  expect((await get(ticket)).json.draft).toMatch("Where is it?");
  expect((await get(`${ticket}/approve`, { method: "POST" })).status).toBe(204);
  await expect.poll(show).toMatchObject({ replays: 2 });
  const nap = (await show()).steps.at(-1);
  const wakeAt = Date.parse(nap.timeout_at);
  expect(wakeAt - Date.parse(nap.created_at)).toBeGreaterThan(HOUR_MS - 5000);

  await expect.poll(() => workerdsOf(server.pid)).toEqual([]);
  for (const leftMs of [HOUR_MS - 60_000, HOUR_MS / 2, 10_000]) {
    await server.skipTo(wakeAt - leftMs);
    await sleep(200);
    expect(await show()).toMatchObject({ state: "pending", replays: 2 });
    expect(workerdsOf(server.pid)).toEqual([]);
  }
  await server.skipTo(wakeAt);
  await expect.poll(show).toMatchObject({ state: "resolved", replays: 3 });

  // Three requests and three replays.
  await expect.poll(meter.records).toHaveLength(6);
  expect(meter.records().reduce((sum, it) => sum + it.cpu_usec, 0)).toBeLessThan(100_000);
  expect((await server.logs("desk")).map((it) => it.message)).toEqual([
    expect.stringMatching("ticket 7: A stand-in model's answer"),
    "To the customer of ticket 7: Did that help?",
  ]);
  const { stdout } = await server.attempt("durable", "show", "7", "--project", "desk", "--env", "production");
  expect(stdout).toMatch(/sleep +- +resolved +(1\.0 h|60\.0 min) +0\.0 ms/);
  expect(stdout).toMatch(/step +askModel +resolved +2\.\d s +\d+\.\d ms +"A stand-in/);
  const { text } = await server.api("GET", "/metrics");
  expect(text).toMatch('loams_durable_timers_scheduled_total{org="default",namespace="desk"} 1\n');
  expect(text).toMatch('loams_durable_promises_created_total{org="default",namespace="desk"} 7\n');
});
