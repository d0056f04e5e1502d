/** The services from the local Lambda, with moto as Secrets Manager. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { request as send } from "node:http";
import { createServer } from "node:net";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { localSecretsManager } from "../../runners/lambda/local/local-lambda.ts";
import { appProject } from "../support/apps.ts";
import { awsAccount, REGION, refuse, serveAttached } from "../support/aws.ts";
import { atEnd } from "../support/cleanup.ts";
import { ENV_PROXY, envAt } from "../support/env-proxy.ts";
import { freePort, gate, get, times, upstream } from "../support/http.ts";
import { LOCAL_LAMBDA, TWO_PROCESSORS } from "../support/lambda.ts";
import { project, run, serve, tail } from "../support/loams.ts";
import { isAlive, lacks } from "../support/machine.ts";
import { moto } from "../support/moto.ts";
import { relay } from "../support/relay.ts";

const ON_LAMBDA = { ...TWO_PROCESSORS, runner: "lambda" };
const TOKEN = /loams-sandbox\.[\w.=-]+/g;

/** Shows `KEY` in each way that code can have it, after waiting for `?wait`. */
const READER = `
import { spawn } from "node:child_process";
import { write, writeSync } from "node:fs";
const loaded = process.env.KEY;
const instance = String(Math.random());
const routes = {
  age() {
    const { now } = Date;
    Date.now = () => now() + 61_000;
  },
  burn() {
    const usedUsec = ({ user, system }) => user + system;
    for (const before = process.cpuUsage(); usedUsec(process.cpuUsage(before)) < 1e6; );
  },
  child: () => spawn("sleep", ["600"]).pid,
  async print({ KEY }) {
    console.log("console", { KEY }, btoa(KEY));
    console.log("x".repeat(8180) + KEY);
    process.stderr.write(Buffer.from("stream " + KEY + "\\n"));
    writeSync(1, "sync " + KEY + "\\n");
    await new Promise((resolve) => write(1, "async " + KEY + "\\n", resolve));
    throw new Error("thrown " + KEY);
  },
};
export default {
  async fetch(request, env) {
    const { pathname, searchParams } = new URL(request.url);
    if (searchParams.has("wait")) await fetch(searchParams.get("wait"));
    const values = [loaded, env.KEY, await env.SECRETS.get("KEY")];
    return Response.json({ values, instance, result: await routes[pathname.slice(1)]?.(env) });
  },
};`;

const CALLER = `export default {
  async fetch(request, env, context) {
    const { wait, show } = Object.fromEntries(new URL(request.url).searchParams);
    if (show) return Response.json(await env.LOAMS.state.get(show));
    await env.LOAMS.state.set("bytes", (await request.arrayBuffer()).byteLength);
    if (wait) context.waitUntil(fetch(wait).then(() => env.LOAMS.state.set("late", true)));
    return new Response("accepted");
  },
};`;

const SUBSCRIBER = `export default {
  async fetch(request, env) {
    if (request.method === "POST") await env.LOAMS.state.set("heard", (await request.json()).data);
    return Response.json((await env.LOAMS.state.get("heard")) ?? null);
  },
};`;

const DAPR_APP = `
import { createServer } from "node:http";
import { CommunicationProtocolEnum, DaprClient } from "@dapr/dapr";
const clients = {
  "/http": new DaprClient(),
  "/grpc": new DaprClient({ communicationProtocol: CommunicationProtocolEnum.GRPC }),
};
const loaded = [process.env.KEY, process.env.OWN];
createServer(async ({ url }, response) => {
  const { secret, state } = clients[url];
  await state.save("statestore", [{ key: "by", value: url }]);
  response.end(JSON.stringify({
    loaded,
    state: await state.get("statestore", "by"),
    one: await secret.get("loams", "KEY"),
    all: await secret.getBulk("loams"),
    inAws: await secret.getBulk("aws"),
    other: await secret.get("loams", "OTHER").catch((error) => error.message),
  }));
}).listen(process.env.PORT);`;

/** It declares no secret, so nothing but its own request makes it wait for an event. */
const EARLY_APP = `
import { createServer } from "node:http";
const state = "http://127.0.0.1:" + process.env.DAPR_HTTP_PORT + "/v1.0/state/statestore";
const saved = await fetch(state, { method: "POST", body: JSON.stringify([{ key: "early", value: process.env.APP_ID }]) });
const found = await (await fetch(state + "/early")).text();
createServer((_request, response) => response.end(saved.status + " " + found)).listen(process.env.PORT);`;

