/** Code written with Resonate's SDK, on each runner and with its promises in either place. */
import { randomUUID } from "node:crypto";
import { Resonate } from "@resonatehq/sdk";
import { beforeAll, describe, expect, test } from "vitest";
import { atEnd } from "../support/cleanup.ts";
import {
  durableAt,
  durableProject,
  letReach,
  shown,
  WORKFLOWS,
  waitsAt,
  witness,
} from "../support/durable.ts";
import { get, times } from "../support/http.ts";
import { LOCAL_LAMBDA, TWO_PROCESSORS } from "../support/lambda.ts";
import { run, serve, tail } from "../support/loams.ts";
import { resonateServer } from "../support/resonate.ts";

const SUMS = {
  others: { sums: { durable: "sums.js" } },
  files: { "sums.js": "export const add = (_, a, b) => a + b;" },
};
const NAPPED = { state: "resolved", value: ["before@first", "after@first", "child@first"] };
const TOKEN = "operators-token";

const outside = async () => ({
  env: {
    LOAMS_RESONATE_URL: (await resonateServer(TOKEN)).url,
    LOAMS_RESONATE_TOKEN: TOKEN,
    LOAMS_RESONATE_GROUP: `g${randomUUID()}`,
  },
});

describe.each([
  ["the supervisor", () => ({}), {}],
  ["Lambda", () => ({ args: LOCAL_LAMBDA }), { ...TWO_PROCESSORS, runner: "lambda" }],
  ["an outside Resonate server", outside, {}],
])("on %s", (_, optionsOf, settings) => {
  let server;
  let seen;
  let meter;
  let app;
  let durable;
  const cli = (...words) => server.cli("durable", ...words, "--project", "shop");
  const deploy = (more) => server.deploy(durableProject("shop", seen, { ...settings, ...SUMS, ...more }));
  const keyOf = async (project) =>
    (await server.api("POST", `/v1/projects/${project}/durable-keys`, {})).json;

  beforeAll(async () => {
    [server, seen] = await Promise.all([serve(await optionsOf()), witness()]);
    [meter] = await Promise.all([tail(server.socket), letReach(server, seen)]);
    ({ app } = await deploy());
    durable = durableAt(app);
  });

  describe.each([
    ["generators", (name) => name],
    ["async functions", (name) => `async${name[0].toUpperCase()}${name.slice(1)}`],
  ])("with %s", (_, styled) => {
    test("steps, a sleep and a call each happen once, however often the id is started", async () => {
      const id = styled("nap");
      await times(5, () => durable.start(id, id, 100));
      expect(await durable.end(id)).toEqual(NAPPED);
      expect(await durable.start(id, id, 100)).toEqual(NAPPED);
      expect(seen.visitsOf(id)).toEqual(["before", "after", "child"]);
    });

    test("a step is retried", async () => {
      const id = styled("retry");
      expect(await durable.run(id, id)).toEqual({ state: "resolved", value: "flaky@first" });
      expect(seen.visitsOf(id)).toHaveLength(3);
    });

    test("a fan-out gathers its results in order", async () => {
      const { value } = await durable.run(styled("fanOut"), styled("fanOut"), 8);
      expect(value).toEqual([0, 1, 4, 9, 16, 25, 36, 49]);
    });

    test("a promise is resolved or rejected from outside, or times out", async () => {
      const name = styled("approval");
      const waitingIn = async (id) => {
        await durable.start(name, id, 60_000);
        return (await waitsAt(server, "shop", id, "promise")).id;
      };
      const [yes, no] = [await waitingIn(`${name}.yes`), await waitingIn(`${name} no/..%`)];
      await durable.resolve(yes, { by: "ops" });
      await durable.resolve(yes, { by: "ops" });
      await expect(durable.resolve(yes, "other")).rejects.toMatchObject({ code: "CONFLICT" });
      await durable.reject(no, "too dear");
      expect((await durable.end(`${name}.yes`)).value).toEqual({ answer: { by: "ops" } });
      expect((await durable.end(`${name} no/..%`)).value).toEqual({ caught: "too dear" });
      expect((await durable.run(name, `${name}-late`, 500)).value).toEqual({ caught: null });
    });
  });

  test("a run calls what another function exports, and detaches a run of its own", async () => {
    expect((await durable.run("callOn", "sum", "add", [2, 3])).value).toBe(5);
    const { value: child } = await durable.run("detach", "parent");
    expect(await durable.end(child)).toEqual(NAPPED);
  });

  test("what throws, or can never succeed, rejects the run and says why", async () => {
    expect(await durable.run("giveUp", "thrown")).toEqual({
      state: "rejected",
      value: { name: "Error", message: "flaky was refused" },
    });
    expect((await durable.run("callOn", "typo", "nop", [])).value.message).toMatch(
      'exports no function "nop"',
    );
    expect((await durable.run("sized", "large", 1_100_000)).value.message).toMatch("over the limit of 1 MiB");
    await expect(durable.start("nop", "typo2")).rejects.toThrow(/"nap"/);
    await expect(durable.start("nap", "a:b")).rejects.toMatchObject({ code: "VALIDATION_ERROR" });
    await expect(durable.get("nobody")).rejects.toMatchObject({ code: "NOT_FOUND" });
  });

  test("each replay has a usage record, and `show` divides their CPU among the steps", async () => {
    const before = new Set(meter.records().map((it) => it.invocation_id));
    await cli("start", "work", "work", "30000000");
    await expect.poll(() => shown(server, "shop", "work")).toMatchObject({ state: "resolved", replays: 2 });
    const { steps, cpu_usec } = await cli("show", "work");
    expect(steps.map((it) => [it.kind, it.name])).toEqual([
      ["call", "work"],
      ["step", "visit"],
      ["step", "burn"],
      ["sleep", null],
    ]);
    const [, , burn, sleep] = steps;
    expect(steps.reduce((sum, it) => sum + it.cpu_usec, 0)).toBe(cpu_usec);
    expect(burn.cpu_usec).toBeGreaterThan(cpu_usec / 2);
    expect(sleep.cpu_usec).toBe(0);
    expect(sleep.wall_ms).toBeGreaterThan(0);
    const hasPair = () => {
      const usec = meter
        .records()
        .filter((it) => !before.has(it.invocation_id))
        .map((it) => it.cpu_usec);
      return usec.some((first, i) => usec.slice(i + 1).includes(cpu_usec - first));
    };
    await expect.poll(hasPair).toBe(true);
  });

  test("a canceled run goes no further", async () => {
    await durable.start("nap", "canceled", 60_000);
    await waitsAt(server, "shop", "canceled", "sleep");
    await cli("cancel", "canceled", "--reason", "enough");
    expect(await durable.get("canceled")).toEqual({
      state: "rejected",
      value: { name: "Canceled", message: "enough" },
    });
    const { state, steps } = await shown(server, "shop", "canceled");
    expect([state, ...steps.map((it) => it.state)]).toEqual(["canceled", "canceled", "resolved", "canceled"]);
    expect(seen.visitsOf("canceled")).toEqual(["before"]);
  });

  test("no client can pass for a replay", async () => {
    const response = await get(`${app}/LOAMS/durable/get`, {
      method: "POST",
      headers: { "x-loams-trigger": "durable" },
      body: '["work"]',
    });
    expect(response.json.value.state).toBe("resolved");
  });

  test("a stock client calls a function, and a function calls a stock worker", async () => {
    const { url, key: token } = await keyOf("shop");
    const resonate = new Resonate({ url, token, group: "laptop", logLevel: "error" });
    atEnd(() => resonate.stop());
    resonate.register("shout", function* (ctx, text) {
      yield* ctx.sleep(10);
      return yield* ctx.run(() => text.toUpperCase());
    });
    expect(await resonate.rpc("stock", "nap", 10, resonate.options({ target: "app" }))).toEqual(NAPPED.value);
    expect(await resonate.run("own", "shout", "own")).toBe("OWN");
    expect((await durable.run("callOn", "outward", "shout", ["out"], "laptop")).value).toBe("OUT");
  });

  test("no other org, project or environment sees or settles a promise", async () => {
    await durable.start("approval", "private", 60_000);
    const { id } = await waitsAt(server, "shop", "private", "promise");
    await server.api("POST", "/v1/orgs", { name: "rival" });
    const rival = server.as((await server.api("POST", "/v1/tokens?org=rival", { role: "admin" })).json.token);
    const theirs = durableAt((await rival.deploy(durableProject("stall", seen))).app);
    await server.api("POST", "/v1/projects/shop/release");
    const { url, key } = await keyOf("stall");
    const send = (kind, data) =>
      get(`${url}/`, {
        method: "POST",
        headers: { authorization: `Bearer ${key}` },
        body: JSON.stringify({ kind, head: { corrId: "1", version: "2026-04-01" }, data }),
      });

    for (const stranger of [theirs, durableAt(app.replace("/fn-dev/", "/fn/"))])
      for (const attempt of [stranger.get, stranger.resolve, stranger.reject, stranger.cancel])
        await expect(attempt(id)).rejects.toMatchObject({ code: "NOT_FOUND" });
    for (const name of [id, `shop~development~${id}`, `../shop/${id}`]) {
      expect((await send("promise.get", { id: name })).status).toBe(404);
      expect((await send("promise.settle", { id: name, state: "resolved" })).status).toBe(404);
    }
    expect((await send("promise.search", {})).status).toBe(501);
    expect((await rival.api("GET", "/v1/projects/shop/durable/runs")).status).toBe(404);
    expect(
      (await rival.api("POST", "/v1/projects/shop/durable/settlements", { id, state: "resolved" })).status,
    ).toBe(404);
    expect((await theirs.run("square", "private", 3)).value).toBe(9);
    expect((await rival.api("GET", "/v1/projects/stall/durable/runs")).json).toMatchObject([
      { id: "private", name: "square" },
    ]);
    expect(await durable.get(id)).toEqual({ state: "pending" });
  });

  test("a run finishes on the version that it began on, and a new one on the new", async () => {
    await durable.start("nap", "old", 60_000);
    const sleep = await waitsAt(server, "shop", "old", "sleep");
    await deploy({ source: WORKFLOWS.replace('"first"', '"second"'), limits: { wall_ms: 200_000 } });
    const { status, stdout } = await run(["durable", "resolve", sleep.id, "--project", "shop"], {
      env: server.credentials,
    });
    expect([status, stdout]).toEqual([0, `${sleep.id} is resolved\n`]);
    expect(await durable.end("old")).toEqual(NAPPED);
    expect((await durable.run("greet", "new", "hello")).value).toBe("hello@second");
    expect(server.output.stderr).not.toMatch(new RegExp(`"level":50|${TOKEN}`));
  });
});
