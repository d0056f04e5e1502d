/** What does not depend on the runner or on where promises are kept: mistakes, roles, keys and secrets. */
import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { LIMITS } from "../../model/limits.ts";
import { durableAt, durableProject, letReach, shown, waitsAt, witness } from "../support/durable.ts";
import { get } from "../support/http.ts";
import { serveTokens } from "../support/identity.ts";
import { serve } from "../support/loams.ts";
import { setSecret } from "../support/secrets.ts";

const SECRET = "sk-not-to-be-shown";
const RUNS = "/v1/projects/shop/durable/runs";

let server;
let seen;
let durable;

beforeAll(async () => {
  [server, seen] = await Promise.all([serveTokens(), witness()]);
  await letReach(server, seen);
  await setSecret(server, "shop", "KEY", SECRET);
  durable = durableAt((await server.deploy(durableProject("shop", seen, { secrets: ["KEY"] }))).app);
});

test("`show` and the log hide a secret", async () => {
  expect((await durable.run("tell", "told")).value).toBe(`the key is ${SECRET}`);
  await durable.run("blurt", "blurted");
  expect((await shown(server, "shop", "told")).steps[0].value).toBe("the key is [redacted]");
  expect((await shown(server, "shop", "blurted")).steps[0].value.message).toBe("the key is [redacted]");
  const log = async () => JSON.stringify(await server.logs("shop"));
  await expect.poll(log).toMatch("the key is [redacted]");
  expect(await log()).not.toMatch(SECRET);
});

test("a viewer sees runs without their values, and changes none", async () => {
  await durable.run("square", "seen", 3);
  const viewer = server.as((await server.api("POST", "/v1/tokens", { role: "viewer" })).json.token);
  expect((await viewer.api("GET", RUNS)).json.map((it) => it.id)).toContain("seen");
  expect((await shown(server, "shop", "seen")).steps[0].value).toBe(9);
  const [root] = (await shown(viewer, "shop", "seen")).steps;
  expect(root).toMatchObject({ state: "resolved" });
  expect(root).not.toHaveProperty("value");
  for (const [path, body] of [
    [RUNS, { name: "square", id: "unseen" }],
    ["/v1/projects/shop/durable/settlements", { id: "seen", state: "canceled" }],
    ["/v1/projects/shop/durable-keys", {}],
  ])
    expect((await viewer.api("POST", path, body)).status).toBe(403);
});

test("a worker's connection is not among the strangers' that make way", async () => {
  const { url, key } = (await server.api("POST", "/v1/projects/shop/durable-keys", {})).json;
  const headers = { authorization: `Bearer ${key}` };
  const [stream] = await once(request(`${url}/poll/laptop/1`, { headers, agent: false }).end(), "response");
  const sockets = [stream.on("error", () => {}).resume()];
  onTestFinished(() => sockets.map((it) => it.destroy()));
  for (let i = 0; i <= LIMITS.strangerConnections; i++) {
    sockets.push(
      connect(new URL(url).port, "127.0.0.1")
        .on("error", () => {})
        .resume(),
    );
    await once(sockets.at(-1), "connect");
  }
  await expect.poll(() => sockets[1].closed).toBe(true);
  expect(stream.destroyed).toBe(false);
});

test("a revoked key is refused, and its worker is cut off", async () => {
  const { id, url, key } = (await server.api("POST", "/v1/projects/shop/durable-keys", {})).json;
  const headers = { authorization: `Bearer ${key}` };
  const head = { corrId: "1", version: "2026-04-01" };
  const body = JSON.stringify({ kind: "promise.get", head, data: { id: "nobody" } });
  const ask = async () => (await get(`${url}/`, { method: "POST", headers, body })).status;
  expect(await ask()).toBe(404);
  expect((await get(`${url}/`, { headers })).status).toBe(401);
  const [stream] = await once(request(`${url}/poll/laptop/1`, { headers }).end(), "response");
  expect(stream.statusCode).toBe(200);
  const cut = once(stream.resume(), "error");

  await server.cli("durable", "key", "revoke", id, "--project", "shop");
  await cut;
  expect(await ask()).toBe(401);
  expect((await get(`${url}/poll/laptop/1`, { headers })).status).toBe(401);
});

test.each([
  [{ durable: "gone.js" }, 'functions.app.durable: there is no file "gone.js"'],
  [{ durable: true }, "functions.app.durable: must be a string"],
  [{ contract: "static", dir: "." }, 'functions.app.durable: needs contract = "fetch"'],
  [{ source: "export default function* () {}" }, "flows.js has no named export"],
  [{ runner: "tokens" }, 'the runner "tokens" can\'t run a `durable` module'],
])("a deploy with %j is refused", async (settings, message) => {
  const { status, stderr } = await server.attempt("deploy", durableProject("wrong", seen, settings));
  expect(stderr).toMatch(message);
  expect(status).not.toBe(0);
});

test("a generator calls an async function that has steps of its own", async () => {
  const { value } = await durable.run("callOn", "mixed", "asyncNap", [10]);
  expect(value).toEqual(["before@first", "after@first", "child@first"]);
  expect(await durable.run("callOn", "mixed-refusal", "asyncGiveUp", [])).toMatchObject({
    state: "rejected",
    value: { message: "flaky was refused" },
  });
  expect(seen.visitsOf("mixed-refusal")).toEqual(["flaky"]);
});

test("a generator's call to a function with no steps is retried by default", async () => {
  expect((await durable.run("callOn", "leaf", "greet", ["flaky"])).value).toBe("flaky@first");
});

test("a function may be exported under two names", async () => {
  expect((await durable.run("squared", "alias", 4)).value).toBe(16);
});

test("a step that has timed out is not run again by the next replay", async () => {
  expect((await durable.run("stallFor", "stalled", 200)).value).toBe("timed out");
});

test("the reason for a cancellation is stored with the run alone", async () => {
  await durable.start("approval", "dropped", 60_000);
  const { id } = await waitsAt(server, "shop", "dropped", "promise");
  await durable.cancel("dropped", "x".repeat(100_000));
  expect((await durable.get("dropped")).value.message).toHaveLength(100_000);
  expect((await durable.get(id)).value).toEqual({ name: "Canceled", message: "The run was canceled" });
});

test("a run's CPU is shown whatever its id", async () => {
  await durable.run("sized", "__proto__", 1);
  await expect.poll(() => shown(server, "shop", "__proto__")).toMatchObject({ replays: 1 });
  const { steps, cpu_usec } = await shown(server, "shop", "__proto__");
  expect(steps[0].cpu_usec).toBe(cpu_usec);
});

test("starting an id again gives its run, though a deploy has removed the function", async () => {
  const deploy = (name) =>
    server.deploy(durableProject("moved", seen, { source: `export const ${name} = () => 1;` }));
  const moved = durableAt((await deploy("old")).app);
  await moved.run("old", "once");
  await deploy("renamed");
  expect(await moved.start("old", "once")).toEqual({ state: "resolved", value: 1 });
  await expect(moved.start("old", "twice")).rejects.toMatchObject({ code: "NOT_FOUND" });
});

test("`show` still hides a secret after a restart", async () => {
  await server.stop();
  const restarted = await serve({ data: server.data });
  expect((await shown(restarted, "shop", "told")).steps[0].value).toBe("the key is [redacted]");
});
