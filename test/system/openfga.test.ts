import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { Operation } from "../../model/grants.ts";
import { OpenFga } from "../../services/identity/openfga.ts";
import { questionOf } from "../../services/identity/openfga-question.ts";
import { scratch } from "../support/cleanup.ts";
import { freePort, get, times, upstream } from "../support/http.ts";
import { HOLDER, serveTokens, tokenAt } from "../support/identity.ts";
import { project, start } from "../support/loams.ts";
import { lacks, ROOT } from "../support/machine.ts";

const KEY = "the-key-of-openfga";
const API = { org: "acme", project: "shop", environment: "production", function: "api" };
const ANY_ID = "01ARZ3NDEKTSV4RRFFQ69G5FAV";

function authorizerFor(settings) {
  const logged = [];
  const token_file = join(scratch({ token: `\uFEFF${KEY}\r\n` }), "token");
  const all = { store_id: ANY_ID, token_file, cache_seconds: 60, timeout_ms: 30_000, ...settings };
  return { logged, authorizer: new OpenFga(all, { error: (...line) => logged.push(line) }) };
}

describe.skipIf(lacks("openfga"))("with OpenFGA", () => {
  let openfga;
  let url;
  const post = async (path, body) => {
    const headers = { authorization: `Bearer ${KEY}` };
    const answer = await get(`${url}/stores${path}`, { method: "POST", headers, body: JSON.stringify(body) });
    expect(answer.status, answer.text).toBeLessThan(300);
    return answer.json;
  };
  async function newStore() {
    const { id } = await post("", { name: "loams" });
    await post(
      `/${id}/authorization-models`,
      JSON.parse(readFileSync(join(ROOT, "docs/openfga-model.json"))),
    );
    const change = (kind, tuple) => {
      const [user, relation, object] = tuple.split(" ");
      return post(`/${id}/write`, { [kind]: { tuple_keys: [{ user, relation, object }] } });
    };
    return { id, change };
  }

  beforeAll(async () => {
    const address = `127.0.0.1:${await freePort()}`;
    const listeners = ["--http-addr", address, "--grpc-addr", "127.0.0.1:0"];
    const off = ["metrics", "playground", "profiler", "trace"].map((name) => `--${name}-enabled=false`);
    const key = ["--authn-method", "preshared", "--authn-preshared-keys", KEY];
    openfga = start(["run", ...listeners, ...off, ...key], { command: ["openfga"] });
    url = `http://${address}`;
    await vi.waitFor(async () => expect((await get(`${url}/healthz`)).status).toBe(200), 30_000);
  });

  const ASKED = {
    read: [API, "kv.read", "CARTS"],
    write: [API, "kv.write", "CARTS"],
    name: [API, "kv.read", "USERS"],
    kind: [API, "state.read", "CARTS"],
    fn: [{ ...API, function: "jobs" }, "kv.read", "CARTS"],
    env: [{ ...API, environment: "development" }, "kv.read", "CARTS"],
    project: [{ ...API, project: "blog" }, "kv.read", "CARTS"],
    org: [{ ...API, org: "other" }, "kv.read", "CARTS"],
    undeclared: [API, "kv.read", "HIDDEN"],
  };
  test.each([
    ["group:acme#member all resource:acme", "read write name kind fn env project"],
    ["group:acme#member read resource:acme|kv", "read name fn env project"],
    ["group:acme/shop#member all resource:acme", "read write name kind fn env"],
    ["group:acme#member read resource:acme/shop|kv|CARTS", "read fn env"],
    ["group:acme/shop/production#member read resource:acme/shop", "read name kind fn"],
    ["function:acme/shop/production/api write resource:acme/shop/production|kv|CARTS", "write"],
    ["group:other#member all resource:acme", ""],
  ])("%s allows: %s", async (tuple, expected) => {
    const { id, change } = await newStore();
    await change("writes", tuple);
    const { authorizer } = authorizerFor({ url, store_id: id });
    const allowed = [];
    for (const [label, [asker, ...rest]] of Object.entries(ASKED))
      if (!(await authorizer.refusalOf({ ...asker, kv: ["CARTS", "USERS"] }, ...rest))) allowed.push(label);
    expect(allowed.join(" ")).toBe(expected);
  });

  test("every operation and any name can be asked about, and no name passes for another", async () => {
    const { id, change } = await newStore();
    const longest = {
      org: "o".repeat(63),
      project: "p".repeat(63),
      environment: "development",
      function: "f",
    };
    await change("writes", `group:${longest.org}#member publish resource:${longest.org}|topic|orders`);
    const { authorizer } = authorizerFor({ url, store_id: id });
    const refusalOf = (...asked) => authorizer.refusalOf({ ...longest, ...DECLARED }, ...asked);
    const DECLARED = {
      secrets: ["a"],
      kv: ["a"],
      buckets: ["a"],
      bindings: ["a"],
      queries: ["a"],
      collections: { a: "write" },
    };
    expect(await refusalOf("topic.publish", "orders")).toBeUndefined();
    for (const operation of Operation.options)
      expect(await refusalOf(operation, "a")).toMatch(/operator's policy/);
    const near = [
      "",
      "*",
      "orders ",
      "orders\n",
      "orders#member",
      "x|topic|orders",
      "a:b",
      "\ud800",
      "é".repeat(500),
    ];
    for (const name of [...near, "n".repeat(80), "n".repeat(81)])
      expect(
        (await refusalOf("configuration.read", name)) && (await refusalOf("topic.publish", name)),
      ).toMatch(/operator's policy/);
  });

  test("a server asks it, forgets on a suspension, and is closed once it has gone", async () => {
    const { id, change } = await newStore();
    const settings = {
      openfga: { url, store_id: id, token_file: "token", cache_seconds: 300, timeout_ms: 30_000 },
    };
    const server = await serveTokens({ settings, files: { token: KEY } });
    const local = {
      source:
        "export default { fetch: (_, env) => env.LOAMS.state.get('a').then(() => 'allowed', String).then((it) => new Response(it)) };",
    };
    const urls = await server.deploy(project("shop", { api: HOLDER, local }));
    const token = await tokenAt(`${urls.api}/instance`);
    const tuple = "function:default/shop/development/api read resource:default|state";
    await change("writes", tuple);
    expect((await server.ask(token)).status).toBe(204);
    expect((await get(urls.local)).text).toMatch(/policy does not allow state\.read on "statestore"/);

    const greedy = project("shop", { api: { ...HOLDER, secrets: ["KEY"] } });
    expect((await server.attempt("deploy", greedy)).stderr).toMatch(
      /"api" may not have .*\n.* secret\.read on "KEY"/,
    );

    await change("deletes", tuple);
    expect((await server.ask(token)).status).toBe(204);
    for (const suspended of [true, false]) await server.api("PATCH", "/v1/orgs/default", { suspended });
    expect((await server.ask(token)).status).toBe(403);

    await openfga.stop("SIGKILL");
    const { status, json } = await server.ask(token, "/v1.0/state/other/key");
    expect([status, json.message]).toEqual([
      503,
      "The function's permissions can't be checked now; try again shortly",
    ]);
    await server.says("OpenFGA could not be asked");
    expect(server.output.stdout + server.output.stderr).not.toContain(KEY);
  });
});

describe("with a stand-in that misbehaves or counts", () => {
  const answer = (response, status, body) =>
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));

  test("calls that miss together share a check, whose answer is kept for a while", async () => {
    let checks = 0;
    const host = await upstream((_request, response) => answer(response, 200, { allowed: ++checks === 1 }));
    const { authorizer } = authorizerFor({ url: `http://${host}`, cache_seconds: 1 });
    const ask = () => authorizer.refusalOf(API, "state.read", "statestore");
    expect([new Set(await times(50, ask)), checks]).toEqual([new Set([undefined]), 1]);
    await expect.poll(ask).toMatch(/does not allow/);
    expect(checks).toBe(2);
  });

  test.each([
    ["silence", () => {}, /no answer within 50 ms/],
    [
      "an error that quotes the token",
      (request, response) => answer(response, 400, { message: request.headers.authorization }),
      /redacted/,
    ],
  ])("%s closes the services, and the log says why", async (_name, handler, cause) => {
    const timeout_ms = handler.length === 0 ? 50 : 30_000;
    const { authorizer, logged } = authorizerFor({ url: `http://${await upstream(handler)}`, timeout_ms });
    for (const name of ["one", "two"])
      await expect(authorizer.refusalOf(API, "state.read", name)).rejects.toMatchObject({
        code: "UNAVAILABLE",
      });
    expect(logged).toEqual([[{ cause: expect.stringMatching(cause) }, expect.any(String)]]);
  });
});

test("no two names have one id", async () => {
  const name = fc.oneof(
    fc.string({ unit: "binary", maxLength: 100, size: "max" }),
    fc.stringMatching(/^[ab|/=]{0,3}$/),
  );
  await fc.assert(
    fc.property(name, name, (one, other) => {
      const [a, b] = [one, other].map((it) => questionOf(API, "topic.publish", it).object);
      expect(a === b).toBe(one === other);
      expect(a).toMatch(/^resource:acme\/shop\/production\|topic\|[\w.=-]{1,80}$/);
    }),
  );
});
