/** Stands in for Knative's ingress, activator and queue-proxy: it routes by `Host`, wakes a pod and restores the host. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Agent, createServer, request } from "node:http";
import { connect as connectHttp2, createServer as createHttp2Server } from "node:http2";
import { connect, createServer as createTcpServer } from "node:net";
import { pipeline } from "node:stream";
import { createServer as createTlsServer } from "node:tls";
import { headerValue, pairsOf, writeHead } from "../../../model/headers.ts";
import { dial } from "../../../runners/wire/sockets.ts";
import { atEnd } from "../cleanup.ts";

const without = (lines, names) =>
  pairsOf(lines)
    .filter(([name]) => !names.test(name))
    .flat();

/** `keys` are the files of a certificate. `heads` grows with each request's headers, and `names` with each name that TLS asks for. */
export async function startIngress(controller, keys) {
  const heads = [];
  const names = [];
  const agent = new Agent({ keepAlive: true, timeout: 1000 });
  // Like Go's transport, it still reads the answer of a pod that has stopped reading.
  agent.createConnection = ({ host, port }, done) =>
    void dial({ host, port }, "http/1.1").then((it) => done(null, it), done);

  /** Gives a pod's port, or else the status with which Knative answers by itself. */
  async function route(headers, call, protocol) {
    heads.push(headers);
    const revision = controller.routeTo(headers.host ?? headers[":authority"]);
    if (!revision) return { status: 404 };
    if (headers["k-network-probe"] || /^kube-probe\//.test(headers["user-agent"])) return { status: 200 };
    const over = new Promise((resolve) => call.once("close", resolve)).then(() =>
      revision.calls.delete(over),
    );
    revision.calls.add(over);
    const { port } = await revision.activate().catch(() => ({}));
    return port && (protocol ?? revision.protocol) === revision.protocol ? { port } : { status: 502 };
  }

  const restored = (lines) => {
    const host = headerValue(lines, "k-original-host") ?? headerValue(lines, "host");
    return ["Host", host, ...without(lines, /^(?:host|k-original-host)$/i)];
  };

  const http1 = createServer(
    { requestTimeout: 0, keepAliveTimeout: 0, maxHeaderSize: 1 << 17 },
    async (near, response) => {
      const { port, status } = await route(near.headers, response);
      if (!port) return void response.writeHead(status).end();
      const { method, url: path, rawHeaders } = near;
      const far = request({ host: "127.0.0.1", port, agent, method, path, headers: restored(rawHeaders) });
      far.on("error", () => response.headersSent || response.writeHead(502).end("EOF\n"));
      far.on("response", (answer) => {
        const lines = without(answer.rawHeaders, /^(?:connection|keep-alive|transfer-encoding)$/i);
        writeHead(response, answer.statusCode, answer.statusMessage, lines);
        answer.on("end", () => response.addTrailers(pairsOf(answer.rawTrailers)));
        pipeline(answer, response, () => {});
      });
      response.on("close", () => (response.writableFinished && near.complete) || far.destroy());
      near.pipe(far);
    },
  );
  http1.on("upgrade", async (near, socket, rest) => {
    const { port, status } = await route(near.headers, socket);
    if (!port) return void socket.end(`HTTP/1.1 ${status} No\r\ncontent-length: 0\r\n\r\n`);
    const far = connect(port, "127.0.0.1");
    const lines = pairsOf(restored(near.rawHeaders)).map((pair) => `${pair.join(": ")}\r\n`);
    far.write(Buffer.concat([Buffer.from(`GET ${near.url} HTTP/1.1\r\n${lines.join("")}\r\n`), rest]));
    pipeline(socket, far, socket, () => {});
  });

  const http2 = createHttp2Server().on("stream", async (near, headers) => {
    near.on("error", () => {});
    const { port, status } = await route(headers, near, "h2c");
    if (!port) return void near.respond({ ":status": status }, { endStream: true });
    const { "k-original-host": host, ...rest } = headers;
    const session = connectHttp2(`http://127.0.0.1:${port}`).on("error", () => {});
    const far = session.request({ ...rest, ":authority": host, ":scheme": "http" }, { endStream: false });
    let trailers = {};
    // A pod that ends with nothing unread closes its socket cleanly, and Node then emits no error.
    far.on("error", () => {}).on("close", () => far.rstCode && near.destroy());
    far.on("trailers", (it) => {
      trailers = it;
    });
    far.on("response", (head, flags) => {
      const endStream = (flags & 1) === 1;
      near.respond(head, { endStream, waitForTrailers: !endStream });
      if (!endStream) far.pipe(near);
    });
    near.on("wantTrailers", () => near.sendTrailers(trailers)).on("close", () => session.destroy());
    near.pipe(far);
  });

  const sockets = new Set();
  const sniff = (socket) => {
    sockets.add(socket);
    socket
      .on("error", () => {})
      .once("readable", () => {
        const first = socket.read();
        if (!first) return;
        socket.unshift(first);
        (first.toString("latin1", 0, 4) === "PRI " ? http2 : http1).emit("connection", socket);
      });
  };
  const tls = keys && {
    cert: readFileSync(keys.certificate),
    key: readFileSync(keys.key),
    ALPNProtocols: ["h2", "http/1.1"],
    SNICallback: (name, done) => done(null, void names.push(name)),
  };
  const server = tls ? createTlsServer(tls, sniff) : createTcpServer({ noDelay: true }, sniff);
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  const close = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
    agent.destroy();
  };
  atEnd(close);
  return { url: `http${tls ? "s" : ""}://127.0.0.1:${server.address().port}`, heads, names, close };
}
