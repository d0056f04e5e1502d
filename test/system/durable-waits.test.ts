/** What a run holds while it waits, and what it survives. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "vitest";
import { scratch } from "../support/cleanup.ts";
import {
  durableAt,
  durableProject,
  letReach,
  serveWithClock,
  shown,
  WORKFLOWS,
  waitsAt,
  witness,
} from "../support/durable.ts";
import { NO_SPARES, run, serve } from "../support/loams.ts";
import { isAlive, workerdsOf } from "../support/machine.ts";

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const EAGER = {
  ...NO_SPARES,
  LOAMS_DURABLE_RESIDENT_SECONDS: "1",
  LOAMS_KEEP_DEPLOYMENTS: "2",
  LOAMS_ARTIFACT_GRACE_SECONDS: "0",
};

let seen;
beforeAll(async () => {
  seen = await witness();
});

describe("under a clock that the test moves", () => {
  let server;
  beforeAll(async () => {
    server = await serveWithClock({ env: EAGER });
    await letReach(server, seen);
  });

  test("retention keeps a sleeping run's deployment, and lets it go afterwards", async () => {
    const deploy = (version) =>
      server.deploy(durableProject("shop", seen, { source: WORKFLOWS.replace('"first"', `"${version}"`) }));
    const kept = async () =>
      (await server.api("GET", "/v1/projects/shop/deployments")).json.map((it) => it.id);
    const first = await deploy("first");
    const durable = durableAt(first.app);
    await durable.start("nap", "long", 30 * DAY_MS);
    await waitsAt(server, "shop", "long", "sleep");
    for (const version of ["b", "c", "d"]) await deploy(version);
    expect(await kept()).toEqual([expect.any(String), expect.any(String), first.id]);
    await server.skip(30 * DAY_MS);
    expect((await durable.end("long")).value).toEqual(["before@first", "after@first", "child@first"]);
    await deploy("e");
    expect(await kept()).not.toContain(first.id);
  });

  test("a replay that passes its CPU limit is marked as failing, and tried again", async () => {
    await server.deploy(durableProject("hot", seen, { limits: { cpu_ms: 50 } }));
    await server.api("POST", "/v1/projects/hot/durable/runs", { name: "spin", id: "spin" });
    await expect.poll(async () => (await shown(server, "hot", "spin")).replays).toBeGreaterThan(1);
    expect(await shown(server, "hot", "spin")).toMatchObject({
      state: "pending",
      failure: expect.stringMatching("CPU_LIMIT"),
    });
    await server.cli("durable", "cancel", "spin", "--project", "hot");
  });

  // Its instance lives on, so the runner adds no pause of its own, which would be by the real clock.
  test("a replay that keeps failing is paused for longer each time, and then rejected", async () => {
    await server.deploy(durableProject("stuck", seen));
    await server.api("POST", "/v1/projects/stuck/durable/runs", { name: "stall", id: "stall" });
    const show = () => shown(server, "stuck", "stall");
    const notes = async () =>
      (await server.logs("stuck")).flatMap((it) => /^stall "stall" is (.*?): /.exec(it.message)?.[1] ?? []);
    const pauses = [0.25, 0.5, 1, 2, 4, 8, 16, 32, 64];
    for (const [before, seconds] of pauses.entries()) {
      // The note is written once the pause has begun, so the clock can't be moved too early.
      await expect.poll(async () => (await notes()).length).toBeGreaterThan(before);
      await server.skip(seconds * 1000);
    }
    await expect.poll(show).toMatchObject({ state: "rejected", replays: 10 });
    await expect.poll(notes).toEqual([...pauses.map((it) => `replayed in ${it} s`), "rejected"]);
  });

  test("a suspended org's runs wait until it is resumed", async () => {
    const durable = durableAt((await server.deploy(durableProject("idle", seen))).app);
    await durable.start("nap", "held", HOUR_MS);
    await waitsAt(server, "idle", "held", "sleep");
    await server.api("PATCH", "/v1/orgs/default", { suspended: true });
    await server.skip(HOUR_MS);
    await sleep(300);
    expect(await shown(server, "idle", "held")).toMatchObject({ replays: 1, failure: null });
    await server.api("PATCH", "/v1/orgs/default", { suspended: false });
    expect((await durable.end("held")).state).toBe("resolved");
  });
});

describe("kill -9", () => {
  const STEPS = ["a", "b", "c", "d"];
  const STYLES = ["chain", "asyncChain"];
  const FINISHED = { state: "resolved", value: STEPS.map((it) => `${it}@first`) };
  const data = scratch();
  let server;
  const start = (name, id, ...args) =>
    server.api("POST", "/v1/projects/shop/durable/runs", { name, id, args });
  const end = (id) => durableAt(`${server.url}/fn-dev/shop/app`).end(id);

  beforeAll(async () => {
    server = await serve({ data });
    await letReach(server, seen);
    await server.deploy(durableProject("shop", seen));
  });

  /** Holds a run of each style at each boundary: one step is recorded, and the next has begun. */
  async function holdAtEachStep(label) {
    const runs = STYLES.flatMap((name) =>
      STEPS.map((step) => ({ name, step, id: `${label}-${name}-${step}` })),
    );
    const held = new Set();
    seen.onVisit = (id, step) =>
      !held.has(id) && id.endsWith(`-${step}`) && held.add(id) && new Promise(() => {});
    await Promise.all(runs.map(({ name, id }) => start(name, id)));
    await start("nap", `${label}-asleep`, 60_000);
    await start("approval", `${label}-waiting`, 60_000);
    const waits = [
      await waitsAt(server, "shop", `${label}-asleep`, "sleep"),
      await waitsAt(server, "shop", `${label}-waiting`, "promise"),
    ];
    await expect.poll(() => held.size).toBe(runs.length);
    return async () => {
      for (const { id } of waits)
        await server.api("POST", "/v1/projects/shop/durable/settlements", {
          id,
          state: "resolved",
          value: 1,
        });
      for (const { id, step } of runs) {
        expect(await end(id)).toEqual(FINISHED);
        expect(seen.visitsOf(id)).toEqual([...STEPS, step].sort());
      }
      expect((await end(`${label}-waiting`)).value).toEqual({ answer: 1 });
      expect((await end(`${label}-asleep`)).state).toBe("resolved");
      expect(seen.visitsOf(`${label}-asleep`)).toEqual(["before", "after", "child"]);
    };
  }

  async function restart() {
    const instances = workerdsOf(server.pid);
    await server.stop("SIGKILL");
    await expect.poll(() => instances.filter(isAlive)).toEqual([]);
    server = await serve({ data });
  }

  test("of the instance at every step boundary repeats only the step that was under way", async () => {
    const expectFinished = await holdAtEachStep("instance");
    for (const pid of workerdsOf(server.pid)) process.kill(pid, "SIGKILL");
    await expectFinished();
  });

  test("of the server at every step boundary does the same", async () => {
    const expectFinished = await holdAtEachStep("server");
    await restart();
    await expectFinished();
  });

  test("of the server amid many runs loses no start and repeats no recorded step", async () => {
    const ids = Array.from({ length: 40 }, (_, i) => `amid-${i}`);
    const { promise: halfway, resolve } = Promise.withResolvers();
    let visits = 0;
    seen.onVisit = () => ++visits === 70 && resolve();
    await Promise.all([halfway, ...ids.map((id, i) => start(STYLES[i % 2], id))]);
    await restart();
    for (const id of ids) {
      expect(await end(id)).toEqual(FINISHED);
      // A step begins only once the one before is recorded, so all but the latest were.
      expect(seen.visitsOf(id).join("")).toMatch(/^(aabcd|abbcd|abccd|abcdd?)$/);
    }
  });

  test("a backup holds the runs that sleep", async () => {
    await start("approval", "saved", 600_000);
    const { id } = await waitsAt(server, "shop", "saved", "promise");
    const [file, restored] = [join(scratch(), "backup"), scratch()];
    await server.cli("backup", "--out", file);
    expect(
      (
        await run(["restore", file, "--data", restored], {
          env: { LOAMS_SECRETS_KEY: join(data, "secrets.key") },
        })
      ).status,
    ).toBe(0);
    const copy = await serve({ data: restored, env: { LOAMS_SECRETS_KEY: join(data, "secrets.key") } });
    const durable = durableAt(`${copy.url}/fn-dev/shop/app`);
    await durable.resolve(id, "later");
    expect((await durable.end("saved")).value).toEqual({ answer: "later" });
  });
});
