/** The pipeline and `ctx`, on each runner that a test can have without a cluster. */
import { connect } from "node:net";
import { promisify } from "node:util";
import { Validator } from "@seriousme/openapi-schema-validator";
import { beforeAll, describe, expect, test } from "vitest";
import { LIMITS } from "../../model/limits.ts";
import { letReach } from "../support/durable.ts";
import { gate, get, open, times } from "../support/http.ts";
import { LOCAL_LAMBDA, TWO_PROCESSORS } from "../support/lambda.ts";
import { serve, tail } from "../support/loams.ts";
import { setSecret } from "../support/secrets.ts";
import { ANYONE, PROBE, post, posting, treeOf, typedProject } from "../support/typed.ts";

const SECRET = "value-of-the-secret";
const [ACME, RIVAL] = [{ "x-api-key": "key-of-acme" }, { "x-api-key": "key-of-rival" }];
const TENANTS = [
  { type: "api_key", secret: "ACME", tenant: "acme", permissions: ["*"] },
  { type: "api_key", secret: "RIVAL", tenant: "rival", permissions: ["*"] },
  { type: "public", permissions: ["notes:*"] },
];
const NOTE = {
  type: "object",
  properties: { text: { type: "string" }, stars: { type: "integer", default: 0 } },
  required: ["text"],
  additionalProperties: false,
};

const FAILING = `import { FunctionError } from "loams-functions/sdk";
export default async (ctx, { how }) => {
  const secret = await ctx.secrets.get("KEY");
  ctx.logger.warn("about to fail", { password: "hunter2", secret_seen: secret });
  if (how === "told") throw new FunctionError("CONFLICT", "It is taken by " + secret);
  if (how === "output") return { n: "text" };
  if (how === "large") return { n: 1, text: "x".repeat(5e6) };
  if (how === "fine") return { n: 1, note: secret, token: "t" };
  throw new Error("thrown " + secret);
};`;

const PARENT = `export default async (ctx, { to, input }) => {
  const calls = {
    failing: () => ctx.functions.call("failing", input),
    guarded: () => ctx.functions.call("guarded", input),
    waiting: () => ctx.functions.call("waiting", input),
    probe: () => ctx.functions.call("probe", input),
    many: () => ctx.functions.call("probe", Array(300000).fill({})),
    hidden: () => Reflect.get(Reflect.get(ctx, "functions"), "call")("strict", {}),
  };
  return calls[to]().catch(({ name, code, message }) => ({ name, code, message }));
};`;

const WAITING = `export default async (ctx, { url }) => {
  const left = ctx.execution.deadline - Date.now();
  if (url) await ctx.http.fetch(url);
  return { left, tenant: ctx.tenant, source: ctx.execution.source, correlation: ctx.execution.correlationId };
};`;

const ZOD = `import { typed } from "loams-functions/sdk";
import * as z from "zod";
const input = z.object({ day: z.iso.date().transform((text) => new Date(text)), n: z.int().default(1) });
export default typed({ input, output: z.object({ next: z.date() }) }, (_, { day, n }) => ({ next: new Date(+day + n * 864e5), dropped: 1 }));`;

