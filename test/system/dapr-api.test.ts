/** The API as other clients see it: plain HTTP, and grpc-js with Dapr's own protos. An app with no sandbox lends its port. */
import { once } from "node:events";
import { connect } from "node:http2";
import { join } from "node:path";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";
import { beforeAll, describe, expect, test } from "vitest";
import { appProject, GRPC_SERVER, SERVER } from "../support/apps.ts";
import { atEnd } from "../support/cleanup.ts";
import { get } from "../support/http.ts";
import { serve } from "../support/loams.ts";
import { ROOT } from "../support/machine.ts";

const { status: STATUS } = grpc;
const includeDirs = [join(ROOT, "node_modules/@dapr/dapr/proto"), join(ROOT, "test/fixtures/apps")];
const protos = grpc.loadPackageDefinition(
  loader.loadSync(["dapr/proto/runtime/v1/dapr.proto", "echo.proto"], { includeDirs }),
);
const { Dapr } = protos.dapr.proto.runtime.v1;

let address;
let token;
let dapr;

function clientOf(Service, options) {
  const client = new Service(address, grpc.credentials.createInsecure(), options);
  atEnd(() => client.close());
  return client;
}

const metadataOf = (more) => grpc.Metadata.fromHttp2Headers({ "dapr-api-token": token, ...more });
const call = (method, request, { client = dapr, metadata, ...options } = {}) =>
  promisify(client[method]).call(client, request, metadataOf(metadata), options);
const failureOf = (...args) =>
  call(...args).then(
    () => expect.unreachable(),
    ({ code, details }) => [code, details],
  );
const http = (path, method) =>
  get(`http://${address}${path}`, { method, headers: { "dapr-api-token": token } });
const invocation = (method, verb = "GET", more = {}) => ({
  id: "app",
  message: { method, httpExtension: { verb }, ...more },
});

beforeAll(async () => {
  const server = await serve({ args: ["--allow-unsandboxed"] });
  const functions = {
    app: { ...SERVER, runner: "process", vars: { COLOUR: "green", SIZE: "9" }, state: ["mine"] },
    echo: { ...GRPC_SERVER, runner: "process" },
  };
  const urls = await server.deploy(appProject("shop", functions));
  const env = (await get(`${urls.app}/env`)).json;
  address = `127.0.0.1:${env.DAPR_GRPC_PORT}`;
  token = env.DAPR_API_TOKEN;
  dapr = clientOf(Dapr);
});

describe("over HTTP", () => {
  test("health takes no token", async () => {
    for (const path of ["healthz", "healthz/outbound"])
      expect((await get(`http://${address}/v1.0/${path}`)).status).toBe(204);
  });

  test.each(["GET /healthz", "POST /events/signup", "GET /dapr/config", "GET /kv/a", "PUT /buckets/a"])(
    "%s with dapr-app-id is an invocation, though the services have such a path",
    async (line) => {
      const [method, path] = line.split(" ");
      const headers = { "dapr-api-token": token, "dapr-app-id": "nobody" };
      const { status, text } = await get(`http://${address}${path}`, { method, headers });
      expect([status, text]).toEqual([404, expect.stringMatching(/no function .*nobody/)]);
    },
  );

  test("publishing takes PUT too, and refuses one id for all of a bulk's entries", async () => {
    const body = JSON.stringify(
      ["a", "b"].map((entryId) => ({ entryId, event: "x", contentType: "text/plain" })),
    );
    const put = (path) =>
      get(`http://${address}/v1.0/publish/${path}`, {
        method: "PUT",
        headers: { "dapr-api-token": token },
        body,
      });
    for (const path of ["pubsub/t", "bulk/pubsub/t"]) expect((await put(path)).status).toBe(204);
    expect((await put("bulk/pubsub/t?metadata.cloudevent.id=1")).json.message).toMatch(
      /make them duplicates/,
    );
  });

  test("configuration is the function's vars", async () => {
    expect(Object.keys((await http("/v1.0/configuration/any")).json)).toEqual(["COLOUR", "SIZE"]);
    expect((await http("/v1.0-alpha1/configuration/any?key=SIZE&key=PORT")).json).toEqual({
      SIZE: { value: "9", version: expect.any(String) },
    });
    expect((await http("/v1.0/configuration/any?key=constructor")).status).toBe(204);
    const { id } = (await http("/v1.0/configuration/any/subscribe")).json;
    expect(id).toMatch(/^[\w-]{36}$/);
    expect((await http(`/v1.0/configuration/any/${id}/unsubscribe`)).json).toEqual({ ok: true });
  });

  test.each([
    ["workflow", "/v1.0-beta1/workflows/dapr/order/start"],
    ["actors", "/v1.0/actors/cart/1/method/add"],
    ["distributed lock", "/v1.0-alpha1/unlock/locks"],
    ["state query", "/v1.0-alpha1/state/mine/query"],
    ["cryptography", "/v1.0-alpha1/crypto/keys/encrypt"],
    ["jobs", "/v1.0-alpha1/jobs/nightly"],
    ["conversation", "/v1.0-alpha2/conversation/model/converse"],
    ["metadata update", "/v1.0/metadata/key"],
  ])("the %s API is denied by name", async (name, path) => {
    const { status, json } = await http(path, "POST");
    expect([status, json.errorCode]).toEqual([403, "ERR_API_DENIED"]);
    expect(json.message).toContain(`Dapr's ${name} API`);
  });

  test("a body that is not JSON has Dapr's error code", async () => {
    const { status, json } = await http("/v1.0/state/mine", "POST");
    expect([status, json.errorCode]).toEqual([400, "ERR_MALFORMED_REQUEST"]);
  });

  test("a key of state may be called query", async () => {
    expect((await http("/v1.0/state/mine/query")).status).toBe(204);
  });
});

