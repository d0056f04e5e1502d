import { type Config, SHARED_PORTS_ENV } from "../../../model/lambda-protocol.ts";
import { DAPR_PORTS } from "../../../model/services-protocol.ts";
import { startDaprProxy } from "../../remote/proxy.ts";
import type { Means } from "../loader.ts";
import { yieldToApp } from "./port.ts";
import { secretRoutes } from "./secret-routes.ts";

const PORT_VARS = ["DAPR_HTTP_PORT", "DAPR_GRPC_PORT"];
const FREE_PORTS = [0, 0];

/** Offers the Dapr API on loopback, and tells the app where. Returns the ports. */
export async function offerDapr(config: Config, appPort: number, means: Means): Promise<number[]> {
  const { vars, ask, findAccess } = means;
  const own = config.secrets?.length ? secretRoutes(ask) : undefined;
  const usual = PORT_VARS.map((name, i) => Number(vars[name] ?? DAPR_PORTS[i]));
  // The port for gRPC is among those that Linux gives to outgoing connections.
  const { servers } = await startDaprProxy(
    findAccess,
    process.env[SHARED_PORTS_ENV] ? FREE_PORTS : usual,
    own,
  ).catch(() => startDaprProxy(findAccess, FREE_PORTS, own));
  // Loading ends when nothing of the app's keeps Node running.
  const ports = servers.map((server) => yieldToApp(server.unref().on("connection", (it) => it.unref())));
  for (const [i, name] of PORT_VARS.entries()) process.env[name] = String(ports[i]);
  process.env.APP_ID = vars.APP_ID ?? config.name;
  process.env.APP_PORT = vars.APP_PORT ?? String(appPort);
  return ports;
}
