import { once } from "node:events";
import { connect } from "node:http2";
import { createConnection } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { LIMITS } from "../../model/limits.ts";
import { get, times, upstream } from "../support/http.ts";
import { HOLDER, serveTokens, tokenAt } from "../support/identity.ts";
import { answering, project, run } from "../support/loams.ts";

const server = await serveTokens();
const refusalOf = ({ status, json }) => `${status} ${json.message ?? json.error.message}`;

describe("sandbox tokens", async () => {
  const { api, site } = await server.deploy(project("shop", { api: HOLDER, site: answering("public") }));
  const token = await tokenAt(`${api}/instance`);

  test("open the services by either version of HTTP, and leave no trace in the server's output", async () => {
    const body = JSON.stringify([{ key: "greeting", value: "hello" }]);
    expect((await server.ask(token, "/v1.0/state/statestore", { method: "POST", body })).status).toBe(204);
    const session = connect(server.servicesUrl);
    const stream = session.request({ ":path": "/v1.0/state/statestore/greeting", "dapr-api-token": token });
    expect((await stream.toArray()).join("")).toBe('"hello"');
    session.close();
    expect(server.output.stdout + server.output.stderr).not.toMatch(
      /biscuit|wasm|WebAssembly|loams-sandbox/i,
    );
  });

  test("are refused on the public and admin listeners", async () => {
    const urls = [
      site,
      `${server.url}/nowhere`,
      `${server.adminUrl}/v1/whoami`,
      `${server.adminUrl}/healthz`,
    ];
    for (const url of urls) {
      for (const headers of [{ authorization: `bearer ${token}` }, { "Dapr-Api-Token": token }])
        expect(refusalOf(await get(url, { headers }))).toBe(
          "401 A sandbox token is good only on the services listener",
        );
    }
    expect((await get(site, { headers: { authorization: "Bearer its-own" } })).text).toBe("public");
  });

  test("are all that the services listener takes", async () => {
    expect(refusalOf(await server.ask(server.operator))).toMatch(/^401 This is no sandbox token/);
    const headers = { authorization: `Bearer ${server.operator}` };
    expect(refusalOf(await get(`${server.servicesUrl}/v1.0/metadata`, { headers }))).toMatch(
      /^401 Send a sandbox/,
    );
  });

  test("a client that is refused while it sends may finish, and so gets to read why", async () => {
    const socket = createConnection(server.port, "127.0.0.1");
    socket.write("POST /v1.0/state/statestore HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n[");
    await sleep(1000);
    socket.write("]GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
    expect((await text(socket)).match(/HTTP\/1.1 \d+/g)).toEqual(["HTTP/1.1 401", "HTTP/1.1 200"]);
  });

  test("of a call are refused once it has ended", async () => {
    const ofCall = await tokenAt(`${api}/call`);
    expect((await server.ask(ofCall)).status).toBe(204);
    await get(`${api}/end`);
    expect(refusalOf(await server.ask(ofCall))).toBe("401 The sandbox token's call has ended");
  });

  test("get through while strangers hold all the connections that they may", async () => {
    const open = () =>
      createConnection(server.port, "127.0.0.1")
        .on("error", () => {})
        .resume();
    const first = open();
    await once(first, "connect");
    const dropped = once(first, "close");
    const rest = await times(LIMITS.strangerConnections, open);
    await dropped;
    expect((await server.ask(token)).status).toBe(204);
    for (const socket of rest) socket.destroy();
  });

  test("outlive a rotation, unless the old keys are dropped, which runners are told", async () => {
    const { token: admin } = (await server.api("POST", "/v1/tokens", { role: "admin" })).json;
    expect((await server.as(admin).api("POST", "/v1/sandbox-keys/rotate", {})).status).toBe(403);
    expect((await server.api("POST", "/v1/sandbox-keys/rotate", {})).json).toMatchObject([
      { id: 1, verifies_until: expect.any(String) },
      { id: 2, verifies_until: null },
    ]);
    const second = await tokenAt(`${api}/instance`);
    for (const it of [token, second]) expect((await server.ask(it)).status).toBe(204);
    expect((await get(`${api}/seen`)).json.revocations).toBe(0);

    expect(await server.cli("sandbox-key", "rotate", "--drop-old")).toMatchObject([{ id: 3 }]);
    for (const it of [token, second])
      expect(refusalOf(await server.ask(it))).toMatch(/^401 .* key has been dropped/);
    expect((await get(`${api}/seen`)).json.revocations).toBe(1);
    expect((await server.ask(await tokenAt(`${api}/instance`))).status).toBe(204);
    expect((await server.attempt("sandbox-key", "list")).stdout).toMatch(/^3 .* signs$/m);
  });
});

test("a revision may call while it is readied, not once that has failed, nor as a later project of its name", async () => {
  const starting = (vars) =>
    project("blog", { api: { ...HOLDER, vars: { AT_START: "/v1.0/metadata", ...vars } } });
  const folder = starting();
  const { api } = await server.deploy(folder);
  const atStart = async () => (await get(`${api}/seen`)).json.atStart;
  const first = await atStart();
  expect((await server.attempt("deploy", starting({ FAILS: "1" }))).status).toBe(1);
  const failed = await atStart();
  expect([first.status, failed.status]).toEqual([200, 200]);
  expect(refusalOf(await server.ask(failed.token))).toBe("401 The sandbox token's revision is not served");
  expect((await server.ask(first.token)).status).toBe(204);

  await server.api("DELETE", "/v1/projects/blog");
  await server.deploy(folder);
  expect(refusalOf(await server.ask(first.token))).toBe("401 The sandbox token's project has been deleted");
  expect((await server.ask((await atStart()).token)).status).toBe(204);
});

test("a suspension stops an org's tokens, its doors and its open streams, until it is resumed", async () => {
  const reports = [];
  const streaming = await upstream((request, response) => {
    reports.push(request.url);
    if (request.url === "/stream") response.write("begun");
    else response.end();
  });
  // The open stream is the function's only way to learn of the suspension, since no call reaches it then.
  const source = `export default { async fetch(_request, env) {
    const outcomeOf = (promise) => promise.then(() => "fine", (error) => String(error.cause ?? error));
    const stream = await outcomeOf((await fetch("http://${streaming}/stream")).text());
    const again = await outcomeOf(fetch("http://${streaming}/again"));
    return Response.json({ stream, again, state: await outcomeOf(env.LOAMS.state.get("key")) });
  } };`;
  await server.api("POST", "/v1/orgs", { name: "acme", policy: { egress: [streaming] } });
  const functions = { api: HOLDER, local: { source, network: { allow: [streaming] } } };
  const { api, local } = await server.deploy(project("mill", functions), "--org", "acme");
  const tokens = [await tokenAt(`${api}/instance`), await tokenAt(`${api}/call`)];
  const running = get(local);
  await expect.poll(() => reports).toEqual(["/stream"]);

  await server.api("PATCH", "/v1/orgs/acme", { suspended: true });
  expect((await running).json).toEqual({
    stream: expect.not.stringMatching(/^fine$/),
    again: expect.stringMatching(/org is suspended/),
    state: expect.stringMatching(/org is suspended/),
  });
  expect(reports).toEqual(["/stream"]);
  for (const token of tokens)
    expect(refusalOf(await server.ask(token))).toBe("403 The function's org is suspended");
  await server.api("PATCH", "/v1/orgs/acme", { suspended: false });
  for (const token of tokens) expect((await server.ask(token)).status).toBe(204);
});

test("after a restart an instance's token holds, and a call's does not", async () => {
  const { api } = await server.deploy(project("farm", { api: HOLDER }));
  const [ofInstance, ofCall] = [await tokenAt(`${api}/instance`), await tokenAt(`${api}/call`)];
  await server.stop("SIGKILL");
  const again = await serveTokens({
    data: server.data,
    settings: { services_url: "http://functions.example/back/" },
  });
  expect((await again.ask(ofInstance)).status).toBe(204);
  expect(refusalOf(await again.ask(ofCall))).toBe("401 The sandbox token's call has ended");
  expect((await get(`${again.url}/fn-dev/farm/api/seen`)).json.url).toBe("http://functions.example/back");
  await again.says("services_url is plain http");
});

test("without a services URL, a deploy that needs one fails, and one that may is warned", async () => {
  const bare = await serveTokens({ settings: { services_url: undefined } });
  const needs = { kv: ["CARTS"], calls: ["local"], secrets: ["KEY"], publishes: [] };
  const production = { functions: { local: { burst: "tokens" } } };
  const source =
    "export default { fetch: async (_request, env) => Response.json(await env.LOAMS.state.get('a')) };";
  const functions = {
    local: { ...answering("home"), ...needs },
    quiet: HOLDER,
    hopeful: { ...HOLDER, source },
  };
  const folder = project("shop", functions, { environments: { production } });
  for (const environment of ["development", "production"])
    await run(["secret", "set", "KEY", "--project", "shop", "--env", environment], {
      env: bare.credentials,
      input: "value",
    });

  expect((await bare.cli("deploy", folder)).warnings).toEqual([
    expect.stringMatching(/^hopeful seems to use env\.LOAMS, .* services_url/),
  ]);
  const { status, json } = await bare.api("POST", "/v1/projects/shop/release");
  expect([status, ...json.error.message.split("\n")]).toEqual([
    400,
    expect.stringMatching(/functions\.local\.kv: can't be used, since the runner "tokens" .* services_url/),
    expect.stringMatching(/functions\.local\.calls: /),
    expect.stringMatching(/functions\.local\.secrets: the secret KEY can't be read/),
  ]);
});
