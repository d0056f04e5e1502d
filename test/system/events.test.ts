import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { CloudEvent, HTTP } from "cloudevents";
import { beforeAll, expect, test } from "vitest";
import { appProject } from "../support/apps.ts";
import { scratch } from "../support/cleanup.ts";
import { get, upstream } from "../support/http.ts";
import { FREE_PORTS, project, run, serve, start } from "../support/loams.ts";
import { samplesOf } from "../support/metrics.ts";
import { siteProject } from "../support/site.ts";

/** Publishes what it is told to, and lets the test answer each event. */
const RELAY = `export default {
  async fetch(request, env) {
    const { pathname } = new URL(request.url);
    if (pathname === "/publish") {
      const published = env.LOAMS.publish(...(await request.json()));
      return Response.json(await published.catch(({ code, message }) => ({ code, message })));
    }
    if (request.headers.get("ce-id") === "throws") throw new Error("No such order");
    const seen = { by: env.NAME, path: pathname, headers: Object.fromEntries(request.headers), body: await request.text() };
    return fetch("http://" + env.TEST, { method: "POST", body: JSON.stringify(seen) });
  },
};`;

const DAPR_APP = `const { DaprClient, DaprServer } = require("@dapr/dapr");
const server = new DaprServer({ serverPort: process.env.PORT });
const client = new DaprClient();
server.pubsub.subscribe("pubsub", "Order.placed", async (data) => {
  const one = await client.pubsub.publish("pubsub", "echoes", data, { metadata: { "cloudevent.id": "dapr-0" } });
  const entry = (id, event, contentType) => ({ event, contentType, metadata: { "cloudevent.id": id } });
  const many = await client.pubsub.publishBulk("pubsub", "echoes", [
    entry("dapr-1", [data]), entry("dapr-2", "text"), entry("dapr-3", "AP8=", "application/octet-stream"),
  ]);
  const twice = { ...entry("dapr-refused", "text"), entryID: "same" };
  const refused = await client.pubsub.publishBulk("pubsub", "echoes", [twice, twice]);
  const failures = [one.error, many.failedMessages.length, refused.failedMessages.length];
  await client.pubsub.publish("pubsub", "echoes", failures, { metadata: { "cloudevent.id": "dapr-4" } });
}).then(() => server.start());`;

let server;
let listener;
let shop;
let key;
const seen = [];
/** By event id: the answers that its attempts get, as status and body. "hang" is none. */
const scripts = new Map();

const seenOf = (id) => seen.filter((it) => it.id === id);
const arrivalsOf = async (id, count = 1) => {
  await expect.poll(() => seenOf(id)).toHaveLength(count);
  return seenOf(id);
};
const publish = async (url, ...args) =>
  (await get(`${url}/publish`, { method: "POST", body: JSON.stringify(args) })).json;
const relay = (NAME, keys) => ({
  source: RELAY,
  vars: { NAME, TEST: listener },
  network: { allow: [listener] },
  ...keys,
});
const keyOf = async (name, body = {}, on = server) =>
  (await on.api("POST", `/v1/projects/${name}/publish-keys`, body)).json;
const backlogsOf = async (name, on = server) =>
  (await on.api("GET", `/v1/projects/${name}/subscriptions`)).json;
const drained = (name) =>
  expect
    .poll(async () => (await backlogsOf(name)).filter((it) => it.waiting + it.delivering > 0))
    .toEqual([]);

function post(
  topic,
  id,
  { with: { url, key: secret } = key, mode = HTTP.binary, headers, ...attributes } = {},
) {
  const message = mode(
    new CloudEvent({ id, source: "/outside", type: "test", data: { n: 1 }, ...attributes }),
  );
  const all = { ...message.headers, authorization: `Bearer ${secret}`, ...headers };
  return get(`${url}/${topic}`, { method: "POST", headers: all, body: message.body });
}

async function serveWithEgress() {
  const started = await serve();
  await started.api("PATCH", "/v1/orgs/default", { policy: { egress: [listener] } });
  return started;
}

