import { subscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { createServer, type Server } from "node:net";

/** A free port, held until the app asks for it, since the environments of the local Lambda share one machine. */
export async function reservePort(): Promise<number> {
  const holder = createServer((socket) => socket.destroy()).unref();
  await once(holder.listen(0, "127.0.0.1"), "listening");
  return yieldToApp(holder);
}

/** Closes the server if the app wants to listen on its port, which it returns. */
export function yieldToApp(holder: Server): number {
  const port: number = Reflect.get(Object(holder.address()), "port");
  subscribe("tracing:net.server.listen:asyncStart", (message) => {
    const options: { port?: unknown } = Reflect.get(Object(message), "options");
    if (Number(options.port) === port) holder.close();
  });
  return port;
}
