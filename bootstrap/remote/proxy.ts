/** The Dapr API on loopback, for an app on a remote runner. It adds the token, and passes all else on as it is. */
import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import { DAPR_PORTS } from "../../model/services-protocol.ts";
import type { FindAccess } from "./access.ts";
import { http1Relay } from "./relay-http1.ts";
import { http2Relay } from "./relay-http2.ts";
import type { OwnRoutes, Relay } from "./upstream.ts";

/** The start of HTTP/2's preface. */
const PREFACE = Buffer.from("PRI");

export interface DaprProxy {
  ports: number[];
  servers: Server[];
  /** For how long it has had no connection. */
  idleMs(): number;
  close(): void;
}

/** Each port takes HTTP/1.1 and HTTP/2. It rejects if one is in use. */
export async function startDaprProxy(
  find: FindAccess,
  ports: readonly number[] = DAPR_PORTS,
  own?: OwnRoutes,
): Promise<DaprProxy> {
  const http1 = http1Relay(find, own);
  let http2: Relay | undefined;
  const sockets = new Set<Socket>();
  let leftAt = performance.now();

  function route(socket: Socket, heard: Buffer = Buffer.alloc(0)): void {
    if (heard.length < PREFACE.length) {
      socket.once("data", (chunk: Buffer) => route(socket, Buffer.concat([heard, chunk])));
      return;
    }
    socket.pause().unshift(heard);
    if (PREFACE.equals(heard.subarray(0, PREFACE.length))) {
      http2 ??= http2Relay(find, own);
      http2.take(socket);
    } else http1.take(socket);
  }

  const servers = ports.map((port) =>
    createServer({ noDelay: true }, (socket) => {
      sockets.add(socket.on("error", () => {}));
      socket.once("close", () => {
        sockets.delete(socket);
        leftAt = performance.now();
      });
      route(socket);
    }).listen(port, "127.0.0.1"),
  );
  const close = (): void => {
    for (const it of [...servers, http1, http2]) it?.close();
    for (const socket of sockets) socket.destroy();
  };
  await Promise.all(servers.map((server) => once(server, "listening"))).catch((error) => {
    close();
    throw error;
  });
  const idleMs = (): number => (sockets.size > 0 ? 0 : performance.now() - leftAt);
  return { ports: servers.map(portOf), servers, idleMs, close };
}

function portOf(server: Server): number {
  return Reflect.get(Object(server.address()), "port");
}
