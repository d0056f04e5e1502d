/** Every address in the sandbox is its own. So what an app dials arrives here, and goes on through the door. */
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer, isIPv6, type Socket } from "node:net";
import { reachOf } from "../../model/host-rules.ts";
import { type BridgeConfig, INSTANCE_PATHS, UNREACHED_HEADER } from "../../model/instance-protocol.ts";
import { splice } from "../../model/sockets.ts";
import { Names } from "./names.ts";

const DNS_PORT = 53;

export async function openWayOut({ allow, ports }: NonNullable<BridgeConfig["egress"]>): Promise<void> {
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
    createServer({ allowHalfOpen: true, noDelay: true }, (socket) =>
      tunnel(socket, `${hostAt(socket.localAddress?.replace(/^::ffff:/, "") ?? "", port)}:${port}`),
    ).listen({ port, backlog: 4096 }),
  );
  await Promise.all([dns.bind(DNS_PORT, "127.0.0.1"), ...listeners].map((it) => once(it, "listening")));
}

/** The app's handshake is already complete, so all that it can be told of a refusal is a reset. The log says why. */
function tunnel(app: Socket, authority: string): void {
  const refuse = (reason: unknown): void => {
    console.error(`A connection failed: ${reason}`);
    app.resetAndDestroy();
  };
  app.on("error", () => {});
  // Most apps never get here, and need not load this.
  const { request } = process.getBuiltinModule("node:http");
  request({ socketPath: INSTANCE_PATHS.door, method: "CONNECT", path: authority, agent: false })
    .on("error", () => refuse("the org has too many connections open"))
    .on("connect", ({ statusCode, headers }, door, early) => {
      if (statusCode !== 200) {
        door.destroy();
        return refuse(headers[UNREACHED_HEADER]);
      }
      door.allowHalfOpen = true;
      door.unshift(early);
      splice(app, door);
    })
    .end();
}
