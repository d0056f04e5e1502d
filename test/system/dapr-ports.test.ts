import { once } from "node:events";
import { createServer } from "node:http";
import { beforeAll, describe, expect, test } from "vitest";
import { daprPortsOf, saysPortIsTaken } from "../../runners/resident/app/ports.ts";
import { appProject, SERVER } from "../support/apps.ts";
import { atEnd } from "../support/cleanup.ts";
import { get, upstream } from "../support/http.ts";
import { serve } from "../support/loams.ts";
import { lacks } from "../support/machine.ts";

/** Asks before it listens, and answers with what it heard. */
const EARLY = `import { createServer } from "node:http";
  const ask = async (port) => (await (await fetch(\`http://127.0.0.1:\${port}/v1.0/metadata\`)).json()).id;
  const heard = JSON.stringify([await ask(3500), await ask(50001)]);
  createServer((_, response) => response.end(heard)).listen(process.env.PORT);`;

const ON_3500 = `import { createServer } from "node:http";
  createServer((_, response) => response.end("my own")).listen(3500);
  await import("./server.js");`;

const fetchedBy = async (app, url) => (await get(`${app}/fetch?url=${url}`)).text;

test.each([
  ["by default", {}, [], [3500, 50_001]],
  ["where vars say", { DAPR_HTTP_PORT: "3600" }, [], [3600, 50_001]],
  ["beside a port of other hosts", {}, ["dapr.example.com:3500", "*:50001"], [3500, 50_001]],
  ["not on a port of loopback that the app may dial", {}, ["localhost:3500", "127.0.0.0/8:50001"], []],
  ["not on $PORT, nor on what is no port", { DAPR_HTTP_PORT: "28080", DAPR_GRPC_PORT: "" }, [], []],
])("a sandbox has the Dapr API %s", (_, vars, allow, ports) => {
  expect(Object.values(daprPortsOf(vars, allow, true))).toEqual(ports);
});

test.each([
  ["listen tcp :3500: bind: address already in use", true],
  ["OSError: [Errno 98] Address already in use", true],
  ["Web server failed to start. Port 3500 was already in use.", true],
  ["That name is already in use", false],
  ["Email address already in use", false],
])("%j is about a port: %s", (output, expected) => {
  expect(saysPortIsTaken(output)).toBe(expected);
});

describe.skipIf(lacks("apps"))("an app's loopback", () => {
  let server;
  let urls;
  let port;
  let shared;
  beforeAll(async () => {
    port = (await upstream((_, response) => response.end("outside"))).split(":")[1];
    const other = createServer((_, response) => response.end("another host"));
    await once(other.listen(0, "127.0.0.2"), "listening");
    atEnd(() => other.close().closeAllConnections());
    shared = String(other.address().port);
    server = await serve();
    await server.cli("org", "update", "default", "--egress", `localhost:${port},127.0.0.2:${shared}`);
    const vars = { DAPR_HTTP_PORT: port };
    const functions = {
      early: { entry: "early.mjs" },
      plain: SERVER,
      own: { entry: "own.mjs" },
      dials: { ...SERVER, vars, network: { allow: [`localhost:${port}`] } },
      shares: { ...SERVER, vars: { DAPR_HTTP_PORT: shared }, network: { allow: [`127.0.0.2:${shared}`] } },
    };
    urls = await server.deploy(appProject("ports", functions, { "early.mjs": EARLY, "own.mjs": ON_3500 }));
  });

  test("has the Dapr API from before the app listens, and its variables say so", async () => {
    expect((await get(urls.early)).json).toEqual(["early", "early"]);
    const env = (await get(`${urls.plain}/env`)).json;
    expect(env).toMatchObject({
      DAPR_HTTP_PORT: "3500",
      DAPR_GRPC_PORT: "50001",
      APP_ID: "plain",
      APP_PORT: env.PORT,
    });
    expect(env).not.toHaveProperty("DAPR_API_TOKEN");
  });

  test("shares a port with another host that has it", async () => {
    const metadataAt = (host) => fetchedBy(urls.shares, `http://${host}:${shared}/v1.0/metadata`);
    expect(JSON.parse(await metadataAt("localhost")).id).toBe("shares");
    expect(await metadataAt("127.0.0.2")).toBe("another host");
  });

  test("leaves an app the Dapr runtime that it already dials", async () => {
    expect(await fetchedBy(urls.dials, `http://127.0.0.1:${port}/v1.0/metadata`)).toBe("outside");
  });

  test("leaves an app the port that it listens on itself, and says so", async () => {
    expect(await fetchedBy(urls.own, "http://127.0.0.1:3500/")).toBe("my own");
    expect(JSON.stringify(await server.logs("ports"))).toContain("now starts without the Dapr API");
  });

  test("has it under runsc", async () => {
    const gvisor = await serve({ args: ["--sandbox", "runsc"] });
    const { early } = await gvisor.deploy(
      appProject("ports", { early: { entry: "early.mjs" } }, { "early.mjs": EARLY }),
    );
    expect((await get(early)).json).toEqual(["early", "early"]);
  });
});

test("with no sandbox the API is on a free port, and serves only whoever has the instance's token", async () => {
  const server = await serve({ args: ["--allow-unsandboxed"] });
  const bare = { ...SERVER, runner: "process" };
  const urls = await server.deploy(appProject("bare", { one: bare, two: bare }));
  const [one, two] = [(await get(`${urls.one}/env`)).json, (await get(`${urls.two}/env`)).json];
  const ask = (headers) => get(`http://127.0.0.1:${one.DAPR_HTTP_PORT}/v1.0/metadata`, { headers });

  expect((await ask({ "dapr-api-token": one.DAPR_API_TOKEN })).json.id).toBe("one");
  expect((await ask({ "dapr-api-token": two.DAPR_API_TOKEN })).status).toBe(401);
  expect((await ask({})).json.message).toBe("Send $DAPR_API_TOKEN in the dapr-api-token header");
});
