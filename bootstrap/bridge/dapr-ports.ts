import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { type BridgeConfig, INSTANCE_PATHS } from "../../model/instance-protocol.ts";
import { joinTo } from "./join.ts";

export function joinServices(app: Socket): void {
  joinTo(app, { path: INSTANCE_PATHS.services });
}

/** Returns the variables that say where the Dapr API is. The way out serves the ports that it has too. */
export async function openDaprPorts({ daprPorts, egress }: BridgeConfig): Promise<Record<string, string>> {
  const opened = new Map(egress?.ports.map((port) => [port, port]));
  const variables: Record<string, string> = {};
  for (const [name, port] of Object.entries(daprPorts)) {
    if (!opened.has(port)) opened.set(port, await listenOn(port));
    variables[name] = String(opened.get(port));
  }
  return variables;
}

async function listenOn(port: number): Promise<number> {
  const server = createServer({ allowHalfOpen: true, noDelay: true }, joinServices);
  await once(server.listen({ port, host: "127.0.0.1", backlog: 4096 }), "listening");
  const address = server.address();
  return typeof address === "object" && address ? address.port : port;
}