beforeAll(async () => {
  listener = await upstream(async (request, response) => {
    const call = JSON.parse(await text(request));
    const event = call.headers["ce-id"] ? undefined : JSON.parse(call.body);
    const id = event?.id ?? call.headers["ce-id"];
    seen.push({ ...call, id, event });
    const answer = scripts.get(id)?.shift() ?? [204];
    if (answer !== "hang") response.writeHead(answer[0]).end(answer[1]);
  });
  server = await serveWithEgress();
  const functions = {
    api: relay("api", { publishes: ["orders", "jobs", "nobody"] }),
    worker: relay("worker", {
      public: false,
      subscriptions: [{ topic: "orders" }, { topic: "jobs", max_attempts: 3, backoff_ms: 10 }],
    }),
    audit: relay("audit", {
      subscriptions: [{ topic: "orders", route: "/in", mode: "binary", pubsub: "bus" }],
    }),
  };
  shop = await server.deploy(project("shop", functions));
  key = await keyOf("shop");
});

test("what a function publishes reaches each subscription once, in its mode, and says who published it", async () => {
  const options = { id: "first", type: "order.placed", subject: "5 €" };
  for (const _ of [1, 2])
    expect(await publish(shop.api, "orders", { total: 12 }, options)).toEqual({ id: "first" });
  await drained("shop");
  const { worker, audit } = Object.groupBy(seenOf("first"), (it) => it.by);
  const attributes = {
    ...options,
    specversion: "1.0",
    source: "api",
    topic: "orders",
    loamspublisher: "api",
  };
  const trusted = { "x-loams-trigger": "event", "x-loams-caller": "api" };
  expect(worker).toMatchObject([
    {
      path: "/orders",
      headers: { "content-type": "application/cloudevents+json", ...trusted },
      event: { ...attributes, pubsubname: "pubsub", data: { total: 12 } },
    },
  ]);
  expect(audit).toMatchObject([
    {
      path: "/in",
      headers: { "content-type": "application/json", "ce-subject": "5 %E2%82%AC", "ce-pubsubname": "bus" },
      body: '{"total":12}',
    },
  ]);
  expect((await server.activity("shop", "worker")).calls).toBe(1);
});

test("a function publishes only to its topics, and is told when nobody subscribes", async () => {
  expect(await publish(shop.api, "other", 1)).toMatchObject({
    code: "FORBIDDEN",
    message: expect.stringMatching(/publishes/),
  });
  expect(await publish(shop.api, "a/b", 1)).toMatchObject({ code: "VALIDATION_ERROR" });
  expect(await publish(shop.api, "jobs", "x".repeat(2 ** 20))).toMatchObject({ code: "PAYLOAD_TOO_LARGE" });
  expect(await publish(shop.api, "nobody", 1)).toEqual({ id: expect.any(String) });
  expect(await server.logs("shop")).toContainEqual(
    expect.objectContaining({
      function: "api",
      message: expect.stringMatching(/No function subscribes to nobody/),
    }),
  );
});