/** Keeps the headers of the event that it gets. */
const LISTENING_APP = `
import { createServer } from "node:http";
const state = "http://127.0.0.1:" + process.env.DAPR_HTTP_PORT + "/v1.0/state/statestore";
createServer(async ({ method, headers }, response) => {
  if (method === "POST") await fetch(state, { method, body: JSON.stringify([{ key: "heard", value: headers }]) });
  response.end(await (await fetch(state + "/heard")).text());
}).listen(process.env.PORT);`;

/** moto, behind a front that notes who reads what. The two parties differ in their sessions. */
async function secretsManager() {
  const { url } = await moto();
  const manager = { reads: [], refusal: undefined };
  const host = await upstream((request, response) => {
    const { method, headers } = request;
    const isRead = headers["x-amz-target"].endsWith(".GetSecretValue");
    if (isRead) manager.reads.push(headers["x-amz-security-token"] === "local" ? "lambda" : "server");
    if (isRead && manager.refusal) return refuse(response, ...manager.refusal, "Refused by the test");
    request.pipe(
      send(url, { method, headers }, (it) => it.pipe(response.writeHead(it.statusCode, it.headers))),
    );
  });
  manager.url = `http://${host}`;
  manager.put = (SecretId, SecretString) =>
    get(`${manager.url}/`, {
      method: "POST",
      headers: {
        "x-amz-target": "secretsmanager.PutSecretValue",
        "content-type": "application/x-amz-json-1.1",
        authorization: "AWS4-HMAC-SHA256 Credential=owner/20260101/us-east-1/secretsmanager/aws4_request",
      },
      body: JSON.stringify({ SecretId, SecretString }),
    });
  return manager;
}

