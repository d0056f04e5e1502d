import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { beforeAll, expect } from "vitest";
import { write } from "../../support/cleanup.ts";
import { gate, get, upstream } from "../../support/http.ts";
import { ANYONE, posting, typedProject } from "../../support/typed.ts";
import {
  atOnce,
  crowdedList,
  GIB,
  inTurn,
  KIB,
  list,
  MIB,
  named,
  nestedLists,
  ok,
  padded,
  post,
  text,
} from "../requests.ts";

const NOTHING = { source: "export default () => null;" };
const MAKE = {
  source: 'export default (_, { bytes, values }) => values ? Array(values).fill(0) : "x".repeat(bytes - 2);',
};
const AT_MOST_100 = { under: 100, over: 5000, refusal: "at most 100 entries" };

/** Calls through an endpoint, and tests. */
export function typed(rig) {
  let api, mcp, held;
  beforeAll(async () => {
    held = await gate();
    await rig.allow({ egress: [held.host] });
    const wait = {
      source: `export default async () => (await fetch("http://${held.host}")).text();`,
      network: { allow: [held.host] },
      limits: { memory_mb: 1024 },
    };
    const endpoints = {
      api: posting(["nothing", "make", "wait"]),
      desk: { kind: "mcp", tools: ["make"], auth: ANYONE },
    };
    await rig.server.deploy(typedProject("typed", { nothing: NOTHING, make: MAKE, wait }, { endpoints }));
    [api, mcp] = [`${rig.server.url}/http-dev/typed/api`, `${rig.server.url}/mcp-dev/typed/desk`];
  });
  const test = async (name, input) => {
    const { execution } = (await rig.api("POST", `/v1/projects/typed/functions/${name}/tests`, { input }))
      .json;
    if (execution.status !== "succeeded") throw new Error(JSON.stringify(execution));
  };
  const rpc = (body) =>
    post(mcp, body, { accept: "application/json, text/event-stream", "mcp-protocol-version": "2025-03-26" });

  rig.limit(
    "a request's body",
    { under: 4 * MIB, over: 20 * GIB, refusal: /^413.*limit of 4 MiB/ },
    (bytes) => padded(`${api}/nothing`, "{}", bytes),
  );
  rig.limit(
    "an input",
    { under: 4 * MIB, over: 8e6, refusal: /^400.*limit of 4096 KiB/, costly: true },
    (bytes) => test("nothing", text(bytes - 2)),
  );
  rig.limit(
    "an output",
    { under: 4 * MIB, over: 100 * MIB, refusal: /^502.*limit of 4 MiB/, costly: true },
    (bytes) => post(`${api}/make`, { bytes }),
  );
  rig.limit("a body's levels", { under: 64, over: 150_000, refusal: /^400.*more than 64 deep/ }, (levels) =>
    post(`${api}/nothing`, nestedLists(levels)),
  );
  rig.limit("its values", { under: 200_000, over: 2e6, refusal: /^413.*200000 JSON values/ }, (count) =>
    post(`${api}/nothing`, Array(count).fill(0)),
  );
  rig.limit(
    "values in a test's output",
    { under: 200_000, over: 2e6, refusal: "200000 JSON values", costly: true },
    (values) => test("make", { values }),
  );
  rig.limit(
    "values in a tool's output",
    { under: 200_000, over: 2e6, refusal: "200000 JSON values", costly: true },
    async (values) => {
      const answer = await rpc({
        jsonrpc: "2.0",
        id: 1,
        method: "tools/call",
        params: { name: "make", arguments: { values } },
      });
      if (answer.json.result?.isError ?? answer.json.error) throw new Error(answer.text);
    },
  );
  rig.limit(
    "messages in a batch",
    { under: 20, over: 50_000, refusal: "1 to 20 messages", costly: true },
    async (count) => {
      expect((await rpc(list(count, (id) => ({ jsonrpc: "2.0", id, method: "ping" })))).json).toHaveLength(
        count,
      );
    },
  );
  rig.cut("a correlation id", { under: 128, over: 60_000, most: 0 }, async (length) => {
    const { headers } = await post(`${api}/nothing`, {}, { "x-correlation-id": text(length) });
    return headers["x-correlation-id"].startsWith("xxx") ? headers["x-correlation-id"].length : 0;
  });
  rig.limit("tests at once", { under: 8, over: 200, refusal: /^429.*8 tests/, costly: true }, (count) =>
    atOnce(held, count, () => test("wait", {})),
  );

  rig.limit(
    "bodies held whole, of 4 MiB each",
    { under: 13, over: 400, refusal: /^429/, costly: true, cpuSeconds: 30 },
    (count) => {
      const body = Buffer.from(JSON.stringify(text(4 * MIB - 2)));
      return atOnce(held, count, () => post(`${api}/wait`, body));
    },
  );
  rig.refuses(
    "three hundred bodies with the most values, at once",
    { refusal: /^429/, costly: true, cpuSeconds: 30 },
    () => {
      const body = Buffer.from(crowdedList(290_000, "{}"));
      return atOnce(held, 300, () => post(`${api}/wait`, body));
    },
  );

  async function withKeys(change) {
    const { publicKey, privateKey } = await generateKeyPair("ES256");
    const key = await exportJWK(publicKey);
    const set = JSON.stringify({ keys: change(key) });
    const host = await upstream((_request, response) => response.end(set));
    await rig.allow({ egress: [host, held.host] });
    const auth = [{ type: "jwt", issuer: "i", audience: "a", jwks_url: `http://${host}/keys` }];
    await rig.server.deploy(
      typedProject("signed", { nothing: NOTHING }, { endpoints: { api: posting(["nothing"], auth) } }),
    );
    const claims = { iss: "i", aud: "a", exp: Date.now() / 1000 + 600 };
    const token = await new SignJWT(claims).setProtectedHeader({ alg: "ES256", kid: "0" }).sign(privateKey);
    await post(
      `${rig.server.url}/http-dev/signed/api/nothing`,
      {},
      { authorization: `Bearer ${token}` },
    ).catch(async (error) => {
      await expect.poll(() => rig.server.logs("signed")).not.toEqual([]);
      throw new Error(`${error.message} ${JSON.stringify((await rig.server.logs("signed")).at(-1))}`);
    });
  }
  const UNUSABLE = { costly: true };
  rig.limit("an issuer's keys", { under: 100, over: 5000, refusal: /^503.*100 keys/, ...UNUSABLE }, (count) =>
    withKeys((key) => list(count, (i) => ({ ...key, kid: String(i) }))),
  );
  rig.limit("their bytes", { under: MIB - KIB, over: 200 * MIB, refusal: /^503/, ...UNUSABLE }, (bytes) =>
    withKeys((key) => [{ ...key, kid: "0", x5c: [text(bytes)] }]),
  );
  rig.limit(
    "the same without certificates",
    { under: 63 * KIB, over: 1e6, refusal: /^503/, ...UNUSABLE },
    (bytes) => withKeys((key) => [{ ...key, kid: "0" }, { kid: text(bytes) }]),
  );
}