test("answers are read as Dapr reads them, and dead letters are shown, replayed and deleted", async () => {
  const says = (status) => [200, JSON.stringify({ status })];
  const cases = {
    success: [says("SUCCESS")],
    prose: [[200, "fine"]],
    dropped: [says("DROP")],
    retried: [says("RETRY"), says("sk-hidden"), [201, "{}"]],
    failing: [[500], [429], [400, "sk-hidden"]],
    unrouted: [[404, "sk-hidden"]],
  };
  for (const [id, answers] of Object.entries(cases)) {
    scripts.set(id, [...answers]);
    await publish(shop.api, "jobs", "\u009b2J", { id });
  }
  await drained("shop");
  for (const [id, answers] of Object.entries(cases))
    expect([id, seenOf(id).length]).toEqual([id, answers.length]);

  const inShop = ["--project", "shop"];
  const dead = await server.cli("events", "dead", ...inShop);
  expect(dead).toMatchObject([
    {
      event_id: "failing",
      function: "worker",
      topic: "jobs",
      attempts: 3,
      error: "The function answered 400",
    },
    { event_id: "unrouted", attempts: 1, error: expect.stringMatching(/404/) },
  ]);
  const page = await server.api("GET", `/v1/projects/shop/dead-letters?limit=1&after=${dead[0].id}`);
  expect(page.json).toEqual([dead[1]]);
  expect((await server.attempt("events", "dead", dead[0].id, ...inShop)).stdout).toContain(
    '"data":"\\u009b2J"}',
  );
  expect((await server.attempt("events", "subscriptions", "--topic", "jobs", ...inShop)).stdout).toMatch(
    /DUE\ndevelopment +worker +jobs +0 +0 +2 +-\n$/,
  );
  const lines = await server.logs("shop");
  expect(lines.find((it) => it.invocation_id === dead[0].invocation_id)).toMatchObject({
    function: "worker",
    level: "error",
    message: expect.stringContaining(dead[0].id),
  });
  expect(JSON.stringify([lines, dead])).not.toContain("sk-hidden");

  expect(await server.cli("events", "replay", dead[0].id, ...inShop)).toEqual({ replayed: 1, skipped: 0 });
  await arrivalsOf("failing", 4);
  expect((await server.api("POST", "/v1/projects/shop/dead-letters/replay", { id: dead[0].id })).status).toBe(
    404,
  );
  expect((await server.api("POST", "/v1/projects/shop/dead-letters/delete", {})).status).toBe(400);
  expect(await server.cli("events", "delete", "--all", ...inShop)).toEqual({ deleted: 1 });
});

test("the dead letter of an exception names the invocation whose log has it", async () => {
  const subscriptions = [{ topic: "t", mode: "binary", max_attempts: 1 }];
  await server.deploy(project("fragile", { app: relay("app", { subscriptions }) }));
  await server.api("POST", "/v1/projects/fragile/topics/t", { id: "throws" });
  await drained("fragile");
  const [{ invocation_id }] = (await server.api("GET", "/v1/projects/fragile/dead-letters")).json;
  await expect
    .poll(() => server.logs("fragile"))
    .toContainEqual(
      expect.objectContaining({ invocation_id, message: expect.stringContaining("No such order") }),
    );
});

test("a key posts in either mode and in batches, as a bearer or as a URL's password", async () => {
  const traceparent = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
  const basic = { authorization: `Basic ${btoa(`knative:${key.key}`)}` };
  const batch = (event) => ({
    headers: { "content-type": "application/cloudevents-batch+json" },
    body: `[${event}, ${event}, ${event.cloneWith({ id: "exact", data: "BIG" })}]`.replace(
      '"BIG"',
      "12345678901234567890",
    ),
  });
  for (const response of [
    await post("jobs", "binary", { headers: basic, traceparent, loamspublisher: "api" }),
    await post("jobs", "structured", { mode: HTTP.structured, priority: 3 }),
    await post("jobs", "binary", { mode: HTTP.structured }),
    await post("jobs", "batch", { mode: batch }),
  ])
    expect([response.status, response.text]).toEqual([202, ""]);
  await drained("shop");
  expect(seenOf("binary")).toMatchObject([
    {
      headers: { traceparent },
      event: { source: "/outside", loamspublisher: `key:${key.id}`, data: { n: 1 } },
    },
  ]);
  expect(seenOf("structured")).toMatchObject([{ event: { priority: 3 } }]);
  expect(seenOf("batch")).toHaveLength(1);
  expect(seenOf("exact")[0].body).toContain('"data":12345678901234567890}');
  expect(await samplesOf(server)).toContainEqual(
    expect.objectContaining({
      name: "loams_dapr_calls_total",
      namespace: "shop",
      api: "events",
      code: "202",
      value: 4,
    }),
  );
});

