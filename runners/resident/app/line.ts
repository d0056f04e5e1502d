import { once } from "node:events";
import { connect, type Socket } from "node:net";
import type { AppProtocol } from "../../../model/app.ts";
import { BRIDGE_ORDER } from "../../../model/instance-protocol.ts";
import { Connections } from "../../wire/connections.ts";
import type { Line } from "../line.ts";

/** An app sees a request as any reverse proxy would send it. */
export function lineToBridge(path: string, ordersPath: string, protocol: AppProtocol | undefined): Line {
  const connections = new Connections({ path });
  const order = (byte: number): Socket => {
    const socket = connect(ordersPath).on("error", () => {});
    socket.write(Uint8Array.of(byte));
    return socket;
  };
  return {
    send(exchange, request) {
      const headers = request.headers.concat("x-forwarded-proto", request.scheme);
      exchange.send(connections, { ...request, headers }, protocol);
    },
    async probe() {
      const socket = order(BRIDGE_ORDER.probe);
      const [answer] = await Promise.race([once(socket, "data"), once(socket, "close")]);
      socket.destroy();
      if (!Buffer.isBuffer(answer)) throw new Error("The app takes no connection");
    },
    askToExit: () => void order(BRIDGE_ORDER.terminate).resume(),
    close: () => connections.close(),
  };
}