/** What a project may declare. */
export function typedProjects(rig) {
  const deploy = (settings, tables, more = {}) =>
    rig.deploy(typedProject("desk", { app: { ...NOTHING, ...settings }, ...more }, tables));
  const route = (path) => post(`${rig.server.url}/http-dev/desk/${path}`, {});
  const routes = (count) => list(count, (i) => ({ method: "POST", path: `/${i}`, function: "app" }));
  const schemaOf = (bytes) => ({ description: text(bytes - '{"description":""}'.length) });

  rig.limit("a schema's bytes", { under: 256 * KIB, over: 1e6, refusal: "limit of 256 KiB" }, (bytes) =>
    deploy({ input: schemaOf(bytes) }),
  );
  rig.limit("its levels", { under: 64, over: 100_000, refusal: "more than 64 deep" }, (levels) => {
    const folder = typedProject("desk", { app: { ...NOTHING, input: {} } });
    write(folder, { "app.in.json": `${'{"items":'.repeat(levels - 1)}{}${"}".repeat(levels - 1)}` });
    return rig.deploy(folder);
  });
  rig.limit("permissions", AT_MOST_100, (count) => deploy({ permissions: list(count, (i) => `p${i}`) }));
  rig.limit(
    "a caller tenant's name",
    { under: 256, over: 1e6, refusal: "at most 256 characters" },
    async (length) => {
      await deploy({}, { endpoints: { api: posting(["app"], [{ type: "public", tenant: text(length) }]) } });
      await route("api/app");
    },
  );
  rig.limit("endpoints", AT_MOST_100, async (count) => {
    await deploy({}, { endpoints: named(count, () => posting(["app"])) });
    await route(`n${count - 1}/app`);
  });
  rig.limit("schedules", AT_MOST_100, (count) =>
    deploy({}, { schedules: named(count, () => ({ function: "app", cron: "0 0 1 6 *" })) }),
  );
  rig.limit("collections", AT_MOST_100, (count) =>
    deploy({}, { collections: named(count, () => ({ schema: { type: "object" } })) }),
  );
  rig.limit("queries", AT_MOST_100, async (count) => {
    await rig.api("POST", "/v1/projects/desk/secrets/DB", { value: "postgres://nobody.invalid/db" });
    await deploy({}, { queries: named(count, () => ({ database: "DB", sql: "select 1" })) });
  });
  rig.limit(
    "routes of an endpoint",
    { under: 500, over: 10_000, refusal: "at most 500 entries" },
    async (count) => {
      await deploy({}, { endpoints: { api: { kind: "http", auth: ANYONE, routes: routes(count) } } });
      await route(`api/${count - 1}`);
    },
  );
  rig.limit("its policies", { under: 20, over: 10_000, refusal: "at most 20 entries" }, (count) =>
    deploy(
      {},
      {
        endpoints: {
          api: posting(
            ["app"],
            list(count, () => ANYONE[0]),
          ),
        },
      },
    ),
  );
  rig.limit(
    "an OpenAPI document",
    { under: 7.5 * MIB, over: 120 * MIB, refusal: /^413.*limit of 8 MiB/ },
    async (bytes) => {
      const properties = { a: { type: "string", ...schemaOf(bytes / 500) } };
      const endpoint = {
        kind: "http",
        auth: ANYONE,
        routes: routes(500).map((it) => ({ ...it, method: "GET" })),
      };
      await deploy({ input: { type: "object", properties } }, { endpoints: { api: endpoint } });
      await ok(get(`${rig.server.url}/http-dev/desk/api/openapi.json`));
    },
  );

  const indexed = (indexes, fields) =>
    deploy(
      {},
      {
        collections: {
          notes: {
            schema: { type: "object", properties: named(fields, () => ({ type: "string" })) },
            indexes,
          },
        },
      },
    );
  rig.limit("indexes of a collection", { under: 16, over: 900, refusal: "at most 16 entries" }, (count) =>
    indexed(
      list(count, (i) => [`n${i}`]),
      count,
    ),
  );
  rig.limit("fields in one", { under: 8, over: 900, refusal: "at most 8 entries" }, (count) =>
    indexed([list(count, (i) => `n${i}`)], count),
  );

  const calling = (names) => ({
    source: `export default async (ctx) => { ${names.map((it) => `await ctx.functions.call("${it}");`).join("")} };`,
  });
  rig.limit("calls within calls", { under: 8, over: 30, refusal: "8 deep" }, async (depth) => {
    const passingOn = (name) => ({
      source: `export default (ctx) => ctx.functions.call("${name}").catch((it) => it.message);`,
    });
    const chain = named(depth, (i) => (i + 1 < depth ? passingOn(`n${i + 1}`) : NOTHING));
    await deploy(passingOn("n0"), { endpoints: { api: posting(["app"]) } }, chain);
    const { json: refusal } = await route("api/app");
    if (refusal) throw new Error(refusal);
  });
  rig.limit(
    "the functions that one calls",
    { under: 100, over: 200, refusal: "at most 100 entries" },
    (count) =>
      deploy(
        calling(list(count, (i) => `n${i}`)),
        {},
        named(count, () => NOTHING),
      ),
  );

  rig.cut("versions kept of a function", { under: 20, over: 45 }, async (count) => {
    await inTurn(count, (i) =>
      rig.server.cli(
        "save",
        typedProject(`saved${count}`, { app: { source: `export default () => ${i};` } }),
      ),
    );
    return (await rig.api("GET", `/v1/projects/saved${count}/versions`)).json.length;
  });
}