describe.each([
  ["supervisor", [], {}],
  ["lambda", LOCAL_LAMBDA, TWO_PROCESSORS],
])("on the runner %s", (runner, args, settings) => {
  let server;
  let meter;
  let held;
  let deployment;
  const call = (name, input, headers) => post(`${server.url}/http-dev/desk/api/${name}`, input, headers);
  const probe = async (headers, ...steps) => (await call("probe", { steps }, headers)).json;
  const tree = (id, count) => treeOf(server, "desk", id, count);

  beforeAll(async () => {
    [server, held] = await Promise.all([serve({ args }), gate()]);
    [meter] = await Promise.all([tail(server.socket), letReach(server, held)]);
    const secrets = { KEY: SECRET, ACME: ACME["x-api-key"], RIVAL: RIVAL["x-api-key"] };
    for (const [name, value] of Object.entries(secrets)) await setSecret(server, "desk", name, value);
    const functions = {
      probe: { source: PROBE, secrets: ["KEY"], collections: { notes: "write", fixed: "read" } },
      other: { source: PROBE, collections: { notes: "read" }, risk: "read" },
      strict: {
        input: { ...NOTE, properties: { ...NOTE.properties, code: { type: "string", pattern: "^(a+)+$" } } },
      },
      guarded: { permissions: ["notes:read", "admin"], input: NOTE },
      failing: { source: FAILING, secrets: ["KEY"], output: { properties: { n: { type: "number" } } } },
      parent: { source: PARENT, limits: { wall_ms: 20_000 } },
      waiting: { source: WAITING, network: { allow: [held.host] } },
      zod: { source: ZOD },
    };
    for (const fn of Object.values(functions)) Object.assign(fn, { runner, ...settings });
    const collections = {
      notes: { schema: NOTE, indexes: [["-stars"]] },
      fixed: { schema: NOTE },
      closed: { schema: NOTE },
    };
    const endpoints = { api: posting(Object.keys(functions), TENANTS) };
    deployment = (await server.deploy(typedProject("desk", functions, { collections, endpoints }))).id;
  }, 120_000);

  test("a call is answered, metered and recorded", async () => {
    const response = await call("strict", { text: "hi" }, { ...ACME, "x-correlation-id": "order-7" });
    expect(response.json).toEqual({
      input: { text: "hi", stars: 0 },
      caller: { type: "api_key", subject: "ACME", tenant: "acme", permissions: ["*"] },
    });
    expect(response.headers).toMatchObject({ "x-loams-runner": runner, "x-correlation-id": "order-7" });
    const [[execution], usage] = await Promise.all([tree(response.id), meter.recordOf(response.id)]);
    expect(execution).toMatchObject({
      function: "strict",
      version: usage.version,
      deployment,
      runner,
      cpu_usec: usage.cpu_usec,
      source: "http",
      endpoint: "api",
      status: "succeeded",
      correlation_id: "order-7",
      input: '{"text":"hi"}',
      parent_id: null,
      root_id: response.id,
    });
  });

  test("the environment says what it serves, and how to get in", async () => {
    const served = (environment) => server.api("GET", `/v1/projects/desk/environments/${environment}`);
    const { json } = await served("development");
    expect(json).toMatchObject({
      deployment,
      endpoints: [
        { name: "api", kind: "http", url: `${server.url}/http-dev/desk/api`, description: null, tools: [] },
      ],
    });
    expect(json.functions).toContainEqual({
      name: "zod",
      version: expect.any(String),
      contract: "fetch",
      typed: true,
      runner,
      burst: null,
      urls: [],
    });
    expect(json.endpoints[0].routes).toContainEqual({ method: "POST", path: "/zod", function: "zod" });
    expect(json.endpoints[0].auth).toEqual(
      TENANTS.map(({ type, secret = null }) => ({ type, header: null, secret })),
    );
    expect((await served("production")).status).toBe(404);
  });

  test("permission comes before the input, and a bad input never reaches the handler", async () => {
    const denied = await call("guarded", {});
    expect([denied.status, denied.json.error.message]).toEqual([
      403,
      "The caller lacks admin, which guarded needs",
    ]);
    const invalid = await call("guarded", { stars: "3", extra: 1 }, ACME);
    expect([invalid.status, invalid.json.error]).toMatchObject([
      400,
      { code: "VALIDATION_ERROR", retryable: true },
    ]);
    expect(invalid.json.error.message).toMatch(
      "text: is required; extra: is not a known field; stars: must be integer",
    );
    expect([...(await tree(denied.id)), ...(await tree(invalid.id))]).toMatchObject([
      { status: "refused", runner: null },
      { status: "refused", runner },
    ]);
  });

  test("a pattern that would backtrack for ever is answered", async () => {
    const { status, json } = await call("strict", { text: "", code: `${"a".repeat(5000)}!` });
    expect([status, json.error.message]).toEqual([400, expect.stringMatching("code: must match pattern")]);
  });

  test("zod's defaults and transforms apply both ways", async () => {
    expect((await call("zod", { day: "2027-01-31" })).json).toEqual({ next: "2027-02-01T00:00:00.000Z" });
    expect((await call("zod", { day: "soon" })).json.error.message).toMatch(/^The input is not valid: day: /);
  });

  test("a failure tells the caller only what the function meant to, and no secret is kept", async () => {
    const responses = [];
    for (const how of ["told", "thrown", "output", "large", "fine"])
      responses.push(await call("failing", { how, apiKey: "k" }));
    expect(responses.map(({ status, json }) => [status, json.error?.message])).toEqual([
      [409, "It is taken by [redacted]"],
      [502, expect.stringMatching("`loams logs`")],
      [502, expect.stringMatching("does not fit its schema")],
      [502, "The output is over the limit of 4 MiB"],
      [200, undefined],
    ]);
    const executions = (await Promise.all(responses.map(({ id }) => tree(id)))).flat();
    expect(executions.at(-1)).toMatchObject({
      input: '{"how":"fine","apiKey":"[redacted]"}',
      output: '{"n":1,"note":"[redacted]","token":"[redacted]"}',
    });
    const logged = async () => JSON.stringify(await server.logs("desk"));
    // Lines wait their turn behind one whose stack is being mapped.
    await expect.poll(logged).toMatch("The output is not valid: n: must be number");
    const logs = await logged();
    expect(logs).toMatch(/thrown \[redacted\].*src\/failing\.ts:9/);
    expect(logs + JSON.stringify(executions)).not.toMatch(new RegExp(`${SECRET}|hunter2`));
  });

  test("storage and the cache belong to one function and one tenant", async () => {
    const keys = ["note:1", "note:2", "note:2:old", "notes"];
    await probe(ACME, ...keys.map((key) => ["storage.set", key, { key }]), ["cache.set", "c", null]);
    const look = [
      ["storage.get", "note:1"],
      ["storage.list", "*"],
      ["storage.deleteMany", "note:*"],
    ];
    expect(await probe(RIVAL, ...look)).toEqual([null, [], 0]);
    expect(await probe({ "x-tenant-id": "acme", "x-loams-tenant": "acme" }, ...look)).toEqual([null, [], 0]);
    expect((await call("other", { steps: look, tenant: "acme" }, ACME)).json).toEqual([null, [], 0]);
    await probe(RIVAL, ["cache.set", "c", 1]);
    expect(
      await probe(
        ACME,
        ["cache.get", "c"],
        ["cache.set", "c", 2],
        ["cache.get", "c"],
        ["cache.delete", "c"],
        ["cache.get", "c"],
      ),
    ).toEqual([null, null, 2, null, null]);
    expect(
      await probe(
        ACME,
        ["storage.get", "note:*"],
        ["storage.list", "note:*", { limit: 1, after: "note:1" }],
        ["storage.list", "note"],
        ["storage.deleteMany", "note:*old"],
        ["storage.deleteMany", "note:*", { limit: 1 }],
        ["storage.list", "*"],
      ),
    ).toEqual([
      null,
      [{ key: "note:2", value: { key: "note:2" } }],
      [],
      1,
      1,
      [
        { key: "note:2", value: { key: "note:2" } },
        { key: "notes", value: { key: "notes" } },
      ],
    ]);
  });

  test("a wildcard takes 100 keys by default, and never over 1,000", async () => {
    await probe({}, ...Array.from({ length: 101 }, (_, i) => ["storage.set", `many:${i}`, i]));
    const [listed, deleted, ...refused] = await probe(
      {},
      ["storage.list", "many:*"],
      ["storage.deleteMany", "many:*"],
      ["storage.list", "*", { limit: 1001 }],
      ["storage.list", "*a*"],
    );
    expect([listed.length, deleted]).toEqual([100, 100]);
    expect(refused.map((it) => it.message)).toEqual([
      "storage.list: limit: must be at most 1000",
      'storage.list: pattern: may hold only one "*"',
    ]);
  });

  test("a collection is checked, granted, kept by tenant and shared by functions", async () => {
    const [made, ...rest] = await probe(
      ACME,
      ["collection.create.notes", { text: "a" }, { id: "a" }],
      ["collection.create.notes", { text: "again" }, { id: "a" }],
      ["collection.create.notes", { text: 1 }],
      ["collection.update.notes", "a", { stars: "many" }],
      ["collection.update.notes", "a", { stars: 2 }, { revision: 1 }],
      ["collection.update.notes", "a", { stars: 3 }, { revision: 1 }],
      ["collection.update.notes", "none", {}],
      ["collection.create.fixed", { text: "a" }],
      ["collection.get.closed", "a"],
    );
    expect(made).toMatchObject({
      id: "a",
      revision: 1,
      data: { text: "a", stars: 0 },
      schemaVersion: expect.stringMatching(/^\w{64}$/),
    });
    expect(rest.map((it) => it.code ?? it.revision)).toEqual([
      "CONFLICT",
      "VALIDATION_ERROR",
      "VALIDATION_ERROR",
      2,
      "CONFLICT",
      "NOT_FOUND",
      "FORBIDDEN",
      "FORBIDDEN",
    ]);
    const steps = [
      ["collection.query.notes", { where: { stars: { gt: 1 } }, orderBy: ["-stars"] }],
      ["collection.count.notes"],
      ["collection.delete.notes", "a"],
    ];
    expect((await call("other", { steps }, ACME)).json).toMatchObject([
      { records: [{ id: "a", data: { stars: 2 } }], cursor: null },
      1,
      { code: "FORBIDDEN" },
    ]);
    expect(await probe(RIVAL, ...steps)).toEqual([{ records: [], cursor: null }, 0, false]);
  });

  test("a large value comes back whole, and too many small ones are refused", async () => {
    const large = "é".repeat(400_000);
    expect(await probe({}, ["storage.set", "large", large], ["storage.get", "large"])).toEqual([null, large]);
    expect((await call("parent", { to: "many" })).json.message).toMatch("200000 JSON values");
  });

  test("updates with no revision lose none of each other's fields", async () => {
    await probe({}, ["collection.create.notes", { text: "old" }, { id: "shared" }]);
    await times(6, (i) =>
      probe({}, ["collection.update.notes", "shared", i % 2 ? { stars: 5 } : { text: "new" }]),
    );
    expect(await probe({}, ["collection.get.notes", "shared"])).toMatchObject([
      { revision: 7, data: { text: "new", stars: 5 } },
    ]);
  });

  test("secrets and hosts are only those that are granted", async () => {
    const [own, endpoints, host] = await probe(
      {},
      ["secrets.get", "KEY"],
      ["secrets.get", "ACME"],
      ["http.fetch", `http://${held.host}/`],
    );
    expect([own, endpoints.code, host.message]).toEqual([
      SECRET,
      "FORBIDDEN",
      expect.stringMatching("network.allow"),
    ]);
  });

  test("the audit log has what may write, what was denied and what a function says, but no read", async () => {
    const { id } = await call(
      "probe",
      { steps: [["audit.write", "note.shared", { with: SECRET, token: 1, n: 2 }]] },
      ACME,
    );
    const [denied, read] = [await call("guarded", {}), await call("other", { steps: [] })];
    await Promise.all([id, denied.id, read.id].map((it) => tree(it)));
    const entries = await server.cli("audit", "--project", "desk");
    const of = (execution) => entries.filter((it) => it.details.execution === execution);
    expect(of(id)).toMatchObject([
      {
        kind: "call",
        actor: "api_key:ACME",
        action: "call probe",
        details: { tenant: "acme", status: "succeeded" },
      },
      {
        kind: "function",
        action: "note.shared",
        details: { data: { with: "[redacted]", token: "[redacted]", n: 2 } },
      },
    ]);
    expect([of(denied.id), of(read.id)]).toMatchObject([[{ actor: "public", action: "denied guarded" }], []]);
  });

  describe("a child", () => {
    test("has its parent's caller, tenant, correlation and time, and a place in its tree", async () => {
      const { id, json } = await call("parent", { to: "waiting" }, { ...ACME, "x-correlation-id": "c-1" });
      expect(json).toMatchObject({ tenant: "acme", source: "internal", correlation: "c-1" });
      expect(json.left).toBeLessThanOrEqual(20_000);
      const [, child] = await tree(id, 2);
      expect(child).toMatchObject({
        function: "waiting",
        source: "internal",
        parent_id: id,
        root_id: id,
        endpoint: "api",
        runner,
      });
      expect((await meter.recordOf(child.id)).function).toBe("waiting");
      const { stdout } = await server.attempt("executions", child.id, "--project", "desk");
      expect(stdout).toMatch(/^parent +succeeded.*\n└ waiting +succeeded/m);
    });

    test("has its own permissions, schema and grants, and fails in a way that can be caught", async () => {
      const outcomes = [
        await call("parent", { to: "guarded", input: { text: "" } }),
        await call("parent", { to: "guarded" }, ACME),
        await call("parent", { to: "failing", input: { how: "told" } }),
        await call("parent", { to: "failing", input: { how: "thrown" } }),
        await call("parent", { to: "hidden" }),
      ];
      expect(outcomes.map(({ json }) => json.code)).toEqual([
        "FORBIDDEN",
        "VALIDATION_ERROR",
        "CONFLICT",
        "UPSTREAM_ERROR",
        "FORBIDDEN",
      ]);
      expect(outcomes[2].json).toMatchObject({
        name: "ServiceError",
        message: "failing: It is taken by [redacted]",
      });
      expect(
        (await call("parent", { to: "probe", input: { steps: [["secrets.get", "KEY"]] } })).json,
      ).toEqual([SECRET]);
    });

    test("is cancelled when the client hangs up", async () => {
      const { outgoing } = open(`${server.url}/http-dev/desk/api/parent`, {
        method: "POST",
        headers: { "x-correlation-id": "gone" },
      });
      outgoing.end(JSON.stringify({ to: "waiting", input: { url: `http://${held.host}/` } }));
      await expect.poll(() => held.waiting).toHaveLength(1);
      outgoing.destroy();
      // Lambda does not stop a function whose caller has gone.
      if (runner === "supervisor") await expect.poll(() => held.waiting[0].destroyed).toBe(true);
      const read = async () =>
        (await server.api("GET", "/v1/projects/desk/executions?correlation_id=gone")).json;
      await expect.poll(async () => (await server.activity("desk", "parent")).in_flight).toBe(0);
      held.open();
      await expect.poll(read).toMatchObject([
        { function: "waiting", status: "cancelled" },
        { function: "parent", status: "cancelled" },
      ]);
    });
  });
});

