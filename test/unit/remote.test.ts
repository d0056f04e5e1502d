/** The way from a remote runner to the services listener. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect, createServer as createHttp2Server } from "node:http2";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { setDefaultCACertificates } from "node:tls";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { checkFetch } from "../../bootstrap/lambda/egress.ts";
import { askRemotely } from "../../bootstrap/remote/ask.ts";
import { startDaprProxy } from "../../bootstrap/remote/proxy.ts";
import { DualServer } from "../../gateway/http/dual-server.ts";
import { selfSigned } from "../support/certificate.ts";
import { atEnd, scratch } from "../support/cleanup.ts";
import { freePort, get, open, upstream } from "../support/http.ts";
import { start } from "../support/loams.ts";
import { ROOT } from "../support/machine.ts";

const GRPC = { ":method": "POST", "content-type": "application/grpc", te: "trailers" };

/** How each request to `/held` ended. */
const endings = [];

async function answer(request, response) {
  const { url, headers, httpVersionMajor } = request;
  if (url.endsWith("/echo")) {
    response.writeHead(200).addTrailers({ "grpc-status": "0" });
    request.pipe(response);
  } else if (url.endsWith("/held")) {
    request.resume().on("close", () => endings.push(request.aborted ? "cut" : "whole"));
    response.write("begun");
  } else if (url.endsWith("/broken")) response.write("begun", () => response.destroy(new Error("broken")));
  else if (url.endsWith("/denied")) request.stream.respond({ "grpc-status": "7" }, { endStream: true });
  else if (url.endsWith("/early")) response.writeHead(413).end("too large");
  else {
    const [host, token] = [headers.host ?? headers[":authority"], headers["dapr-api-token"]];
    response.end(JSON.stringify({ url, host, token, httpVersionMajor, body: await text(request) }));
  }
}

async function proxyTo(find) {
  const proxy = await startDaprProxy(find, [0]);
  const url = `http://127.0.0.1:${proxy.ports[0]}`;
  const session = connect(url).on("error", () => {});
  atEnd(() => {
    session.destroy();
    proxy.close();
  });
  return { url, stream: (headers) => session.request(headers).on("error", () => {}) };
}

describe.each(["http", "https"])("with a listener on %s", (scheme) => {
  let host;
  let find;
  let proxy;
  let tokens = 0;
  beforeAll(async () => {
    const files = selfSigned(scratch());
    const tls = { cert: readFileSync(files.certificate, "utf8"), key: readFileSync(files.key) };
    setDefaultCACertificates([tls.cert]);
    const create = (it) =>
      new DualServer(createServer(it), createHttp2Server(it), scheme === "https" ? tls : undefined);
    host = await upstream(answer, create);
    find = () => ({ url: `${scheme}://${host}/prefix/`, token: `t${++tokens}` });
    proxy = await proxyTo(find);
  });

  test("a function's request has the newest token, though network.allow names no host", async () => {
    const ask = askRemotely(find);
    const { fetch } = globalThis;
    onTestFinished(() => void Object.assign(globalThis, { fetch }));
    checkFetch([], () => "open");
    for (const body of ["whole", new Blob(["whole"]).stream()]) {
      const seen = await (await ask("/v1.0/x?a=%2F", { method: "POST", body })).json();
      expect(seen).toMatchObject({ url: "/prefix/v1.0/x?a=%2F", token: `t${tokens}`, body: "whole" });
    }
  });

  test("an app's request has the token and the listener's host, whatever it sent", async () => {
    const headers = { "dapr-api-token": "forged", host: "other.example" };
    const wanted = () => ({ url: "/prefix/a?b=..", host, token: `t${tokens}`, body: "sent" });
    const chunked = { ...headers, "transfer-encoding": "chunked" };
    const { json } = await get(`${proxy.url}/a?b=..`, { method: "DELETE", headers: chunked, body: "sent" });
    expect(json).toEqual({ ...wanted(), httpVersionMajor: 1 });
    const stream = proxy.stream({ ...headers, ":method": "POST", ":path": "/a?b=.." }).end("sent");
    expect(JSON.parse(await text(stream))).toEqual({ ...wanted(), httpVersionMajor: 2 });
    expect(JSON.parse(await text(proxy.stream({ ":path": "/a" }))).body).toBe("");
  });

  test("a gRPC call streams both ways, and ends in its trailers or in a bare status", async () => {
    const stream = proxy.stream({ ...GRPC, ":path": "/echo" });
    for (const word of ["one", "two"]) {
      stream.write(word);
      expect(String((await once(stream, "data"))[0])).toBe(word);
    }
    expect((await once(stream.end(), "trailers"))[0]["grpc-status"]).toBe("0");
    const [head, flags] = await once(proxy.stream({ ...GRPC, ":path": "/denied" }).end(), "response");
    expect([head["grpc-status"], flags & 1]).toEqual(["7", 1]);
  });

  test("an answer that comes before the end of a large upload arrives", async () => {
    const body = Buffer.alloc(8 << 20);
    const headers = { connection: "keep-alive" };
    expect((await get(`${proxy.url}/early`, { method: "PUT", headers, body })).text).toBe("too large");
    const stream = proxy.stream({ ":method": "PUT", ":path": "/early" }).end(body);
    expect(String((await once(stream, "data"))[0])).toBe("too large");
  });

  test("neither an upload nor an answer that was cut passes for a whole one", async () => {
    const { outgoing, head } = open(`${proxy.url}/held`, { method: "PUT" });
    outgoing.write("half");
    (await head).destroy();
    const stream = proxy.stream({ ":method": "PUT", ":path": "/held" });
    stream.write("half");
    await once(stream, "response");
    stream.destroy(new Error("gone"));
    await expect.poll(() => endings).toHaveLength(2);
    expect(endings.splice(0)).toEqual(["cut", "cut"]);

    await expect(get(`${proxy.url}/broken`)).rejects.toThrow("aborted");
    await expect(text(proxy.stream({ ":path": "/broken" }))).rejects.toThrow("NGHTTP2_INTERNAL_ERROR");
  });

  test.each(["/../fn", "/a/%2E%2e/b", "/a/..?b"])("the path %s does not leave the prefix", async (path) => {
    expect(await get(proxy.url + path)).toMatchObject({ status: 400 });
    expect((await once(proxy.stream({ ":path": path }), "response"))[0][":status"]).toBe(400);
  });

  if (scheme === "https")
    test("a certificate that is not trusted gets no token", async () => {
      setDefaultCACertificates([]);
      const { url, stream } = await proxyTo(find);
      expect((await get(`${url}/a`)).json.message).toContain("SELF_SIGNED");
      expect(await text(stream({ ":path": "/a" }))).toContain("SELF_SIGNED");
    });
});