/** The way from Lambda to the services listener. It notes the tokens that pass, and can be cut. */
async function wayTo(port) {
  const sockets = [];
  const way = { tokens: [], isCut: false };
  const server = relay(createServer(), port).on("connection", (socket) => {
    sockets.push(socket.on("data", (bytes) => way.tokens.push(...(String(bytes).match(TOKEN) ?? []))));
    if (way.isCut) socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  way.url = `http://127.0.0.1:${server.address().port}`;
  way.cut = () => {
    way.isCut = true;
    for (const socket of sockets.splice(0)) socket.destroy();
    return { [Symbol.dispose]: () => Object.assign(way, { isCut: false }) };
  };
  atEnd(() => server.close() && way.cut());
  return way;
}

describe.skipIf(lacks("moto_server"))("on Lambda", () => {
  const values = [];
  let manager;
  let way;
  let held;
  let server;
  let meter;

  beforeAll(async () => {
    const port = await freePort();
    [manager, way, held] = await Promise.all([secretsManager(), wayTo(port), gate()]);
    const env = { AWS_ENDPOINT_URL_SECRETS_MANAGER: manager.url, LOAMS_BURST_CPU_PERCENT: "100" };
    const args = [...LOCAL_LAMBDA, "--services-port", String(port)];
    server = await serve({ args, env: { ...env, LOAMS_SERVICES_URL: way.url } });
    [meter] = await Promise.all([
      tail(server.socket),
      server.cli("org", "update", "default", "--egress", held.host),
    ]);
  });

  /** Gives the secret a new value, and returns that with what the server says of it. */
  async function set(name, secret, store, on = server) {
    const value = `value-${randomUUID()}`;
    values.push(value);
    const path = `/v1/projects/${name}/secrets/${secret}?environment=development`;
    const { status, text, json } = await on.api("POST", path, { store, value });
    expect(status, text).toBeLessThan(300);
    return { ...json, value };
  }

  const reader = (more) => ({
    ...ON_LAMBDA,
    source: READER,
    secrets: ["KEY"],
    network: { allow: [held.host] },
    ...more,
  });
  const thrice = (value) => [value, value, value];
  const logOf = async (name, on = server) => (await on.logs(name)).map((it) => it.message).join("\n");

  test("one env.MODEL_KEY works at home and in burst, though Lambda can't reach the gateway", async () => {
    using _cut = way.cut();
    const value = `sk-${randomUUID()}`;
    values.push(value);
    const source = `export default { async fetch(request, env) {
      if (request.url.endsWith("/wait")) await fetch("http://${held.host}");
      return new Response(env.MODEL_KEY);
    } };`;
    const settings = { burst: "lambda", limits: { concurrency: 1 }, network: { allow: [held.host] } };
    const folder = project("agent", { app: { source, secrets: ["MODEL_KEY"], ...settings } });
    const words = ["secret", "set", "MODEL_KEY", "--store", "aws"];
    const { status, stderr } = await run(words, {
      env: server.credentials,
      cwd: folder,
      input: `${value}\n`,
    });
    expect(status, stderr).toBe(0);
    const { app } = await server.deploy(folder);

    const home = get(`${app}/wait`);
    await expect.poll(() => held.waiting).toHaveLength(1);
    const away = await get(`${app}/`);
    held.open();
    expect([await home, away].map(({ headers, text }) => [headers["x-loams-runner"], text])).toEqual([
      ["supervisor", value],
      ["lambda", value],
    ]);
  });

  describe("a secret in the account", () => {
    let app;
    let secret;

    beforeAll(async () => {
      manager.reads.length = 0;
      secret = await set("vault", "KEY", "aws");
      // These are the function's own, and not what its secrets are read with.
      const vars = { AWS_ENDPOINT_URL_SECRETS_MANAGER: `http://${held.host}`, AWS_SESSION_TOKEN: "" };
      ({ app } = await server.deploy(project("vault", { app: reader({ vars }) })));
    });

    /** An environment is busy for a moment after its answer, and a call in that moment would get another. */
    async function call(path) {
      const response = await get(app + path);
      await meter.recordOf(response.id);
      return response;
    }

    test("is read there once, before the code loads, and never by the server", async () => {
      const [first, second] = [await call("/"), await call("/")];
      expect([first.json.values, second.json.values]).toEqual([thrice(secret.value), thrice(secret.value)]);
      expect(manager.reads).toEqual(["lambda"]);
      const { cpu_usec, compile_usec } = await meter.recordOf(first.id);
      expect(compile_usec).toBeGreaterThan(cpu_usec);
    });

    test("is redacted from all that the function writes, though the server has never read it", async () => {
      expect((await call("/print")).status).toBe(502);
      for (const start of ["console { KEY: '", "stream ", "sync ", "async ", "Error: thrown "])
        await expect.poll(() => logOf("vault")).toContain(`${start}[redacted]`);
      expect(await logOf("vault")).not.toContain(secret.value.slice(0, 8));
    });

    test("set again, it reaches each warm environment's next call, which runs once", async () => {
      const inEach = async () => {
        const calls = times(3, () => call(`/child?wait=http://${held.host}`));
        await expect.poll(() => held.waiting).toHaveLength(3);
        held.open();
        return (await calls).map((it) => it.json);
      };
      const before = await inEach();
      secret = await set("vault", "KEY", "aws");
      const after = await inEach();
      expect(after.map((it) => it.values)).toEqual(thrice(thrice(secret.value)));
      expect(new Set([...before, ...after].map((it) => it.instance)).size).toBe(6);
      expect(before.filter((it) => isAlive(it.result))).toEqual([]);
      expect(held.waiting).toEqual([]);
    });

    test("changed in the account, it is seen when the cache runs out, and no CPU is reported twice", async () => {
      await call("/burn");
      const value = `value-${randomUUID()}`;
      values.push(value);
      expect((await manager.put(secret.key, value)).status).toBe(200);
      expect((await call("/age")).json.values).toEqual(thrice(secret.value));
      const { id, json } = await call("/");
      expect(json.values).toEqual(thrice(value));
      const { cpu_usec, compile_usec, overhead_usec } = await meter.recordOf(id);
      expect(cpu_usec + compile_usec + overhead_usec).toBeLessThan(1e6);
    });

    test("an instance outlives an outage of Secrets Manager, but takes no call once it is denied", async () => {
      const { json } = await call("/age");
      manager.refusal = [500, "InternalServiceError"];
      expect((await call("/age")).json).toEqual(json);
      manager.refusal = [400, "AccessDeniedException"];
      const denied = await get(`${app}/`);
      manager.refusal = undefined;
      expect(denied.json.error).toMatchObject({ code: "UNAVAILABLE", retryable: true });
      await expect.poll(() => logOf("vault")).toMatch(/The secret KEY can't be read on Lambda.*AccessDenied/);
    });

    test("can move to the built-in store with no deploy", async () => {
      secret = await set("vault", "KEY", "loams");
      expect((await get(`${app}/`)).json.values).toEqual(thrice(secret.value));
      expect(new Set(manager.reads)).toEqual(new Set(["lambda"]));
    });

    test("once it is deleted, no call starts, and the log names it", async () => {
      await server.api("DELETE", "/v1/projects/vault/secrets/KEY?environment=development&force=true");
      expect((await get(`${app}/`)).json.error).toMatchObject({ code: "UNAVAILABLE", retryable: true });
      await expect.poll(() => logOf("vault")).toContain("did not start on Lambda: The secret KEY is not set");
    });
  });

  test("a deploy fails by the name of a secret that is denied, and quotes none in a load error", async () => {
    await set("broken", "KEY", "aws");
    const folder = project("broken", {
      app: reader({ source: 'throw new Error("bad " + process.env.KEY);' }),
    });
    manager.refusal = [400, "AccessDeniedException"];
    const denied = await server.attempt("deploy", folder);
    manager.refusal = undefined;
    expect([denied.status, denied.stderr]).toEqual([1, expect.stringMatching(/secret KEY .*AccessDenied/)]);
    await set("broken", "KEY", "aws");
    expect((await server.attempt("deploy", folder)).stderr).toContain("Error: bad [redacted]");
  });

  test("a burst call that can't have its secret has not started, and is refused as at home", async () => {
    await set("narrow", "KEY", "loams");
    const source = `export default { fetch: () => fetch("http://${held.host}") };`;
    const settings = { source, runner: "supervisor", burst: "lambda", limits: { concurrency: 1 } };
    const { app } = await server.deploy(project("narrow", { app: reader(settings) }));
    await set("narrow", "KEY", "loams");
    const home = get(`${app}/`);
    await expect.poll(() => held.waiting).toHaveLength(1);
    using _cut = way.cut();
    const { status, json } = await get(`${app}/`);
    expect([status, json.error.message]).toEqual([
      429,
      expect.stringContaining("burst runner is unavailable"),
    ]);
    expect(held.waiting).toHaveLength(1);
    held.open();
    expect((await home).status).toBe(200);
  });

  describe("a function's env", () => {
    let urls;
    let env;

    beforeAll(async () => {
      const stores = { kv: ["SESSIONS"], buckets: ["FILES"] };
      urls = await server.deploy(
        project("shop", {
          app: { ...ON_LAMBDA, source: ENV_PROXY, ...stores },
          caller: { ...ON_LAMBDA, source: CALLER, network: { allow: [held.host] } },
          home: { source: SUBSCRIBER, subscriptions: [{ topic: "orders" }] },
        }),
      );
      env = envAt(urls.app);
    });

    test("has KV, buckets, state, publish and call, none of which needs network.allow", async () => {
      await env.SESSIONS.put("a", "in KV");
      await env.FILES.put("b", "in a bucket");
      await env.LOAMS.publish("orders", { id: 7 });
      expect([await env.SESSIONS.get("a"), await env.FILES.get("b")]).toEqual(["in KV", "in a bucket"]);
      await env.LOAMS.state.set("c", ["in state"]);
      expect(await env.LOAMS.state.get("c")).toEqual(["in state"]);
      await expect.poll(() => env.LOAMS.call("home")).toMatchObject({ status: 200, text: '{"id":7}' });
      await expect(env.SECRETS.get("KEY")).rejects.toMatchObject({ name: "ServiceError", code: "FORBIDDEN" });
    });

    test("has a token for each call, good through its waitUntil work and no longer", async () => {
      const earlier = new Set(way.tokens);
      const { id } = await get(`${urls.caller}/?wait=http://${held.host}`);
      const token = way.tokens.at(-1);
      const tryToken = async () =>
        (await get(`${way.url}/v1.0/state/statestore/bytes`, { headers: { "dapr-api-token": token } }))
          .status;
      await expect.poll(() => held.waiting).toHaveLength(1);
      expect([earlier.has(token), await tryToken()]).toEqual([false, 200]);
      held.open();
      await meter.recordOf(id);
      expect([await tryToken(), (await get(`${urls.caller}/?show=late`)).json]).toEqual([401, true]);
    });

    test("leaves room for the largest request", async () => {
      const headers = { filler: "é".repeat(60_000) };
      const body = Buffer.alloc(4_500_000);
      expect((await get(`${urls.caller}/`, { method: "POST", headers, body })).text).toBe("accepted");
      expect((await get(`${urls.caller}/?show=bytes`)).json).toBe(body.length);
    });
  });

  describe("an app", () => {
    let urls;
    let secrets;

    beforeAll(async () => {
      secrets = {
        KEY: (await set("apps", "KEY", "aws")).value,
        OWN: (await set("apps", "OWN", "loams")).value,
      };
      const functions = {
        web: { ...ON_LAMBDA, entry: "web.mjs", secrets: ["KEY", "OWN"] },
        early: { ...ON_LAMBDA, entry: "early.mjs" },
        ear: { ...ON_LAMBDA, entry: "ear.mjs", subscriptions: [{ topic: "news", route: "/in" }] },
      };
      urls = await server.deploy(
        appProject("apps", functions, {
          "web.mjs": DAPR_APP,
          "early.mjs": EARLY_APP,
          "ear.mjs": LISTENING_APP,
        }),
      );
    });

    test.each(["/http", "/grpc"])(
      "has its secrets as variables, and Dapr's own client over %s",
      async (path) => {
        const { KEY, OWN } = secrets;
        expect((await get(urls.web + path)).json).toMatchObject({
          loaded: [KEY, OWN],
          state: path,
          one: { KEY },
          all: { KEY: { KEY }, OWN: { OWN } },
          inAws: { KEY: { KEY } },
          other: expect.stringContaining("is not in the function's"),
        });
      },
    );

    test("is started anew when a secret is set", async () => {
      const { value } = await set("apps", "OWN", "loams");
      expect((await get(`${urls.web}/http`)).json.loaded).toEqual([secrets.KEY, value]);
    });

    test("gets events, with the headers that tell them from a client's request", async () => {
      await server.api("POST", "/v1/projects/apps/topics/news", {});
      await expect
        .poll(async () => (await get(`${urls.ear}/`)).text)
        .toMatch(/"x-loams-trigger":"event","x-loams-caller":"token:/);
    });

    test("may call the Dapr API as it loads", async () => {
      expect((await get(`${urls.early}/`)).text).toBe('204 "early"');
    });
  });

  test("with no services_url, only what is kept in the account works, and the rest names the setting", async () => {
    const account = { AWS_ENDPOINT_URL_SECRETS_MANAGER: manager.url, AWS_REGION: REGION };
    const aws = await awsAccount({ secretsManager: localSecretsManager(account) });
    const lonely = await serveAttached(aws, { env: account });
    const { value } = await set("lonely", "KEY", "aws", lonely);
    const app = { ...ON_LAMBDA, source: ENV_PROXY, secrets: ["KEY"] };
    const env = envAt((await lonely.deploy(project("lonely", { app }))).app);
    expect(await env.SECRETS.get("KEY")).toBe(value);
    await expect(env.LOAMS.state.get("a")).rejects.toThrow("services_url");
    const sent = aws.requests.map((it) => it.body).join();
    expect([sent.includes("awsId"), sent.includes(value), sent.match(TOKEN)]).toEqual([true, false, null]);

    await set("lonely", "KEY", "loams", lonely);
    await expect(env.SECRETS.get("KEY")).rejects.toThrow("could not be made ready");
    await expect.poll(() => logOf("lonely", lonely)).toMatch(/secret KEY .*services_url/);
  });

  test("no value or token is left in a zip, a log or any other file", async () => {
    const entries = readdirSync(server.data, { recursive: true, withFileTypes: true });
    const paths = entries.filter((it) => it.isFile()).map((it) => join(it.parentPath, it.name));
    expect(paths.filter((it) => it.endsWith("_config.json")).length).toBeGreaterThan(0);
    const texts = [...paths.map((path) => readFileSync(path, "latin1")), ...Object.values(server.output)];
    const hidden = [...values, ...new Set(way.tokens)];
    expect(hidden.filter((secret) => texts.some((text) => text.includes(secret)))).toEqual([]);
  });
});