describe("an HTTP endpoint", () => {
  let server;
  let base;
  const TICKET = {
    $defs: { count: { type: "integer" } },
    type: "object",
    properties: {
      id: { $ref: "#/$defs/count" },
      tags: { type: "array", items: { type: "string" } },
      open: { type: "boolean" },
    },
    required: ["id"],
  };
  const ROUTES = [
    ...["GET", "POST", "PUT", "PATCH"].map((method) => ({
      method,
      path: "/tickets/:id",
      function: "ticket",
    })),
    { method: "DELETE", path: "/tickets/:id", function: "ticket", status: 204 },
    { method: "GET", path: "/tickets/new", function: "echo" },
    { method: "GET", path: "/files/:name", function: "echo" },
    { method: "DELETE", path: "/files/:key", function: "echo" },
    { method: "POST", path: "/", function: "echo" },
    {
      method: "POST",
      path: "/mapped/:n",
      function: "ticket",
      status: 201,
      input: { id: "path.n", tags: "body.meta.tags", open: "headers.x-open" },
    },
  ];
  const LOOKS = `export default { fetch: (_, env) => env.LOAMS.call("echo").then(() => new Response("reached"), (error) => new Response(error.message)) };`;

  beforeAll(async () => {
    server = await serve();
    const endpoints = {
      api: { kind: "http", routes: ROUTES, auth: ANYONE, cors: { origins: ["https://App.example"] } },
      closed: { kind: "http", routes: ROUTES },
    };
    const functions = {
      ticket: { input: TICKET, title: "A ticket" },
      echo: {},
      plain: { contract: "fetch", source: LOOKS },
    };
    await server.deploy(typedProject("desk", functions, { endpoints }));
    base = `${server.url}/http-dev/desk/api`;
  });

  test("takes five methods, and coerces the path and the query", async () => {
    expect((await get(`${base}/tickets/7/?tags=a&open=false`)).json.input).toEqual({
      id: 7,
      tags: ["a"],
      open: false,
    });
    for (const method of ["POST", "PUT", "PATCH"])
      expect(
        (await get(`${base}/tickets/7`, { method, body: '\ufeff{"id":8,"open":true}' })).json.input,
      ).toEqual({ id: 7, open: true });
    expect(await get(`${base}/tickets/7`, { method: "DELETE" })).toMatchObject({ status: 204, text: "" });
    expect((await get(`${base}/tickets/new`)).json.input).toEqual({});
    expect((await get(`${base}/files/a%2Fb%20%C3%A9`)).json.input).toEqual({ name: "a/b é" });
    expect((await post(base, [1])).json.input).toEqual([1]);
    const mapped = await post(
      `${base}/mapped/3?id=4`,
      { meta: { tags: ["x"] }, other: 1 },
      { "x-open": "true" },
    );
    expect([mapped.status, mapped.json.input]).toEqual([201, { id: 3, tags: ["x"], open: true }]);
  });

  test("keeps no key of an input in its record", async () => {
    const { id } = await post(base, { secretKey: "a", AWS_SECRET_ACCESS_KEY: "b", "API key": "c", key: "d" });
    const [{ input }] = await treeOf(server, "desk", id);
    expect(Object.values(JSON.parse(input))).toEqual(["[redacted]", "[redacted]", "[redacted]", "d"]);
  });

  test("answers HEAD as GET, with no body", async () => {
    for (const path of ["/tickets/7", "/openapi.json"]) {
      const length = String((await get(base + path)).text.length);
      expect(await get(base + path, { method: "HEAD" })).toMatchObject({
        status: 200,
        text: "",
        headers: { "content-length": length },
      });
    }
  });

  test.each([
    ["/none", {}, 404, "openapi.json lists them"],
    ["/mapped/1", { method: "PUT" }, 405, "takes POST"],
    ["/files/%E9", {}, 400, "percent-encoded"],
    ["/tickets/seven", {}, 400, "id: must be integer"],
    ["/", { method: "POST", body: "{" }, 400, "not valid JSON"],
    ["/", { method: "POST", body: Buffer.from('"\xe9"', "latin1") }, 400, "in UTF-8"],
    [
      "/",
      { method: "POST", body: "a=1", headers: { "content-type": "application/x-www-form-urlencoded" } },
      400,
      "Content-Type",
    ],
    ["/", { method: "POST", body: "[".repeat(1e5) + "]".repeat(1e5) }, 400, "nested more than 64"],
    ["/", { method: "POST", body: " ".repeat(LIMITS.typedValueBytes + 1) }, 413, "4 MiB"],
    ["/", { method: "POST", body: `[${"{},".repeat(1e5)}{}]` }, 413, "200000 JSON values"],
    ["/tickets/1", { method: "POST", body: "[]" }, 400, "must be a JSON object"],
  ])("refuses %s (%#)", async (path, options, status, message) => {
    const { json, headers, ...response } = await get(base + path, options);
    expect([response.status, json.error.message]).toEqual([status, expect.stringMatching(message)]);
    expect([json.error.requestId, headers.allow]).toEqual([response.id, status === 405 ? "POST" : undefined]);
  });

  test("answers a client that closes its connections, and reads only once it has sent all", async () => {
    const { port, pathname } = new URL(base);
    const body = Buffer.alloc(8 * LIMITS.typedValueBytes);
    const socket = connect(port, "127.0.0.1");
    socket.write(
      `POST ${pathname} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: ${body.length}\r\n\r\n`,
    );
    await promisify(socket.write).call(
      socket.on("error", () => {}),
      body,
    );
    expect((await socket.toArray()).join("")).toMatch(/^HTTP\/1.1 413.*PAYLOAD_TOO_LARGE/s);
  });

  test("is the only way to a typed function, and only in an environment that has it", async () => {
    const host = { host: "echo--desk--dev.localhost" };
    for (const [url, headers] of [
      ["/fn-dev/desk/echo/"],
      ["/", host],
      ["/http-dev/desk/api/tickets/1", host],
      ["/http/desk/api/tickets/1"],
      ["/mcp-dev/desk/api"],
    ])
      expect([url, (await get(server.url + url, { headers })).status]).toEqual([url, 404]);
    expect((await get(`${server.url}/fn-dev/desk/plain/`)).text).toMatch("only ctx.functions.call reaches");
    for (const path of ["tickets/1", "none", "openapi.json"])
      expect((await get(`${server.url}/http-dev/desk/closed/${path}`)).status).toBe(401);
  });

  test("lets the listed origins in, errors included, and no other page writes", async () => {
    const [listed, other] = ["https://app.example", "https://evil.example"].map((origin) => ({ origin }));
    const asking = { "access-control-request-method": "PUT", "access-control-request-headers": "x-api-key" };
    expect(
      await get(`${base}/tickets/1`, { method: "OPTIONS", headers: { ...listed, ...asking } }),
    ).toMatchObject({
      status: 204,
      headers: {
        "access-control-allow-origin": listed.origin,
        "access-control-allow-headers": "x-api-key",
        "access-control-allow-methods": "GET, POST, PUT, PATCH, DELETE",
      },
    });
    expect((await get(`${base}/none`, { headers: listed })).headers).toMatchObject({
      "access-control-allow-origin": listed.origin,
      vary: "origin",
    });
    expect((await get(`${base}/tickets/1`, { headers: other })).headers).not.toHaveProperty(
      "access-control-allow-origin",
    );
    expect((await post(`${base}/tickets/1`, {}, other)).status).toBe(403);
  });

  test("serves an OpenAPI document that is valid, with its references", async () => {
    const { json } = await get(`${base}/openapi.json`);
    const validator = new Validator();
    expect(await validator.validate(structuredClone(json))).toEqual({ valid: true });
    const { paths } = validator.resolveRefs();
    expect(paths["/tickets/{id}"].get.parameters).toMatchObject([
      { name: "id", in: "path", required: true, schema: { type: "integer" } },
      { name: "tags", in: "query", required: false },
      { name: "open", in: "query" },
    ]);
    expect(paths).not.toHaveProperty(["/files/{key}"]);
    expect(paths["/files/{name}"].delete.parameters).toMatchObject([{ name: "name", in: "path" }]);
    const mapped = paths["/mapped/{n}"].post;
    expect(mapped.parameters).toMatchObject([
      { name: "n", in: "path" },
      { name: "x-open", in: "header" },
    ]);
    expect(mapped.requestBody.content["application/json"].schema.properties.meta.properties.tags.type).toBe(
      "array",
    );
    const ids = Object.values(paths).flatMap((methods) => Object.values(methods).map((it) => it.operationId));
    expect(new Set(ids).size).toBe(ROUTES.length);
  });

  test("a chain of calls needs one place in the org's quota, and goes eight deep", async () => {
    await server.api("POST", "/v1/orgs", { name: "tight", policy: { concurrency: 1 } });
    const link = (i) => ({
      source: `export default (ctx, { n }) => n === 0 ? ${i} : ctx.functions.call("f${i + 1}", { n: n - 1 }).catch((error) => error.message);`,
    });
    const functions = Object.fromEntries(
      Array.from({ length: 10 }, (_, i) => [`f${i}`, i < 9 ? link(i) : {}]),
    );
    await server.deploy(
      typedProject("chain", functions, { endpoints: { api: posting(["f0"]) } }),
      "--org",
      "tight",
    );
    const descend = (n) => post(`${server.url}/http-dev/chain/api/f0`, { n });
    const { id, json } = await descend(8);
    expect([json, (await descend(9)).json]).toEqual([
      8,
      "f9: Functions may call each other 8 deep, and no deeper",
    ]);
    expect(await treeOf(server, "chain", id, 9)).toMatchObject(Array(9).fill({ root_id: id }));
  });

  test("a call that outlives a deploy still calls its own deployment's child, which has its own timeout", async () => {
    const held = await gate();
    await letReach(server, held);
    const network = { allow: [held.host] };
    const parent = `export default async (ctx) => {
      await fetch("http://${held.host}/");
      return [await ctx.functions.call("child"), await ctx.functions.call("slow").catch((error) => error.code)];
    };`;
    const deploy = (version) => {
      const child = { source: `export default async (ctx) => (await ctx.storage.get("k"), ${version});` };
      const slow = {
        source: "export default () => new Promise((done) => setTimeout(done, 60_000));",
        limits: { wall_ms: 300 },
      };
      return server.deploy(
        typedProject(
          "pinned",
          { parent: { source: parent, network }, child, slow },
          { endpoints: { api: posting(["parent", "child"]) } },
        ),
      );
    };
    await deploy(1);
    const answer = post(`${server.url}/http-dev/pinned/api/parent`);
    await expect.poll(() => held.waiting).toHaveLength(1);
    await deploy(2);
    expect((await post(`${server.url}/http-dev/pinned/api/child`)).json).toBe(2);
    held.open();
    expect((await answer).json).toEqual([1, "TIMEOUT"]);
  });

  test("an execution's id opens nothing to another function, nor once the call is over", async () => {
    const held = await gate();
    await letReach(server, held);
    const ask = `ctx.env[Symbol.for("loams.ask")]("/loams/v1/executions/" + id + "/storage.get", { method: "POST", body: '{"key":"k"}' })`;
    const source = `export default async (ctx, { id }) => id ? ${ask}.then(({ status }) => status, ({ code }) => code)
      : void await fetch("http://${held.host}/" + ctx.execution.id);`;
    const fn = { source, network: { allow: [held.host] } };
    await server.deploy(
      typedProject("ids", { own: fn, other: fn }, { endpoints: { api: posting(["own", "other"]) } }),
    );
    const call = async (name, input) => (await post(`${server.url}/http-dev/ids/api/${name}`, input)).json;
    const running = call("own");
    await expect.poll(() => held.waiting).toHaveLength(1);
    const id = held.waiting[0].req.url.slice(1);
    expect([await call("own", { id }), await call("other", { id })]).toEqual([204, "FORBIDDEN"]);
    held.open();
    await running;
    expect(await call("own", { id })).toBe("FORBIDDEN");
  });
});