test.each([
  ["no URL", async () => undefined, "CONFIGURATION_ERROR", "services_url"],
  [
    "no listener",
    async () => ({ url: `http://127.0.0.1:${await freePort()}`, token: "t" }),
    "UNAVAILABLE",
    "ECONNREFUSED",
  ],
])("with %s, each client is told why in its own form", async (_, find, code, cause) => {
  const message = expect.stringContaining(cause);
  await expect(askRemotely(find)("/a")).rejects.toMatchObject({ name: "ServiceError", code, message });
  const { url, stream } = await proxyTo(find);
  expect(await get(`${url}/a`)).toMatchObject({ status: 503, json: { errorCode: `ERR_${code}`, message } });
  const [head] = await once(stream({ ...GRPC, ":path": "/a" }).end(), "response");
  expect(head).toMatchObject({ "grpc-status": "14", "grpc-message": message });
});

test("a thousand reads at once share a few connections", async () => {
  const sockets = new Set();
  const host = await upstream((request, response) => response.end(String(sockets.add(request.socket).size)));
  const ask = askRemotely(async () => ({ url: `http://${host}`, token: "t" }));
  await Promise.all(Array.from({ length: 1000 }, async (_, key) => (await ask(`/kv/KV?key=${key}`)).text()));
  expect(sockets.size).toBeLessThan(256);
});

test("a sidecar that is told to end stays while its app listens or is connected, and then ends", async () => {
  const url = `http://${await upstream(answer)}`;
  const access = join(scratch({ access: JSON.stringify({ url, token: "t" }) }), "access");
  const app = createServer().listen(0, "127.0.0.1");
  const port = await freePort();
  const config = { access, ports: [port], appPort: app.address().port, quietMs: 50 };
  const command = [process.execPath, join(ROOT, "bootstrap/port-server/sidecar.ts")];
  const sidecar = start([JSON.stringify(config)], { command });
  await expect.poll(async () => (await get(`http://127.0.0.1:${port}/a`)).json.token).toBe("t");

  const ended = sidecar.stop();
  for (let looks = 0; looks < 3; looks++) await once(app, "connection");
  const { outgoing, head } = open(`http://127.0.0.1:${port}/echo`, { method: "POST" });
  outgoing.write("one ");
  const response = await head;
  app.close();
  // Nothing tells that it has looked, and stayed.
  await sleep(300);
  outgoing.end("two");
  expect(await text(response)).toBe("one two");
  expect((await ended).status).toBe(0);
});
