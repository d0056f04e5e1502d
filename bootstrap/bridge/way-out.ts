/** Every address in the sandbox is its own. So what an app dials arrives here, and goes on through the door. */
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { connect, createServer, isIPv6, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { LOOPBACK_HOSTS, reachOf } from "../../model/host-rules.ts";
import { type BridgeConfig, INSTANCE_PATHS, TUNNEL_HEADER } from "../../model/instance-protocol.ts";
import { joinServices } from "./dapr-ports.ts";
import { Names } from "./names.ts";

const DNS_PORT = 53;

export async function openWayOut(
  { allow, ports }: NonNullable<BridgeConfig["egress"]>,
  daprPorts: readonly number[],
): Promise<void> {
  const names = new Names(allow, (name) =>
    console.error(`${JSON.stringify(name)} is not in the function's network.allow`),
  );
  const dns = createSocket("udp4", (packet, { port, address }) => {
    try {
      dns.send(names.answer(packet), port, address, () => {});
    } catch {
      // What is not DNS gets no answer.
    }
  });

  function hostAt(address: string, port: number): string {
    const host = isIPv6(address) ? `[${address}]` : address;
    const isLocalhost = host === "127.0.0.1" || host === "[::1]";
    if (isLocalhost && reachOf(allow, "localhost", port) > reachOf(allow, host, port)) return "localhost";
    return names.nameAt(address) ?? host;
  }

  const listeners = ports.map((port) =>
    createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
      const host = hostAt(socket.localAddress?.replace(/^::ffff:/, "") ?? "", port);
      if (daprPorts.includes(port) && LOOPBACK_HOSTS.includes(host)) joinServices(socket);
      else tunnel(socket, `${host}:${port}`);
    }).listen({ port, backlog: 4096 }),
  );
  await Promise.all([dns.bind(DNS_PORT, "127.0.0.1"), ...listeners].map((it) => once(it, "listening")));
}

/** The app's handshake is already complete, so all that it can be told of a refusal is a reset. The log says why. */
function tunnel(app: Socket, authority: string): void {
  const door = connect(INSTANCE_PATHS.door);
  const reset = (): void => void (app.writableEnded ? app.destroy() : app.resetAndDestroy());
  const refuse = (reason: string): void => {
    console.error(`A connection failed: ${reason}`);
    reset();
  };
  // Most apps never get here, and need not load this.
  const outgoing = process.getBuiltinModule("node:http").request({
    createConnection: () => door,
    method: "POST",
    headers: { host: authority, connection: "keep-alive", [TUNNEL_HEADER]: "1" },
  });
  outgoing.on("error", () =>
    door.bytesRead > 0 ? reset() : refuse("the org has too many connections open"),
  );
  outgoing.once("response", (response) => {
    if (response.statusCode !== 200) return void text(response).then(refuse, reset);
    response.on("error", reset).pipe(app).pipe(outgoing);
    // Once the response is whole, Node tells the request nothing of its socket.
    outgoing.once("finish", () => response.complete && door.destroySoon());
    door.on("drain", () => app.resume()).once("close", () => outgoing.writableEnded || app.destroySoon());
  });
  outgoing.flushHeaders();
  app.on("error", () => {}).once("close", () => door.destroySoon());
}
