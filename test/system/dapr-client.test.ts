/** The official client and server, unchanged, in sandboxes. */
import { text } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import { appProject } from "../support/apps.ts";
import { get, upstream } from "../support/http.ts";
import { serve } from "../support/loams.ts";
import { lacks } from "../support/machine.ts";
import { setSecret } from "../support/secrets.ts";

const MIRROR = `export default { fetch: async (request) => Response.json({
  method: request.method, url: request.url, from: request.headers.get("dapr-caller-app-id") }) };`;

describe.skipIf(lacks("apps"))("@dapr/dapr", () => {
  let server;
  let urls;
  const runner =
    (protocol) =>
    async (...call) => {
      const headers = { "content-type": "application/json" };
      const body = JSON.stringify([protocol, ...call]);
      const { value, error } = (await get(`${urls.web}/run`, { method: "POST", headers, body })).json;
      if (error !== undefined) throw new Error(error);
      return value;
    };

  beforeAll(async () => {
    server = await serve();
    await setSecret(server, "shop", "MODEL_KEY", "key-of-the-model");
    await setSecret(server, "shop", "UNDECLARED", "key-of-another");
    const crm = await upstream(async (request, response) => {
      const { method, url } = request;
      response
        .writeHead(url === "/gone" ? 410 : 200)
        .end(JSON.stringify({ method, url, body: await text(request) }));
    });
    await server.api("PATCH", "/v1/orgs/default", { policy: { egress: [crm] } });
    const binding = { kind: "binding", type: "http", name: "crm", metadata: { url: `http://${crm}` } };
    await server.api("POST", "/v1/components", binding);
    const app = { entry: "dapr-app.js", subscriptions: [{ topic: "orders", backoff_ms: 10 }] };
    const functions = {
      web: {
        ...app,
        vars: { SPEAKS: "HTTP", COLOUR: "green" },
        secrets: ["MODEL_KEY"],
        bindings: ["crm"],
        network: { allow: [crm] },
      },
      rpc: { ...app, vars: { SPEAKS: "GRPC" }, protocol: "dapr-grpc", public: false },
      mirror: { contract: "fetch", entry: "mirror.js" },
    };
    urls = await server.deploy(appProject("shop", functions, { "mirror.js": MIRROR }));
  }, 120_000);

  describe.each(["HTTP", "GRPC"])("over %s", (protocol) => {
    const run = runner(protocol);
    const state = (method, ...args) => run("state", method, `store-${protocol}`, ...args);
    const etagOf = async (key) => (await state("getBulk", [key]))[0].etag;

    test("is healthy, and has metadata of its own function", async () => {
      expect(await run("health", "isHealthy")).toBe(true);
      const { id, components, extended } = await run("metadata", "get");
      expect([id, extended.project, extended.environment]).toEqual(["web", "shop", "development"]);
      expect(components).toContainEqual(expect.objectContaining({ name: "statestore", type: "state.loams" }));
    });

    test("saves, reads and deletes state, one key or many", async () => {
      await state("save", [
        { key: "a", value: { n: 1 } },
        { key: "b", value: [2] },
      ]);
      expect(await state("get", "a")).toEqual({ n: 1 });
      await state("delete", "a");
      expect(await state("get", "a")).toBe("");
      const items = await state("getBulk", ["a", "b"]);
      expect(items.map(({ key, data }) => [key, data || undefined])).toEqual([
        ["a", undefined],
        ["b", [2]],
      ]);
      const other = runner(protocol === "HTTP" ? "GRPC" : "HTTP");
      expect(await other("state", "get", `store-${protocol}`, "b")).toEqual([2]);
    });

    test("a write or a delete with an old ETag fails", async () => {
      await state("save", [{ key: "e", value: { n: 1 } }]);
      const etag = await etagOf("e");
      await state("save", [{ key: "e", value: { n: 2 }, etag }]);
      const conflict = protocol === "HTTP" ? /etag mismatch.*409/ : /\[aborted\].*etag mismatch/;
      await expect(state("save", [{ key: "e", value: { n: 3 }, etag }])).rejects.toThrow(conflict);
      await expect(state("delete", "e", { etag })).rejects.toThrow(conflict);
      expect(await state("get", "e")).toEqual({ n: 2 });
      await state("delete", "e", { etag: await etagOf("e") });
      expect(await state("get", "e")).toBe("");
    });

    test("a first write fails on a key that has a value", async () => {
      const save = () => state("save", [{ key: "f", value: { n: 1 }, options: { concurrency: 1 } }]);
      await save();
      await expect(save()).rejects.toThrow(/already has a value/);
    });

    test("a transaction is all or nothing", async () => {
      const upsert = (key, value, etag) => ({ operation: "upsert", request: { key, value, etag } });
      await state("transaction", [upsert("t", "one"), upsert("u", "one")]);
      await expect(state("transaction", [upsert("t", "two"), upsert("u", "two", "0")])).rejects.toThrow(
        /etag/,
      );
      await state("transaction", [{ operation: "delete", request: { key: "u" } }]);
      expect([await state("get", "t"), await state("get", "u")]).toEqual(["one", ""]);
    });

    test("a value goes when its TTL has passed", async () => {
      await state("save", [{ key: "brief", value: [1], metadata: { ttlInSeconds: "1" } }]);
      await state("save", [{ key: "long", value: [1] }], { metadata: { ttlInSeconds: "1000" } });
      await expect.poll(() => state("get", "brief"), { interval: 200 }).toBe("");
      expect(await state("get", "long")).toEqual([1]);
    });

    test("reads the secrets that it declares, singly and in bulk, and no other", async () => {
      const secret = { MODEL_KEY: "key-of-the-model" };
      expect(await run("secret", "get", "loams", "MODEL_KEY")).toEqual(secret);
      expect(await run("secret", "getBulk", "loams")).toEqual({ MODEL_KEY: secret });
      await expect(run("secret", "get", "loams", "UNDECLARED")).rejects.toThrow(
        /not in the function's `secrets`/,
      );
      await expect(run("secret", "get", "vault", "MODEL_KEY")).rejects.toThrow(/ERR_SECRET_STORE_NOT_FOUND/);
    });

    test("sends through an HTTP binding that it declares", async () => {
      const send = (name, path) => run("binding", "send", name, "post", { name: "Ada" }, { path });
      expect(await send("crm", "/leads")).toEqual({ method: "POST", url: "/leads", body: '{"name":"Ada"}' });
      await expect(send("crm", "/gone")).rejects.toThrow(/ERR_INVOKE_OUTPUT_BINDING.*410/);
      await expect(send("mail", "/")).rejects.toThrow(/not in the function's `bindings`/);
    });

    test.each(["web", "rpc"])("invokes the DaprServer %s", async (app) => {
      const answer = await run("invoker", "invoke", app, "echo", "put", { n: 1 });
      expect(answer).toEqual({ by: app, body: '{"n":1}' });
    });

    test("invokes a fetch function, and learns of a failure or a wrong name", async () => {
      const answer = await run("invoker", "invoke", "mirror", "a/b?c=1", "get");
      expect(answer).toEqual({ method: "GET", url: "http://mirror.internal/a/b?c=1", from: "web" });
      await expect(run("invoker", "invoke", "rpc", "fail", "put", {})).rejects.toThrow(/internal error/);
      await expect(run("invoker", "invoke", "nobody", "x", "get")).rejects.toThrow(/ERR_DIRECT_INVOKE/);
    });

    test("publishes, singly and in bulk, to servers of both protocols, whose RETRY and DROP count", async () => {
      const order = (name, answer) => ({ id: `${protocol} ${name}`, answer });
      await run("pubsub", "publish", "pubsub", "orders", order("drop", "DROP"));
      const bulk = await run("pubsub", "publishBulk", "pubsub", "orders", [
        order("retry", "RETRY"),
        order("take"),
      ]);
      expect(bulk).toEqual({ failedMessages: [] });
      for (const app of ["web", "rpc"]) {
        const heard = async () =>
          (await run("invoker", "invoke", app, "heard", "get"))
            .map((it) => it.id)
            .filter((id) => id.startsWith(protocol))
            .sort();
        await expect.poll(heard).toEqual(["drop", "retry", "retry", "take"].map((it) => order(it).id));
        await expect
          .poll(async () => JSON.stringify(await server.logs("shop")))
          .toMatch(new RegExp(`"function":"${app}"[^}]*is dropped|is dropped[^}]*"function":"${app}"`));
      }
    });

    test.each([
      ["distributed lock", "lock", "lock", "locks", "thing", "me", 10],
      ["state query", "state", "query", "statestore", { filter: {} }],
      ["shutdown", "sidecar", "shutdown"],
    ])("is denied the %s API by name", async (name, ...call) => {
      await expect(run(...call)).rejects.toThrow(`Dapr's ${name} API is not offered`);
    });
  });

  // The client has workflows only over HTTP, and configuration only over gRPC.
  test("is denied the workflow API, and told the way", async () => {
    await expect(runner("HTTP")("workflow", "start", "order", {})).rejects.toThrow(
      /write a durable function/,
    );
  });

  test("reads its vars as configuration, and no secret", async () => {
    const { items } = await runner("GRPC")("configuration", "get", "any", ["COLOUR", "MODEL_KEY"]);
    expect(Object.values(items)).toMatchObject([{ key: "COLOUR", value: "green" }]);
  });
});