test("a key is good for its topics and environment only, for nothing else, and until it is revoked", async () => {
  const narrow = await server.cli("events", "key", "create", "--project", "shop", "--topics", "jobs,idle");
  const statusOf = async (topic, options) =>
    (await post(topic, "refused", { with: narrow, ...options })).status;
  expect(await statusOf("orders")).toBe(403);
  expect(await statusOf("idle")).toBe(404);
  for (const topic of ["", "jobs/", "jobs/new"]) expect(await statusOf(topic)).toBe(404);
  expect(await statusOf("jobs", { with: await keyOf("shop", { environment: "production" }) })).toBe(404);
  expect(await statusOf("jobs", { headers: { "ce-id": "" } })).toBe(400);
  expect(await statusOf("jobs", { data: "x".repeat(2 ** 20 + 1) })).toBe(413);
  for (const authorization of ["", `Bearer ${server.operator}`, `Bearer ${narrow.key}x`])
    expect(await statusOf("jobs", { headers: { authorization } })).toBe(401);
  expect((await server.as(narrow.key).api("GET", "/v1/whoami")).status).toBe(401);
  const headers = { authorization: `Bearer ${narrow.key}`, "dapr-api-token": narrow.key };
  expect(
    (await get(new URL("/v1.0/publish/pubsub/jobs", narrow.url).href, { method: "POST", headers })).status,
  ).toBe(401);

  const listed = await server.cli("events", "key", "list", "--project", "shop");
  expect(listed).toContainEqual({ ...narrow, key: undefined, url: undefined });
  const files = readdirSync(server.data).map((name) => join(server.data, name));
  for (const file of files.filter((it) => statSync(it).isFile()))
    expect(readFileSync(file).includes(narrow.key)).toBe(false);
  await server.cli("events", "key", "revoke", narrow.id, "--project", "shop");
  expect(await statusOf("jobs")).toBe(401);
  expect(seenOf("refused")).toEqual([]);
});

test("an org has its own topics, and while it is suspended or throttled its events wait and use no attempts", async () => {
  await server.api("POST", "/v1/orgs", { name: "rival", policy: { egress: [listener], data_mb: 1 } });
  const rival = server.as((await server.api("POST", "/v1/tokens?org=rival", { role: "admin" })).json.token);
  const setOrg = (change) => server.api("PATCH", "/v1/orgs/rival", change);
  await rival.deploy(
    project("stall", { worker: relay("rival", { subscriptions: [{ topic: "jobs", max_attempts: 1 }] }) }),
  );
  const options = { with: await keyOf("stall", {}, rival) };
  for (const path of ["subscriptions", "dead-letters", "publish-keys"])
    expect((await rival.api("GET", `/v1/projects/shop/${path}`)).status).toBe(404);
  expect((await rival.api("DELETE", `/v1/projects/stall/publish-keys/${key.id}`)).status).toBe(404);
  const overQuota = await post("jobs", "large", { ...options, data: "x".repeat(2 ** 20) });
  expect([overQuota.status, overQuota.headers["retry-after"]]).toEqual([429, "30"]);

  await setOrg({ policy: { concurrency: 1 } });
  scripts.set("shared", ["hang"]);
  await post("jobs", "shared", options);
  await arrivalsOf("shared");
  await post("jobs", "shared");
  expect((await arrivalsOf("shared", 2)).map((it) => it.by)).toEqual(["rival", "worker"]);
  const putOffUntil = Date.now() + 1000;
  await post("jobs", "throttled", options);
  await expect
    .poll(async () => Date.parse((await backlogsOf("stall"))[0].next_at))
    .toBeGreaterThanOrEqual(putOffUntil);
  await setOrg({ suspended: true });
  expect((await post("jobs", "refused", options)).status).toBe(403);
  await setOrg({ suspended: false, policy: { concurrency: 10 } });
  await arrivalsOf("throttled");
});

