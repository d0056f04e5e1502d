import { createServer, type IncomingMessage, type Server, ServerResponse } from "node:http";
import { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import { type HeaderLines, hasBody, pairsOf, writeHead } from "../../model/headers.ts";
import { LIMITS } from "../../model/limits.ts";
import { DISCARD_MS, type Incoming, type OnRequest, type Outlet } from "./visitor.ts";

const SMALL_BODY_BYTES = 16_384;

/** A server that is handed its connections. `isClosing` tells clients not to use theirs again. */
export function http1Server(onRequest: OnRequest, isClosing: () => boolean): Server {
  const options = {
    // An upload may take as long as the function's wall_ms allows, so Node's own limit on it is off.
    requestTimeout: 0,
    headersTimeout: LIMITS.headMs,
    maxHeaderSize: LIMITS.headerBytes,
    keepAliveTimeout: LIMITS.idleConnectionMs,
    // Any other offer, such as curl's of h2c, is passed over.
    shouldUpgradeCallback: ({ method, headers }: IncomingMessage) =>
      method === "GET" && headers.upgrade?.toLowerCase() === "websocket" && !hasBody(headers),
  };
  return createServer(options, (request, response) =>
    onRequest(incomingOf(request), new Http1Outlet(response, isClosing)),
  ).on("upgrade", (request, socket, early) => {
    socket.on("error", () => {});
    // An earlier response may still be on its way.
    if (!(socket instanceof Socket) || Reflect.get(socket, "_httpMessage")) return void socket.destroy();
    socket.unshift(early);
    onRequest({ ...incomingOf(request), frames: socket }, new UpgradeOutlet(request, socket));
  });
}

function incomingOf(request: IncomingMessage): Incoming {
  const { method = "GET", url: target = "", headers, rawHeaders, socket } = request;
  const body = hasBody(headers) ? request : null;
  return {
    method,
    target,
    headers,
    rawHeaders,
    body,
    peer: socket.remoteAddress,
    httpVersion: request.httpVersion,
    tls: socket instanceof TLSSocket ? socket : undefined,
  };
}

class Http1Outlet implements Outlet {
  protected readonly response: ServerResponse;
  readonly #isClosing: () => boolean;
  #length: number | undefined;
  /** Node joins a string to the head and writes once, which costs far less than writing a buffer after it. */
  #smallBody = "";

  constructor(response: ServerResponse, isClosing: () => boolean) {
    this.response = response;
    this.#isClosing = isClosing;
  }

  get hasHead(): boolean {
    return this.response.headersSent;
  }

  watch(onDrain: () => void, onClose: (isCutShort: boolean) => void): void {
    const { response } = this;
    openResponses += 1;
    response.on("drain", onDrain).on("close", () => {
      openResponses -= 1;
      onClose(!response.writableEnded);
      if (!response.req.complete) discardRest(response.req);
    });
  }

  head(status: number, statusText: string, lines: HeaderLines): void {
    if (this.#isClosing()) this.response.shouldKeepAlive = false;
    this.#length = writeHead(this.response, status, statusText, lines);
  }

  write(chunk: Uint8Array): boolean {
    if (chunk.length !== this.#length || chunk.length > SMALL_BODY_BYTES) return this.response.write(chunk);
    this.#smallBody = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length).toString("latin1");
    return true;
  }

  end(trailers: HeaderLines): void {
    if (trailers.length > 0) this.response.addTrailers(pairsOf(trailers));
    const { req, shouldKeepAlive } = this.response;
    if (!shouldKeepAlive && !req.complete && this.#length !== undefined) this.#endAfterUpload();
    else if (this.#smallBody === "") this.response.end();
    else if (openResponses === 1) this.response.end(this.#smallBody, "latin1");
    else atEndOfTurn(() => this.response.end(this.#smallBody, "latin1"));
  }

  /** Ending would close the connection under a client that is still sending, and it would never read its answer. */
  #endAfterUpload(): void {
    const { response } = this;
    response.write(this.#smallBody, "latin1");
    discardRest(response.req.once("end", () => response.end()));
  }

  abort(): void {
    const { req, socket } = this.response;
    // Under HTTP/1.0 an orderly close is how a body ends. With TLS, it is one that says goodbye first.
    if (req.httpVersion === "1.0" && !(socket instanceof TLSSocket)) socket?.resetAndDestroy();
    this.response.destroy();
  }
}

/** An ordinary response, and the connection's last, unless its status is 101. Then it is the connection itself. */
class UpgradeOutlet extends Http1Outlet {
  readonly #socket: Socket;
  #isSwitched = false;

  constructor(request: IncomingMessage, socket: Socket) {
    super(new ServerResponse(request), () => true);
    this.#socket = socket;
    this.response.assignSocket(socket);
    this.response.once("finish", () => socket.destroySoon());
    socket.once("end", () => this.#isSwitched || socket.destroy());
  }

  override watch(onDrain: () => void, onClose: (isCutShort: boolean) => void): void {
    this.#socket.on("drain", onDrain).once("close", () => onClose(!this.#socket.writableEnded));
  }

  override head(status: number, statusText: string, lines: HeaderLines): void {
    if (status !== 101) {
      super.head(status, statusText, lines);
      return;
    }
    this.response
      .writeHead(status, ["connection", "Upgrade", "upgrade", "websocket", ...lines])
      .flushHeaders();
    this.#isSwitched = true;
  }

  override write(chunk: Uint8Array): boolean {
    return this.#isSwitched ? this.#socket.write(chunk) : super.write(chunk);
  }

  override end(trailers: HeaderLines): void {
    if (this.#isSwitched) this.#socket.destroySoon();
    else super.end(trailers);
  }
}

let openResponses = 0;
const due: (() => void)[] = [];

/** Each write wakes a client, which may take this processor. Written together, responses cost a tenth less. */
function atEndOfTurn(write: () => void): void {
  if (due.push(write) > 1) return;
  setImmediate(() => {
    for (const each of due.splice(0)) each();
  });
}

/** Closing at once would fail the client's next write, and it might never read its answer. */
export function discardRest(request: IncomingMessage): void {
  request.unpipe().resume();
  setTimeout(() => request.complete || request.socket.destroy(), DISCARD_MS).unref();
}
