import {
  createServer,
  type Http2Server,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";
import { TLSSocket } from "node:tls";
import { isGrpcType } from "../../model/grpc.ts";
import { type HeaderLines, headerValue, pairsOf } from "../../model/headers.ts";
import { KIB, LIMITS, MIB } from "../../model/limits.ts";
import { DISCARD_MS, type Incoming, type OnRequest, type Outlet } from "./visitor.ts";

/** A server that is handed its connections. */
export function http2Server(onRequest: OnRequest): Http2Server {
  const options = {
    settings: {
      maxConcurrentStreams: LIMITS.streamsPerConnection,
      maxHeaderListSize: LIMITS.headerBytes,
      initialWindowSize: 256 * KIB,
    },
    maxHeaderListPairs: 2000,
    maxSendHeaderBlockLength: 2 * LIMITS.headerBytes,
    // In MB. What waits for slow readers counts, and past it new streams are refused.
    maxSessionMemory: 64,
    // As under HTTP/1.1, a function may repeat any header.
    strictSingleValueFields: false,
  };
  return createServer(options).on("session", (session) => {
    closeWhenIdle(session);
    session.setLocalWindowSize(2 * MIB);
    session.on("stream", (stream, headers, _flags, raw) => {
      stream.on("error", () => {});
      if (headers.expect?.toLowerCase() === "100-continue" && !stream.closed)
        stream.additionalHeaders({ ":status": 100 });
      onRequest(incomingOf(stream, headers, raw), new Http2Outlet(stream));
    });
  });
}

export function closeWhenIdle(session: ServerHttp2Session): void {
  let streams = 0;
  const idle = setTimeout(() => streams === 0 && session.destroy(), LIMITS.idleConnectionMs).unref();
  session.once("close", () => clearTimeout(idle));
  session.on("stream", (stream) => {
    streams += 1;
    stream.once("close", () => --streams === 0 && idle.refresh());
  });
}

function incomingOf(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, raw: HeaderLines): Incoming {
  const rawHeaders = pairsOf(raw)
    .filter(([name]) => !name.startsWith(":") && name !== "cookie")
    .flat();
  // HTTP/2 lets a client send each cookie by itself.
  if (headers.cookie !== undefined) rawHeaders.push("cookie", headers.cookie);
  const socket = stream.session?.socket;
  return {
    method: headers[":method"] ?? "GET",
    target: headers[":path"] ?? "",
    headers: { ...headers, host: headers[":authority"] ?? headers.host },
    rawHeaders,
    peer: socket?.remoteAddress,
    httpVersion: "2",
    tls: socket instanceof TLSSocket ? socket : undefined,
    body: stream.endAfterHeaders ? null : stream,
    isGrpc: isGrpcType(headers["content-type"]),
  };
}

class Http2Outlet implements Outlet {
  readonly #stream: ServerHttp2Stream;
  #isEnded = false;

  constructor(stream: ServerHttp2Stream) {
    this.#stream = stream;
  }

  get hasHead(): boolean {
    return this.#stream.headersSent;
  }

  watch(onDrain: () => void, onClose: (isCutShort: boolean) => void): void {
    // Node ends the body of a stream that has been reset as if it were whole, but says "aborted" before that.
    const close = (): void => {
      this.#stream.off("aborted", close).off("close", close);
      onClose(!this.#isEnded);
    };
    this.#stream.on("drain", onDrain).on("aborted", close).on("close", close);
  }

  head(status: number, _statusText: string, lines: HeaderLines): void {
    if (this.#stream.closed) return;
    // A gRPC status with no message before it must come in the frame that ends the stream.
    const endStream =
      isGrpcType(headerValue(lines, "content-type")) && headerValue(lines, "grpc-status") !== undefined;
    // Node sends no body with these, and HTTP/2 takes a length that does not match for a broken stream.
    const kept =
      status === 204 || status === 205
        ? pairsOf(lines)
            .filter(([name]) => !/^content-length$/i.test(name))
            .flat()
        : lines;
    this.#stream.respond([":status", String(status), ...kept], { endStream, waitForTrailers: true });
  }

  write(chunk: Uint8Array): boolean {
    return this.#stream.writableEnded || this.#stream.write(chunk);
  }

  end(trailers: HeaderLines): void {
    const stream = this.#stream;
    this.#isEnded = true;
    stream.unpipe().resume();
    const closeLater = (): void =>
      void (stream.readableEnded || setTimeout(() => stream.close(), DISCARD_MS).unref());
    if (stream.writableEnded) closeLater();
    stream.once("wantTrailers", () => {
      const byName = Map.groupBy(pairsOf(trailers), ([name]) => name.toLowerCase());
      try {
        stream.sendTrailers(
          Object.fromEntries([...byName].map(([name, all]) => [name, all.map(([, value]) => value)])),
        );
      } catch {
        this.abort();
      }
      closeLater();
    });
    stream.end();
  }

  abort(): void {
    this.#stream.destroy(new Error("The response broke off"));
  }
}
