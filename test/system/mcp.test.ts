import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import {
  Client,
  ClientCredentialsProvider,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import { Client as FirstClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as FirstTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { beforeAll, describe, expect, test } from "vitest";
import { atEnd, scratch } from "../support/cleanup.ts";
import { letReach } from "../support/durable.ts";
import { get, times } from "../support/http.ts";
import { serve } from "../support/loams.ts";
import { ROOT } from "../support/machine.ts";
import { ANYONE, issuer, post, treeOf, typedProject } from "../support/typed.ts";

const ID = { type: "object", properties: { id: { type: "integer" } }, required: ["id"] };
const INFO = { name: "test", version: "1" };

/** The tools that the conformance scenarios ask for by name. */
const ASKED_FOR = {
  test_simple_text: { source: 'export default () => "Some text";' },
  test_error_handling: { source: 'export default () => { throw new Error("As asked"); };' },
  json_schema_2020_12_tool: {
    input: {
      $schema: "https://json-schema.org/draft/2020-12/schema",
      type: "object",
      $defs: {
        address: { type: "object", properties: { street: { type: "string" }, city: { type: "string" } } },
      },
      properties: { name: { type: "string" }, address: { $ref: "#/$defs/address" } },
      additionalProperties: false,
    },
  },
};

const OWN = {
  read: {
    source: "export default async (_, { id }) => (await scheduler.wait(20 - id), { id });",
    input: ID,
    output: ID,
    risk: "read",
    title: "Read",
  },
  purge: { risk: "destructive", permissions: ["admin"], input: { properties: { any: true, none: false } } },
  list: {
    source: "export default () => [1, 2];",
    output: { type: "array" },
    risk: "write",
    permissions: ["list"],
  },
};

const TIDY = { source: 'export default (ctx) => ctx.functions.call("purge", {});', permissions: ["tidy"] };

let server;
let idp;
const urlOf = (endpoint) => new URL(`${server.url}/mcp-dev/desk/${endpoint}`);
const rpc = (endpoint, method, params, headers) =>
  post(urlOf(endpoint).href, { jsonrpc: "2.0", id: 1, method, params }, headers);

async function connected(client, transport) {
  await client.connect(transport);
  atEnd(() => client.close());
  return client;
}

beforeAll(async () => {
  [server, idp] = await Promise.all([serve(), issuer()]);
  await letReach(server, idp);
  const functions = Object.entries({ ...OWN, ...ASKED_FOR, tidy: TIDY, unbound: {} }).map(([name, fn]) => [
    name,
    { description: `Does ${name}`, ...fn },
  ]);
  const endpoints = {
    tools: {
      kind: "mcp",
      tools: Object.keys(OWN),
      auth: [{ type: "public", permissions: ["list"] }],
      description: "Be kind",
    },
    signed: { kind: "mcp", tools: Object.keys(OWN), auth: [idp.policy] },
    nested: { kind: "mcp", tools: ["tidy"], auth: [idp.policy] },
    conformance: { kind: "mcp", tools: Object.keys(ASKED_FOR), auth: ANYONE },
  };
  await server.deploy(typedProject("desk", Object.fromEntries(functions), { endpoints }));
});

describe.each([
  [
    "1, with `initialize`",
    () => connected(new FirstClient(INFO), new FirstTransport(urlOf("tools"))),
    { result: [1, 2] },
  ],
  [
    "2, with `initialize`",
    () => connected(new Client(INFO), new StreamableHTTPClientTransport(urlOf("tools"))),
    { result: [1, 2] },
  ],
  [
    "2, by the revision 2026-07-28",
    () =>
      connected(
        new Client(INFO, { versionNegotiation: { mode: { pin: "2026-07-28" } } }),
        new StreamableHTTPClientTransport(urlOf("tools")),
      ),
    [1, 2],
  ],
])("the official client %s", (_, connect, structuredList) => {
  let client;
  const call = (name, input) => client.callTool({ name, arguments: input });
  beforeAll(async () => {
    client = await connect();
  });

  test("lists the endpoint's tools with their schemas and risks", async () => {
    expect([client.getServerCapabilities(), client.getInstructions()]).toEqual([{ tools: {} }, "Be kind"]);
    expect((await client.listTools()).tools).toMatchObject([
      {
        name: "read",
        title: "Read",
        description: "Does read",
        inputSchema: ID,
        outputSchema: ID,
        annotations: { readOnlyHint: true, openWorldHint: false },
      },
      {
        name: "purge",
        inputSchema: { type: "object", properties: { any: {}, none: { not: {} } } },
        annotations: { readOnlyHint: false, destructiveHint: true },
      },
      { name: "list", annotations: { readOnlyHint: false, destructiveHint: false } },
    ]);
  });

  test("gets structured content, also for an output that is no object", async () => {
    expect(await call("read", { id: 7 })).toMatchObject({
      structuredContent: { id: 7 },
      content: [{ type: "text", text: '{"id":7}' }],
    });
    expect((await call("list")).structuredContent).toEqual(structuredList);
  });

  test("gets a failure as a result, and an unbound function as no tool", async () => {
    const failure = (text) => ({ isError: true, content: [{ text: expect.stringMatching(text) }] });
    expect(await call("read", { id: "7" })).toMatchObject(
      failure("^VALIDATION_ERROR: .*id: must be integer"),
    );
    expect(await call("purge")).toMatchObject(failure("^FORBIDDEN: The caller lacks admin"));
    await expect(call("unbound")).rejects.toMatchObject({ code: -32602 });
  });
});

test.each([
  "server-initialize",
  "ping",
  "tools-list",
  "tools-call-simple-text",
  "tools-call-error",
  "json-schema-2020-12",
  "dns-rebinding-protection",
])("the conformance scenario %s passes", async (scenario) => {
  const program = join(ROOT, "node_modules/.bin/conformance");
  const args = [program, "server", "--url", urlOf("conformance").href, "--scenario", scenario];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: scratch() });
  expect(stdout).toMatch(/Passed: ([1-9]\d*)\/\1, 0 failed, 0 warnings/);
});

