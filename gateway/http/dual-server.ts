import type { Server as Http1Server } from "node:http";
import type { Http2Server, ServerHttp2Session } from "node:http2";
import { Server, type Socket } from "node:net";
import {
  createServer as createTlsServer,
  type SecureContextOptions,
  type TlsOptions,
  type Server as TlsServer,
} from "node:tls";
import { LIMITS } from "../../model/limits.ts";

/** How HTTP/2's preface starts, and no method of HTTP/1.1 does. */
const PREFACE = "PRI";

/** HTTP/1.1 and HTTP/2 on one port. With TLS the handshake says which, and without it the first bytes. */
export class DualServer extends Server {
  readonly #http1;
  readonly #http2;
  readonly #tls: TlsServer | undefined;
  readonly #sockets = new Set<Socket>();
  readonly #silent = new Set<Socket>();
  readonly #sessions = new Set<ServerHttp2Session>();

  constructor(http1: Http1Server, http2: Http2Server, certificate?: TlsOptions) {
    super({ allowHalfOpen: true, noDelay: true });
    this.#http1 = http1;
    this.#http2 = http2.on("session", (session) => keepIn(this.#sessions, session));
    this.#tls =
      certificate &&
      createTlsServer(
        { ...certificate, ALPNProtocols: ["h2", "http/1.1", "http/1.0"], handshakeTimeout: LIMITS.headMs },
        (socket) => this.#handOver(socket, socket.alpnProtocol === "h2"),
      ).on("tlsClientError", (_error, socket) => socket.destroy());
    // That is what starts its watch on slow clients.
    this.once("listening", () => this.#http1.emit("listening"));
    this.on("connection", (socket) => {
      keepIn(
        this.#sockets,
        socket.on("error", () => {}),
      );
      if (this.#tls) this.#tls.emit("connection", socket);
      else this.#listenTo(socket);
    });
  }

  /** For the connections that follow. Throws, and changes nothing, if it is not usable. */
  setCertificate(certificate: SecureContextOptions): void {
    this.#tls?.setSecureContext(certificate);
  }

  override close(): this {
    this.#http1.close();
    this.closeIdleConnections();
    return super.close();
  }

  closeIdleConnections(): void {
    this.#http1.closeIdleConnections();
    for (const session of this.#sessions) session.close();
    for (const socket of this.#silent) socket.destroy();
  }

  closeAllConnections(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  #listenTo(socket: Socket): void {
    const timer = setTimeout(() => socket.destroy(), LIMITS.headMs);
    const leave = (): void => {
      clearTimeout(timer);
      this.#silent.delete(socket);
      socket.off("data", hear).off("end", hangUp).off("close", leave);
    };
    const hangUp = (): void => void socket.destroy();
    let heard: Buffer = Buffer.alloc(0);
    const hear = (chunk: Buffer): void => {
      heard = Buffer.concat([heard, chunk]);
      if (heard.length < PREFACE.length) return;
      leave();
      socket.pause().unshift(heard);
      this.#handOver(socket, heard.toString("latin1", 0, PREFACE.length) === PREFACE);
    };
    this.#silent.add(socket.on("data", hear).on("end", hangUp).on("close", leave));
  }

  #handOver(socket: Socket, isHttp2: boolean): void {
    // HTTP/2 learns only from the close that its client has gone.
    socket.allowHalfOpen = !isHttp2;
    if (isHttp2) this.#http2.emit("connection", socket);
    else this.#http1.emit("connection", socket.resume());
  }
}

function keepIn<T extends Socket | ServerHttp2Session>(set: Set<T>, member: T): void {
  set.add(member);
  member.once("close", () => set.delete(member));
}
