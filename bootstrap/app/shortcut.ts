import { createServer, type Server } from "node:net";
import { joinPort } from "../bridge/join.ts";

/** What the app would have seen of a connection that came over loopback. */
const PEER = {
  remoteAddress: "127.0.0.1",
  remoteFamily: "IPv4",
  localAddress: "127.0.0.1",
  localFamily: "IPv4",
};

/**
 * Takes the node's connections in the app's own process, which spares each call its way through the bridge.
 * Where the server is in another process, as under `cluster`, they are passed on to its port.
 */
export function takeShortcut(fd: number, port: number, listening: Promise<Server>): void {
  let server: Server | undefined;
  let connections = 0;
  void listening.then((it) => {
    server = it;
  });
  createServer({ allowHalfOpen: true, pauseOnConnect: true }, (socket) => {
    if (!server?.listening) return joinPort(socket, port, "localhost");
    const fields = { ...PEER, localPort: port, remotePort: 1024 + (connections++ % 64_000) };
    for (const [name, value] of Object.entries(fields)) Object.defineProperty(socket, name, { value });
    server.emit("connection", socket.resume());
  })
    .listen({ fd }, 4096)
    .unref();
}