test("clients that use the same request id each get their own answer, and their own execution", async () => {
  const responses = await times(20, (id) => rpc("tools", "tools/call", { name: "read", arguments: { id } }));
  expect(responses.map(({ json }) => json.result.structuredContent.id)).toEqual([...responses.keys()]);
  expect(await treeOf(server, "desk", responses[3].id)).toMatchObject([
    { source: "mcp", endpoint: "tools", input: '{"id":3}' },
  ]);
  expect(responses[0].headers).not.toHaveProperty("mcp-session-id");
});

test("what is no call is refused at once", async () => {
  const { href } = urlOf("tools");
  for (const method of ["GET", "DELETE"])
    expect(await get(href, { method })).toMatchObject({ status: 405, headers: { allow: "POST" } });
  expect((await get(href, { method: "POST", body: "{" })).json.error.code).toBe(-32700);
  expect((await rpc("tools", "resources/list")).json.error.code).toBe(-32601);
  expect((await post(href, { jsonrpc: "2.0", method: "notifications/initialized" })).status).toBe(202);
  const ping = { jsonrpc: "2.0", id: 1, method: "ping" };
  for (const body of [{}, [], null, Array(21).fill(ping)])
    expect([body, (await post(href, body)).status]).toEqual([body, 400]);
  const cancelled = [
    { ...ping, method: "tools/call", params: { name: "read", arguments: { id: 1 } } },
    { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: 1 } },
  ];
  expect((await post(href, [ping, ping])).json).toMatchObject([{ result: {} }, { result: {} }]);
  expect((await post(href, cancelled)).json).toMatchObject([{ result: { structuredContent: { id: 1 } } }]);
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": INFO,
  };
  const modern = { "mcp-protocol-version": "2026-07-28", "mcp-method": "subscriptions/listen" };
  expect(
    (await rpc("tools", "subscriptions/listen", { _meta, notifications: { toolsListChanged: true } }, modern))
      .json,
  ).toHaveProperty("error");
});

describe("an endpoint that takes JWTs", () => {
  test("names its metadata in its 401, and one that does not has none", async () => {
    const { status, headers } = await rpc("signed", "tools/list");
    const [, url] = /resource_metadata="(.*?)"/.exec(headers["www-authenticate"]);
    expect([status, url]).toEqual([
      401,
      `${server.url}/.well-known/oauth-protected-resource/mcp-dev/desk/signed`,
    ]);
    expect((await get(url)).json).toMatchObject({
      resource: urlOf("signed").href,
      authorization_servers: [idp.url],
      scopes_supported: ["admin", "list"],
    });
    for (const other of [url.replace("signed", "tools"), `${url}/more`])
      expect((await get(other)).status).toBe(404);
    expect((await post(url)).status).toBe(405);
  });

  test("is signed in to by the official client, which knows only its URL and its own secret", async () => {
    const authProvider = new ClientCredentialsProvider({
      clientId: "agent",
      clientSecret: "s",
      expectedIssuer: idp.url,
    });
    const client = await connected(
      new Client(INFO),
      new StreamableHTTPClientTransport(urlOf("signed"), { authProvider }),
    );
    const { caller } = (await client.callTool({ name: "purge" })).structuredContent;
    expect(caller).toMatchObject({
      type: "jwt",
      permissions: ["admin", "list"],
      claims: { resource: urlOf("signed").href },
    });
  });

  test("asks also for the scopes of the functions that a tool calls", async () => {
    const metadata = await get(`${server.url}/.well-known/oauth-protected-resource/mcp-dev/desk/nested`);
    expect(metadata.json.scopes_supported).toEqual(["tidy", "admin"]);
    const authorization = `Bearer ${await idp.sign({})}`;
    const { headers } = await rpc("nested", "tools/call", { name: "tidy" }, { authorization });
    expect(headers["www-authenticate"]).toMatch('scope="tidy admin"');
  });

  test("tells a token that lacks a scope which to ask for", async () => {
    const { status, headers } = await rpc(
      "signed",
      "tools/call",
      { name: "purge" },
      { authorization: `Bearer ${await idp.sign({})}` },
    );
    expect([status, headers["www-authenticate"]]).toEqual([
      403,
      expect.stringMatching('error="insufficient_scope", scope="admin"'),
    ]);
  });
});
