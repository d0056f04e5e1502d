/** Offers the Dapr API beside an app, in a container of its own. Its one argument is a `SidecarConfig` as JSON. */
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { SidecarConfig } from "../../model/port-server.ts";
import { startDaprProxy } from "../remote/proxy.ts";
import { accessIn } from "./access-file.ts";

const LOOK_EVERY_MS = 100;

const { access, ports, appPort, quietMs }: SidecarConfig = JSON.parse(process.argv[2] ?? "");

// Both containers get SIGTERM at once, and the app may then still have state to save. This one can't see the app's
// process, so it stays for as long as there is any sign of it.
process.on("SIGTERM", async () => {
  const proxy = await starting;
  for (let seenAt = performance.now(); ; await sleep(LOOK_EVERY_MS)) {
    if (await listens(appPort)) seenAt = performance.now();
    if (Math.min(performance.now() - seenAt, proxy.idleMs()) >= quietMs) process.exit(0);
  }
});

const starting = startDaprProxy(accessIn(access), ports).catch((error: Error) => {
  const remedy = "move it with DAPR_HTTP_PORT or DAPR_GRPC_PORT in vars";
  process.stderr.write(`The Dapr API could not take its port (${error.message}); ${remedy}\n`);
  process.exit(1);
});

function listens(port: number): Promise<boolean> {
  const socket = connect(port, "127.0.0.1");
  return new Promise<boolean>((resolve) =>
    socket.on("connect", () => resolve(true)).on("error", () => resolve(false)),
  ).finally(() => socket.destroy());
}
