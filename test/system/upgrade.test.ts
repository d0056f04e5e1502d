import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { beforeAll, describe, expect, test } from "vitest";
import { scratch } from "../support/cleanup.ts";
import { restoreFolder, rowCountsOf } from "../support/data-folder.ts";
import { durableAt, serveWithClock } from "../support/durable.ts";
import { envAt } from "../support/env-proxy.ts";
import { freePort, get } from "../support/http.ts";
import { run, serve, tail } from "../support/loams.ts";
import { ROOT } from "../support/machine.ts";

// The fixture is a backup that the release with that migration wrote. A restore fills those tables, and then migrates.
test("what was stored under the first migration is served, with defaults for what is newer", async () => {
  const folder = scratch({ backup: gzipSync(readFileSync(join(ROOT, "test/fixtures/backup-0001.jsonl"))) });
  const data = join(folder, "data");
  expect((await run(["restore", join(folder, "backup"), "--data", data])).status).toBe(0);
  const server = await serve({ data });
  expect((await get(`${server.url}/fn/kept/app`)).text).toBe("still here");
  expect(await server.cli("org", "list")).toMatchObject([{ policy: { rate: 1234, burst_concurrency: 500 } }]);
  expect(await server.cli("aws", "list")).toEqual([]);
});

const FIXTURES = join(ROOT, "test/fixtures");
const DAY_MS = 86_400_000;

/** Why no committed folder has a row in each. Any other table needs rows in one: see test/fixtures/README.md. */
const UNFILLED = {
  builds: "kept for ten minutes after their end",
  burst_spending: "counts one day",
  changes: "only in a cluster",
  holds: "only in a cluster",
  members: "only in a cluster",
  sessions: "last for hours",
  webhook_receipts: "last for minutes",
};

function restored(name) {
  const data = scratch();
  restoreFolder(join(FIXTURES, name, "data"), data);
  return data;
}

describe("the data folder of release 0.1", () => {
  const facts = JSON.parse(readFileSync(join(FIXTURES, "data-0.1/facts.json"), "utf8"));
  const answers = {};
  let server;
  let servicesUrl;
  let env;

  beforeAll(async () => {
    const port = await freePort();
    servicesUrl = `http://127.0.0.1:${port}`;
    server = await serveWithClock({
      now: Date.parse(facts.made_at),
      data: restored("data-0.1"),
      args: ["--services-port", String(port)],
      env: { LOAMS_REVIEWED_QUERIES: "true" },
    });
    env = envAt(`${server.url}/fn/shop/app`);
    // Retention goes by the machine's clock, and begins a minute after the start. So these two come first.
    for (const path of Object.keys(facts.answers)) answers[path] = (await server.api("GET", path)).json;
    await env.KV.put("open", "yes");
    await server.cli("events", "replay", "--all", "--project", "shop", "--org", "acme");
  });

  test.each(Object.keys(facts.answers))("answers GET %s as that release did", (path) => {
    expect(answers[path]).toMatchObject(facts.answers[path]);
  });

  test("honours its tokens, and their revocation", async () => {
    const whoami = (token) => server.as(token).api("GET", "/v1/whoami");
    expect((await whoami(facts.tokens.admin)).json).toMatchObject({ org: "acme", role: "admin" });
    expect((await whoami(facts.tokens.revoked)).status).toBe(401);
  });

  test("serves each environment's deployment with its secrets, and rolls back", async () => {
    const editionAt = async (prefix) => (await get(`${server.url}/${prefix}/shop/app/edition`)).text;
    expect(await editionAt("fn")).toBe("first key-of-production");
    expect(await editionAt("fn-dev")).toBe("second key-of-development");
    await server.as(facts.tokens.admin).cli("rollback", "--project", "shop", "--env", "development");
    expect(await editionAt("fn-dev")).toBe("first key-of-development");
  });

  test("has its KV, buckets and state", async () => {
    expect(await env.KV.getWithMetadata("greeting")).toMatchObject({
      value: "hello",
      metadata: { by: "ada" },
    });
    expect(await env.FILES.get("small.txt")).toBe("a small object");
    expect(await env.FILES.get("in-parts.txt")).toBe("a part, which is a file");
    expect(await env.LOAMS.state.get("cart")).toEqual({ items: 3 });
  });

  test("has a typed function's storage, and its records in their index's order with a new one", async () => {
    const headers = { authorization: "Bearer key-of-production", "content-type": "application/json" };
    const post = (body) =>
      get(`${server.url}/http/shop/rest/notes`, { method: "POST", headers, body: JSON.stringify(body) });
    expect((await post({})).json).toEqual({ texts: ["apples", "pears"], last: "apples" });
    expect((await post({ add: "figs" })).json.texts).toEqual(["apples", "figs", "pears"]);
  });

  test("has a Worker's files and its Durable Object", async () => {
    expect((await get(`${server.url}/fn-dev/counter/worker/page.txt`)).text).toBe("a static file");
    expect((await get(`${server.url}/fn-dev/counter/worker/count`)).json).toBe(3);
  });

  test("delivers its dead letter when that is replayed, and what is posted with its key", async () => {
    await expect.poll(() => env.KV.get("/orders", "json")).toEqual({ order: 1 });
    const headers = {
      authorization: `Bearer ${facts.publish_key}`,
      "content-type": "application/cloudevents+json",
    };
    const body = JSON.stringify({
      specversion: "1.0",
      id: "order-2",
      source: "till",
      type: "order",
      data: { order: 2 },
    });
    await get(`${servicesUrl}/events/orders`, { method: "POST", headers, body });
    await expect.poll(() => env.KV.get("/orders", "json")).toEqual({ order: 2 });
  });

  test("hands over the usage that nobody had acknowledged", async () => {
    const { records } = await tail(server.socket);
    const executions = facts.answers["/v1/projects/shop/executions"];
    expect(executions).toHaveLength(3);
    await expect
      .poll(() => records().map((it) => it.invocation_id))
      .toEqual(expect.arrayContaining(executions.map((it) => it.id)));
  });

  test("a day later has retried its waiting event, and its sleeping run goes on from its stored step", async () => {
    const durable = durableAt(`${server.url}/fn/shop/app`);
    expect(await durable.get("reminder")).toMatchObject({ state: "pending" });
    await server.skip(DAY_MS);
    expect(await durable.end("reminder")).toEqual({ state: "resolved", value: "Hello, Ada, a day later" });
    expect((await server.logs("shop")).filter((it) => it.message === "greeted Ada")).toHaveLength(1);
    await expect.poll(() => env.KV.get("/refunds", "json")).toEqual({ refund: 1 });
  });

  test("every table of today has rows in a committed folder, or a reason to have none", async () => {
    await server.stop();
    const committed = globSync("data-*", { cwd: FIXTURES }).map((name) => rowCountsOf(restored(name)));
    const unfilled = [...rowCountsOf(server.data).keys()].filter(
      (table) => !committed.some((counts) => counts.get(table) > 0),
    );
    expect(unfilled.sort()).toEqual(Object.keys(UNFILLED));
  });
});
