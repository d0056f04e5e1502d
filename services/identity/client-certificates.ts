import type { IncomingMessage } from "node:http";
import { Http2ServerRequest } from "node:http2";
import { TLSSocket } from "node:tls";
import type { Caller } from "./caller.ts";
import { unauthenticated } from "./label.ts";
import type { Roster } from "./roster.ts";
import { functionKeyIn } from "./spiffe.ts";

/** Tells callers by the certificates of their connections. */
export class ClientCertificates {
  readonly #trustDomain: string;
  readonly #roster: Roster;
  readonly #byConnection = new WeakMap<object, { key: string; expiresAt: number }>();

  constructor(trustDomain: string, roster: Roster) {
    this.#trustDomain = trustDomain;
    this.#roster = roster;
  }

  /** Nothing if the client showed none. */
  callerOf(request: IncomingMessage | Http2ServerRequest): Caller | undefined {
    const socket = request instanceof Http2ServerRequest ? request.stream.session?.socket : request.socket;
    if (!(socket instanceof TLSSocket)) return undefined;
    const shown = this.#byConnection.get(socket) ?? this.#read(socket);
    if (!shown) return undefined;
    // TLS looks at the dates only in the handshake, and a connection can outlast them.
    if (Date.now() >= shown.expiresAt)
      throw unauthenticated("The client certificate has expired; connect again with a new one");
    const revision = this.#roster.activeOf(shown.key);
    if (!revision) throw unauthenticated("The client certificate names no function that is served");
    return { revision };
  }

  #read(socket: TLSSocket): { key: string; expiresAt: number } | undefined {
    const certificate = socket.getPeerX509Certificate();
    if (!certificate) return undefined;
    if (!socket.authorized)
      throw unauthenticated(`The client certificate is not trusted (${socket.authorizationError})`);
    const key = functionKeyIn(certificate, this.#trustDomain);
    const shown = { key, expiresAt: certificate.validToDate.getTime() };
    this.#byConnection.set(socket, shown);
    return shown;
  }
}
