/** What an app finds on its loopback. Two apps hand on what they are sent, one by HTTP and one by gRPC. */
import { createServer } from "node:http";
import { connect } from "node:http2";
import { beforeAll } from "vitest";
import { frameOf } from "../../../services/dapr/grpc/frames.ts";
import { Dapr } from "../../../services/dapr/grpc/generated/dapr_pb.ts";
import { DAPR_PROXY } from "../../support/daprd.ts";
import { get, upstream } from "../../support/http.ts";
import { project } from "../../support/loams.ts";
import {
  crowdedList,
  crowdedObject,
  inTurn,
  KIB,
  list,
  MIB,
  named,
  ok,
  post,
  text,
  together,
} from "../requests.ts";

const GRPC_PROXY = {
  contract: "http-port",
  protocol: "h2c",
  source: `import { connect, createServer } from "node:net";
    createServer((from) => from.on("error", () => {}).pipe(connect(50001, "127.0.0.1").on("error", () => {})).pipe(from)).listen(process.env.PORT);`,
};
const SIZED = `export default { async fetch(request) {
  await request.arrayBuffer();
  return new Response(new Uint8Array(Number(new URL(request.url).pathname.slice(1)) || 0));
} };`;
const DEEPER = `export default { fetch(request, env) {
  const left = Number(new URL(request.url).pathname.slice(1));
  return left === 0 ? new Response("") : env.LOAMS.call("deeper", "/" + (left - 1)).catch((it) => new Response(it.message, { status: 500 }));
} };`;

export function dapr(rig) {
  let urls;
  beforeAll(async () => {
    const host = await upstream(
      (request, response) => {
        const [, what, n] = request.resume().url.split("/");
        if (what === "hops" && n > 0) response.writeHead(307, { location: `/hops/${n - 1}` });
        response.end(Buffer.alloc(what === "bytes" ? Number(n) : 0));
      },
      (handler) => createServer({ maxHeaderSize: MIB }, handler),
    );
    await rig.allow({ egress: [host] });
    await rig.api("POST", "/v1/components", {
      kind: "binding",
      type: "http",
      name: "crm",
      metadata: { url: `http://${host}` },
    });
    const http = { ...DAPR_PROXY, bindings: ["crm"], network: { allow: [host] } };
    urls = await rig.server.deploy(
      project("dapr", { http, grpc: GRPC_PROXY, sized: { source: SIZED }, deeper: { source: DEEPER } }),
    );
  });

  const send = (path, body) => post(`${urls.http}/v1.0/${path}`, body);
  const invoke = (call) => send("bindings/crm", { operation: "post", ...call });

  async function call(method, message) {
    const session = connect(rig.server.url, { maxSessionMemory: 1000 });
    const stream = session.request({
      ":method": "POST",
      ":authority": "grpc--dapr--dev.localhost",
      "content-type": "application/grpc",
      ":path": `/${Dapr.typeName}/${method.name}`,
    });
    const ending = await new Promise((resolve, reject) => {
      stream
        .on("response", (head) => "grpc-status" in head && resolve(head))
        .on("trailers", resolve)
        .on("error", reject);
      stream.resume().end(frameOf(method.input, message));
    }).finally(() => session.destroy());
    if (ending["grpc-status"] !== "0") throw new Error(decodeURIComponent(ending["grpc-message"]));
  }
  const invokeService = (message) =>
    call(Dapr.method.invokeService, { id: "sized", message: { http: { verb: 3 }, ...message } });

  rig.limit("calls that lead to calls", { under: 8, over: 1000, refusal: "8 deep" }, (depth) =>
    ok(get(`${urls.deeper}/${depth}`)),
  );

  rig.limit(
    "what a bulk read of state returns",
    { under: 16, over: 1000, refusal: /^413.*16 MiB/, cpuSeconds: 30 },
    async (megabytes) => {
      await inTurn(Math.min(megabytes, 64), (i) =>
        send("state/statestore", [{ key: `k${i}`, value: text(MIB - 100) }]),
      );
      await send("state/statestore/bulk", { keys: list(megabytes, (i) => `k${i}`) });
    },
  );

  rig.limit("a gRPC request", { under: 4 * MIB - KIB, over: 200 * MIB, refusal: "limit of 4 MiB" }, (bytes) =>
    invokeService({ method: "0", data: { value: new Uint8Array(bytes) } }),
  );
  rig.limit(
    "the answer of InvokeService",
    { under: 4 * MIB, over: 50 * MIB, refusal: "limit of 4 MiB" },
    (bytes) => invokeService({ method: String(bytes) }),
  );
  rig.limit("its method and query", { under: 8 * KIB - 10, over: 4e6, refusal: "8 KiB" }, (bytes) =>
    invokeService({ method: text(bytes) }),
  );
  rig.limit("fields of a message", { under: 49_900, over: 900_000, refusal: "50000 fields" }, (count) =>
    call(Dapr.method.saveState, {
      store: "statestore",
      items: [{ key: "k", value: Buffer.from("1"), metadata: named(Math.floor(count / 3), () => "") }],
    }),
  );

  rig.limit("a binding's data", { under: 4 * MIB - KIB, over: 5 * MIB, refusal: /^413.*4 MiB/ }, (bytes) =>
    invoke({ data: text(bytes) }),
  );
  rig.limit("its answer", { under: 4 * MIB, over: 500 * MIB, refusal: /^502.*4 MiB/ }, (bytes) =>
    invoke({ metadata: { path: `bytes/${bytes}` } }),
  );
  rig.limit("a call's metadata", { under: 32 * KIB - 100, over: 4e6, refusal: /^413.*32 KiB/ }, (bytes) =>
    invoke({ metadata: { Long: text(bytes) } }),
  );
  rig.limit("redirects", { under: 10, over: 1e6, refusal: /^502.*10/ }, (count) =>
    invoke({ metadata: { path: `hops/${count}` } }),
  );

  const REFUSED = { refusal: /^4(?:00|13)/ };
  rig.refuses("a call's metadata that is all wrong", REFUSED, () =>
    send("bindings/crm", `{"metadata": ${crowdedObject(4 * MIB)}}`),
  );
  rig.refuses("a binding's data of a million levels", REFUSED, () =>
    send("bindings/crm", `{"operation": "post", "data": ${"[".repeat(1e6)}${"]".repeat(1e6)}}`),
  );
  rig.refuses("a bulk entry's metadata that is all wrong", REFUSED, () =>
    send("publish/bulk/pubsub/orders", `[{"metadata": ${crowdedObject(4 * MIB)}}]`),
  );
  rig.refuses(
    "fifty state values of a million empty objects, at once",
    { refusal: /^4(?:13|29)/, cpuSeconds: 60 },
    () => {
      const body = Buffer.from(`[{"key": "k", "value": ${crowdedList(4 * MIB, "{}")}}]`);
      return together(50, () => send("state/statestore", body));
    },
  );
  rig.takes(
    "three hundred of the largest state requests at once, which are stored or told to wait",
    {},
    () => {
      const body = Buffer.from(JSON.stringify(list(4, (i) => ({ key: `k${i}`, value: text(1e6) }))));
      return together(300, () =>
        send("state/statestore", body).catch((error) => /^429/.test(error.message) || Promise.reject(error)),
      );
    },
  );
}
