import { Redis } from "ioredis";
import { beforeAll, describe, expect, test } from "vitest";
import { lacksBackends, startBackends } from "../support/backends.ts";
import { clusterOn, clusterProject, membersOf, nodesReach, through } from "../support/cluster.ts";
import { witness } from "../support/durable.ts";
import { get } from "../support/http.ts";
import { LOCAL_LAMBDA } from "../support/lambda.ts";
import { steadyLoad } from "../support/load.ts";
import { query } from "../support/postgres.ts";
import { setSecret } from "../support/secrets.ts";

/** The same rule in three spellings, by which their ticks are told apart. */
const RULES = ["* * * * *", "*/1 * * * *", "0-59 * * * *"];
const SCHEDULES = Object.fromEntries(
  RULES.map((cron, i) => [`s${i}`, { function: "app", cron, environments: ["development"] }]),
);
const PATIENT = { timeout: 90_000 };

// The tests are one story: the load runs from the first until it is audited.
describe.skipIf(lacksBackends())("a cluster under load", { timeout: 150_000 }, () => {
  let stores;
  let cluster;
  let seen;
  let gateways;
  let nodes;
  let workers;
  let load;
  let app;
  /** Has room for one call on each node, and may burst. */
  let narrow;
  /** Is not called until the database is down. */
  let unused;
  const urls = new Set();

  /** Visits to the witness that `isHeld` picks wait here. */
  const held = [];
  let isHeld = () => false;
  const letGo = () => {
    isHeld = () => false;
    for (const { resolve } of held.splice(0)) resolve();
  };
  let holds = 0;
  async function hold(url) {
    const id = `held-${holds++}`;
    isHeld = (_kind, name) => name === id;
    const status = get(`${url}/call/${id}`).then(
      (it) => it.status,
      () => 0,
    );
    await expect.poll(() => held.map((it) => it.name)).toContain(id);
    return { status };
  }

  beforeAll(async () => {
    [stores, seen] = await Promise.all([startBackends(), witness()]);
    seen.onVisit = (kind, name) =>
      isHeld(kind, name) && new Promise((resolve) => held.push({ kind, name, resolve }));
    cluster = clusterOn(stores, { args: LOCAL_LAMBDA });
    [gateways, nodes, workers] = await Promise.all(
      [cluster.gateway, cluster.node, cluster.worker].map((make) => Promise.all([make(), make()])),
    );
    await nodesReach(2, ...gateways);
    const [a, b] = gateways;
    await a.api("PATCH", "/v1/orgs/default", { policy: { egress: [seen.host], burst_concurrency: 5 } });
    await setSecret(a, "unused", "KEY", "kept-in-memory");
    const deploy = async (name, settings) => (await a.deploy(clusterProject(name, seen, settings))).app;
    const plain = { durable: undefined, subscriptions: [] };
    app = await deploy("busy", { schedules: SCHEDULES, limits: { wall_ms: 20_000 } });
    narrow = await deploy("narrow", { ...plain, limits: { concurrency: 1 }, burst: "lambda" });
    unused = await deploy("unused", { ...plain, secrets: ["KEY"] });
    await b.api("GET", "/v1/orgs");
    for (const gateway of gateways) urls.add(through(gateway, app));
    load = steadyLoad(urls, seen);
  }, 180_000);

  test("a node that is killed takes only its own calls with it", async () => {
    await load.goesOn();
    const calls = [await hold(narrow), await hold(narrow)];
    const killedAt = performance.now();
    expect(load.failuresSince(0)).toEqual([]);
    await nodes[0].stop("SIGKILL");
    await nodesReach(1, ...gateways);
    const noticedAt = performance.now();
    letGo();
    expect((await Promise.all(calls.map((it) => it.status))).toSorted()).toEqual([200, 502]);

    // Whichever of the two had the load, the next kill has it.
    nodes[0] = await cluster.node();
    await nodesReach(2, ...gateways);
    await load.goesOn();
    expect(load.failuresSince(killedAt).filter((it) => it.beganAt > noticedAt)).toEqual([]);
    await nodes[1].stop("SIGKILL");
    await nodesReach(1, ...gateways);
    const noticedAgainAt = performance.now();
    nodes[1] = await cluster.node();
    await nodesReach(2, ...gateways);
    await load.goesOn();
    expect(load.failuresSince(noticedAgainAt).filter((it) => it.beganAt > noticedAgainAt)).toEqual([]);
  });

  test("a gateway that is killed takes only its own calls with it", async () => {
    const [a, b] = gateways;
    const calls = [await hold(through(a, app)), await hold(through(b, app))];
    const killedAt = performance.now();
    await b.stop("SIGKILL");
    urls.delete(through(b, app));
    letGo();
    expect(await Promise.all(calls.map((it) => it.status))).toEqual([200, 0]);
    gateways[1] = await cluster.gateway();
    urls.add(through(gateways[1], app));
    await load.goesOn();
    expect(load.failuresSince(killedAt).filter((it) => it.url !== through(b, app))).toEqual([]);
  });

  test("workers that are killed leave their events and runs to the next, and their ticks to nobody", async () => {
    const killedAt = performance.now();
    const kill = () => Promise.all(workers.map((it) => it.stop("SIGKILL")));
    const replace = async () => {
      workers = await Promise.all([cluster.worker(), cluster.worker()]);
    };
    isHeld = (kind, name) => kind === "event" || name === "after";
    await expect.poll(() => new Set(held.map((it) => it.kind === "event")).size, PATIENT).toBe(2);
    const cut = held.filter((it) => it.kind === "event").map((it) => it.name);
    await kill();
    letGo();

    // Spares waiting for the next minute: two new workers find these ticks due, and compete for them.
    const dueAt = Math.floor(Date.now() / 2) * 2 - 1;
    await query(stores.urls.database, "update ticks set held_until = 0 where held_until is not null");
    await query(stores.urls.database, "update schedules set next_at = $1", [dueAt]);
    isHeld = (kind, name) => kind === "tick" && name.endsWith(`@${dueAt}`);
    await replace();
    await expect.poll(() => held).toHaveLength(RULES.length);
    await kill();
    letGo();
    await replace();

    const deliveries = (id) => seen.visitsOf("event").filter((it) => it === id).length;
    await expect.poll(() => cut.filter((id) => deliveries(id) < 2), PATIENT).toEqual([]);
    const stateOfTick = async () => {
      const [{ ticks }] = (await gateways[0].api("GET", "/v1/projects/busy/schedules")).json;
      return ticks.find((it) => Date.parse(it.due_at) === dueAt).state;
    };
    await expect.poll(stateOfTick, { ...PATIENT, interval: 500 }).toBe("interrupted");
    await expect.poll(() => membersOf(gateways[0]), PATIENT).toHaveLength(6);
    expect(load.failuresSince(killedAt)).toEqual([]);
  });

  /**
   * The routes that have failed since then, which must all have said that the store is away. One that began before
   * `goneAt` may have been committing as it went, and must then say that its fate is unknown.
   */
  function failedRoutes(since, store, goneAt = 0) {
    const failures = load.failuresSince(since);
    const isExplained = ({ text, beganAt }) =>
      text.includes(`The ${store} is unavailable`) ||
      (beganAt < goneAt && text.includes(`The ${store} was lost during a change`));
    expect(failures.filter((it) => !isExplained(it))).toEqual([]);
    return [...new Set(failures.map((it) => it.route))].sort();
  }

  /** With both nodes full, whether a third call bursts. */
  async function overflow() {
    const calls = [await hold(narrow), await hold(narrow)];
    const { status, headers } = await get(`${narrow}/version`);
    letGo();
    expect(await Promise.all(calls.map((it) => it.status))).toEqual([200, 200]);
    return status === 200 ? headers["x-loams-runner"] : status;
  }

  test("without Redis nothing fails but burst, and its job schedulers come back with it", async () => {
    expect(await overflow()).toBe("lambda");
    const killedAt = performance.now();
    await stores.valkey.kill();
    await load.goesOn();
    const [event, run] = ["publish", "start"].map((route) => load.acknowledged(route).at(-1).id);
    await expect.poll(() => seen.visitsOf("event"), PATIENT).toContain(event);
    await expect.poll(() => seen.visitsOf(run), PATIENT).toContain("child");
    expect(await overflow()).toBe(429);

    await stores.valkey.start();
    const redis = new Redis(stores.urls.redis);
    await expect.poll(() => redis.zcard("loams:bull:worker:repeat")).toBe(RULES.length);
    redis.disconnect();
    await expect.poll(overflow).toBe("lambda");
    expect(load.failuresSince(killedAt)).toEqual([]);
  });

  test("without the object store only its objects fail", async () => {
    const killedAt = performance.now();
    await stores.s3.kill();
    await expect.poll(() => load.failuresSince(killedAt)).not.toEqual([]);
    await load.goesOn(["call", "put", "publish", "start"]);
    await stores.s3.start();
    await load.goesOn();
    expect(failedRoutes(killedAt, "object store")).toEqual(["store"]);
  });

  test("without PostgreSQL functions serve and start, writes are refused, and burst is shut", async () => {
    const killedAt = performance.now();
    await stores.postgres.kill();
    const goneAt = performance.now();
    await load.goesOn(["call"]);
    await expect.poll(() => new Set(load.failuresSince(killedAt).map((it) => it.route)).size).toBe(4);
    expect((await get(`${unused}/secret`)).json).toEqual(["kept-in-memory", "kept-in-memory"]);
    await expect.poll(overflow).toBe(429);
    expect((await gateways[0].api("GET", "/v1/projects")).json.error.code).toBe("UNAVAILABLE");
    expect((await get(`${gateways[0].adminUrl}/readyz`)).status).toBe(200);

    await stores.postgres.start();
    await load.goesOn();
    await expect.poll(overflow).toBe("lambda");
    expect(failedRoutes(killedAt, "database", goneAt)).toEqual(["publish", "put", "start", "store"]);
    expect(await membersOf(gateways[1])).toHaveLength(6);
  });

  test("through all that, nothing acknowledged was lost, and no call or tick ran twice", async () => {
    await load.stop();
    const idsOf = (route) => load.acknowledged(route).map((it) => it.id);
    const read = async (route, id) => (await get(`${app}/${route}/${id}`)).json;
    for (const id of idsOf("put")) expect(await read("get", id)).toBe(id);
    for (const id of idsOf("store")) expect(await read("load", id)).toBe(100_000);
    const unseen = (route, kind) => [...new Set(idsOf(route)).difference(new Set(seen.visitsOf(kind)))];
    expect(unseen("call", "call")).toEqual([]);
    await expect.poll(() => unseen("publish", "event"), PATIENT).toEqual([]);
    for (const id of idsOf("start"))
      await expect.poll(async () => (await read("result", id)).state, PATIENT).toBe("resolved");

    await expect.poll(() => seen.visitsOf("tick").some((it) => it.endsWith("0000")), PATIENT).toBe(true);
    for (const kind of ["call", "tick"])
      expect(seen.visitsOf(kind).filter((it, i, all) => all.indexOf(it) !== i)).toEqual([]);
  });

  test("past stale_seconds a gateway refuses calls, and with every store gone each member still stops", async () => {
    const wary = await cluster.gateway({ env: { LOAMS_STALE_SECONDS: "10" } });
    await Promise.all([stores.postgres.kill(), stores.valkey.kill(), stores.s3.kill()]);
    const statusThrough = async (gateway) => (await get(`${through(gateway, app)}/version`)).status;
    expect(await statusThrough(wary)).toBe(200);
    await expect.poll(() => statusThrough(wary), { interval: 250 }).toBe(503);
    expect((await get(`${wary.adminUrl}/readyz`)).status).toBe(503);
    expect(await statusThrough(gateways[0])).toBe(200);
    const ends = await Promise.all([wary, ...gateways, ...nodes, ...workers].map((it) => it.stop()));
    expect(ends.map((it) => it.status)).toEqual(Array(7).fill(0));
  });
});