test("an app on Dapr's own SDK subscribes with no route in the manifest, and publishes singly and in bulk", async () => {
  const functions = {
    app: { entry: "app.cjs", subscriptions: [{ topic: "Order.placed" }] },
    sink: {
      ...relay("sink", { subscriptions: [{ topic: "echoes" }] }),
      source: undefined,
      contract: "fetch",
      entry: "sink.js",
    },
  };
  await server.deploy(appProject("dapr", functions, { "app.cjs": DAPR_APP, "sink.js": RELAY }));
  await server.api("POST", "/v1/projects/dapr/topics/Order.placed", { data: { n: 7 } });
  const events = await Promise.all(
    [0, 1, 2, 3, 4].map(async (i) => (await arrivalsOf(`dapr-${i}`))[0].event),
  );
  expect(events).toMatchObject([
    { source: "app", data: { n: 7 } },
    { data: [{ n: 7 }] },
    { data: "text" },
    { data_base64: "AP8=" },
    { data: [null, 0, 2] },
  ]);
  expect(seenOf("dapr-refused")).toEqual([]);
});

test("what was acknowledged survives kill -9, and a backup", async () => {
  const first = await serveWithEgress();
  await first.deploy(
    project("hardy", {
      worker: relay("hardy", { subscriptions: [{ topic: "jobs", max_attempts: 1, concurrency: 1 }] }),
    }),
  );
  const options = { with: await keyOf("hardy", {}, first) };
  scripts.set("under-way", ["hang"]);
  await post("jobs", "under-way", options);
  await arrivalsOf("under-way");
  await post("jobs", "backed-up", options);
  const [file, copy] = [join(scratch(), "backup"), scratch()];
  await first.cli("backup", "--out", file);
  await post("jobs", "last", options);
  await first.stop("SIGKILL");

  await serve({ data: first.data });
  await Promise.all([arrivalsOf("under-way", 2), arrivalsOf("backed-up"), arrivalsOf("last")]);
  await run(["restore", file, "--data", copy]);
  await serve({ data: copy });
  expect((await arrivalsOf("backed-up", 2))[1].event.data).toEqual({ n: 1 });
});

test("bad subscriptions are refused with their keys", async () => {
  const subscriptions = [
    { topic: "a", route: "in" },
    { topic: "b", max_atempts: 1 },
  ];
  const functions = { app: { subscriptions }, twice: { subscriptions: [{ topic: "a" }, { topic: "a" }] } };
  expect((await server.attempt("deploy", project("bad", functions))).stderr).toMatch(
    /subscriptions\[0\].route: must be a path.*did you mean "max_attempts".*subscriptions\[1\].topic: a is listed twice/s,
  );
  const site = siteProject({ "index.html": "" }, { subscriptions: [{ topic: "a" }] });
  expect((await server.attempt("deploy", site)).stderr).toMatch(
    /subscriptions: means nothing for a static site/,
  );
});

test("under `loams dev` the template counts each order once, and `loams events publish` feeds it", async () => {
  const cwd = join(scratch(), "till");
  await run(["init", cwd, "--template", "events"]);
  const dev = start(["dev", ...FREE_PORTS], { cwd });
  await dev.says("Try it");
  const url = /curl (\S+)\//.exec(dev.output.stdout)[1];
  for (const id of ["a", "b", "a"]) {
    const { status } = await get(`${url}/orders`, {
      method: "POST",
      body: JSON.stringify({ id, cents: 100 }),
    });
    expect(status).toBe(202);
  }
  const { stdout } = await run(["events", "publish", "orders", "-", "--id", "c"], {
    cwd,
    input: '\uFEFF{"cents": 5}\r\n',
  });
  expect(stdout).toBe("Stored c for 1 subscription\n");
  await expect.poll(async () => (await get(`${url}/totals`)).json).toEqual({ orders: 3, cents: 205 });
  await run(["events", "publish", "orders", '{"cents": 1}', "--id", "a", "--source", "/other/till"], { cwd });
  await expect.poll(async () => (await get(`${url}/totals`)).json).toEqual({ orders: 4, cents: 206 });
});