describe("over gRPC", () => {
  const SERVED =
    /^(?:Invoke(?:Service|Binding)|\w*(?<!Actor|Query)State(?:Transaction)?|(?:Bulk)?Publish\w*|\w*Secret|\w*Configuration\w*|GetMetadata)$/;

  /** Resolves with the status and its message, whether they come in the head or after it. */
  async function raw(path, body, headers) {
    const session = connect(`http://${address}`);
    const head = { ":method": "POST", ":path": path, "content-type": "application/grpc" };
    const stream = session.request({ ...head, "dapr-api-token": token, ...headers });
    const said = {};
    for (const event of ["response", "trailers"]) stream.on(event, (it) => Object.assign(said, it));
    await once(stream.end(body).resume(), "end");
    session.destroy();
    return [Number(said["grpc-status"]), said["grpc-message"]];
  }

  test("each method of Dapr's that is not served is denied by name", async () => {
    const others = Object.entries(Dapr.service).filter(([name]) => !SERVED.test(name));
    expect(others.length).toBeGreaterThan(30);
    for (const path of [...others.map(([, it]) => it.path), "/TaskHubSidecarService/GetWorkItems"])
      expect(await raw(path), path).toEqual([
        STATUS.PERMISSION_DENIED,
        expect.stringMatching(/Dapr's .* API is not offered/),
      ]);
    expect((await raw("/dapr.proto.runtime.v1.Dapr/Levitate"))[0]).toBe(STATUS.UNIMPLEMENTED);
    expect(await raw("/test.Echo/Once")).toEqual([
      STATUS.UNIMPLEMENTED,
      expect.stringContaining("dapr-app-id"),
    ]);
  });

  test("state is any bytes, with an ETag and an expiry, and is deleted in bulk", async () => {
    const value = Buffer.from([0, 255, 128]);
    const states = [
      { key: "a", value, metadata: { ttlInSeconds: "1000" } },
      { key: "b", value },
    ];
    await call("SaveState", { storeName: "mine", states });
    const { data, etag, metadata } = await call("GetState", { storeName: "mine", key: "a" });
    expect([data, Date.parse(metadata.ttlExpireTime) > Date.now()]).toEqual([value, true]);
    const deletion = (value) => ({
      storeName: "mine",
      states: [{ key: "b" }, { key: "a", etag: { value } }],
    });
    expect((await failureOf("DeleteBulkState", deletion("old")))[0]).toBe(STATUS.ABORTED);
    await call("DeleteBulkState", deletion(etag));
    const { items } = await call("GetBulkState", { storeName: "mine", keys: ["a", "b"] });
    expect(items).toEqual([{ key: "a" }, { key: "b" }]);
  });

  test.each([
    [
      "a wrong token",
      "UNAUTHENTICATED",
      /DAPR_API_TOKEN/,
      "GetMetadata",
      {},
      { metadata: { "dapr-api-token": "x" } },
    ],
    [
      "another's store",
      "PERMISSION_DENIED",
      /not in the function's `state`/,
      "GetState",
      { storeName: "theirs", key: "a" },
    ],
    ["no key", "INVALID_ARGUMENT", /ERR_MALFORMED_REQUEST/, "GetState", { storeName: "mine" }],
    [
      "an unknown operation",
      "INVALID_ARGUMENT",
      /"upsert" or a "delete"/,
      "ExecuteStateTransaction",
      { storeName: "mine", operations: [{ operationType: "add", request: { key: "a" } }] },
    ],
    [
      "a message over the limit",
      "RESOURCE_EXHAUSTED",
      /limit of 4 MiB/,
      "PublishEvent",
      { data: Buffer.alloc(5 << 20) },
    ],
    ["no operation of a binding", "INVALID_ARGUMENT", /The operation/, "InvokeBinding", { name: "crm" }],
    ["no HTTP verb", "INVALID_ARGUMENT", /needs an HTTP verb/, "InvokeService", invocation("x", "NONE")],
    [
      "a content type of two lines",
      "INVALID_ARGUMENT",
      /content type/,
      "InvokeService",
      invocation("x", "GET", { contentType: "a\r\nb: c" }),
    ],
    ["a function's 404", "NOT_FOUND", /answered 404/, "InvokeService", invocation("status/404")],
    [
      "an answer over the limit",
      "RESOURCE_EXHAUSTED",
      /answer is over the limit/,
      "InvokeService",
      invocation("endless"),
    ],
    ["an answer that breaks off", "INTERNAL", /ERR_UPSTREAM_ERROR/, "InvokeService", invocation("break")],
  ])("%s is %s", async (_, status, message, ...args) => {
    expect(await failureOf(...args)).toEqual([STATUS[status], expect.stringMatching(message)]);
  });

  test("a compressed message is refused, and the client told why", async () => {
    const client = clientOf(Dapr, { "grpc.default_compression_algorithm": grpc.compressionAlgorithms.gzip });
    const failure = await failureOf("GetState", { storeName: "mine", key: "a" }, { client });
    expect(failure).toEqual([STATUS.UNIMPLEMENTED, expect.stringContaining("switch off")]);
  });

  test("the server itself keeps a deadline", async () => {
    const { path, requestSerialize } = Dapr.service.InvokeService;
    const message = requestSerialize(invocation("never"));
    const frame = Buffer.concat([Buffer.from([0, 0, 0, 0, message.length]), message]);
    expect((await raw(path, frame, { "grpc-timeout": "50m" }))[0]).toBe(STATUS.DEADLINE_EXCEEDED);
    expect((await raw(path, frame, { "grpc-timeout": "soon" }))[0]).toBe(STATUS.INVALID_ARGUMENT);
  });

  test("an invocation carries its metadata and query, but not the token, and its method stays one path", async () => {
    const request = invocation("a b\r\né", "GET", { httpExtension: { verb: "GET", querystring: "q=1" } });
    const { data } = await call("InvokeService", request, { metadata: { "x-said": "hi" } });
    const { target, headers } = JSON.parse(data.value);
    expect(target).toBe("/a%20b%0D%0A%C3%A9?q=1");
    expect(headers).toMatchObject({ "x-said": "hi", "dapr-caller-app-id": "app" });
    expect(headers).not.toHaveProperty("dapr-api-token");
  });

  test.each(["", "Alpha1"])("a subscription to configuration%s lasts until it is ended", async (version) => {
    const stream = dapr[`SubscribeConfiguration${version}`]({ storeName: "any" }, metadataOf());
    const [{ id }] = await once(stream, "data");
    const ended = once(stream, "status");
    const unsubscribe = () => call(`UnsubscribeConfiguration${version}`, { storeName: "any", id });
    expect((await unsubscribe()).ok).toBe(true);
    expect((await ended)[0].code).toBe(STATUS.OK);
    expect(await unsubscribe()).toEqual({ message: "No subscription has that id" });
  });

  test("a call that names a function reaches its own service, with streams, trailers and statuses", async () => {
    const client = clientOf(protos.test.Echo);
    const metadata = { "dapr-app-id": "echo", "x-said": "hi" };
    const [{ metadata: trailers }] = await once(
      client.Once({ text: "a" }, metadataOf(metadata), () => {}),
      "status",
    );
    expect(trailers.get("x-heard")).toEqual(["hi"]);
    const refusal = await failureOf("Once", { text: "refuse" }, { client, metadata });
    expect(refusal).toEqual([STATUS.ALREADY_EXISTS, "refused on purpose"]);
    const stranger = await failureOf("Once", {}, { client, metadata: { "dapr-app-id": "nobody" } });
    expect(stranger).toEqual([STATUS.NOT_FOUND, expect.stringContaining('no function "nobody"')]);

    const stream = client.Each(metadataOf(metadata));
    for (const text of ["a", "b"]) {
      stream.write({ text });
      expect(await once(stream, "data")).toEqual([{ text: text.toUpperCase() }]);
    }
    stream.write({ text: "exit" });
    expect((await once(stream, "error"))[0].details).toContain("UPSTREAM_ERROR");
  });
});
