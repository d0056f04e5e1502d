/**
 * The first program in an app's sandbox. It starts the app, and joins the sandbox's own network to the node's
 * unix sockets. The app could do all of this itself, so the node trusts none of it.
 */
import { type StdioOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { systemCodeOf } from "../../model/errors.ts";
import {
  BRIDGE_ORDER,
  type BridgeConfig,
  INSTANCE_PATHS,
  LISTENER_FD_ENV,
  LISTENING,
} from "../../model/instance-protocol.ts";
import { takeSecrets } from "../node/take-secrets.ts";
import { AppPort } from "./app-port.ts";
import { openDaprPorts } from "./dapr-ports.ts";
import { openWayOut } from "./way-out.ts";

const config: BridgeConfig = JSON.parse(readFileSync(INSTANCE_PATHS.config, "utf8"));
const { command, cwd, port, hasShortcut, egress } = config;
const daprPorts = Object.values(config.daprPorts);
const env: Record<string, string> = {
  ...(await openDaprPorts(config)),
  ...config.env,
  ...takeSecrets(),
  PORT: String(port),
};
const isInOwnNamespace = egress !== null && process.pid <= 2;
const appPort = new AppPort(port);
const listener = createServer({ allowHalfOpen: true }, (node) => appPort.join(node));
let isTerminating = false;
let ready: Promise<void> | undefined;

/** Not before the first probe, by when the node has taken away the one folder that leads to its disk. */
function start(): Promise<void> {
  const [program = "", ...args] = command;
  const stdio: StdioOptions = ["ignore", "inherit", "inherit"];
  // Node has no other way to tell a server's descriptor.
  if (hasShortcut) env[LISTENER_FD_ENV] = String(stdio.push(Reflect.get(listener, "_handle").fd) - 1);
  spawn(program, args, { cwd, env, stdio })
    .on("exit", async (status, signal) => {
      // A wrapper such as `npm start` may go before the app that it started has tidied up.
      while (isTerminating && isInOwnNamespace && signalOthers(0)) await sleep(20);
      if (status === 0 && !appPort.isKnown)
        console.error("It never listened on $PORT, nor exported an app that can");
      process.exit(signal ? 128 + constants.signals[signal] : status);
    })
    .on("error", (error) => {
      const advice =
        "it or its interpreter is not among the app's files (which lack devDependencies), the system's programs or the server's app_paths";
      console.error(`${JSON.stringify(program)} can't be run (${systemCodeOf(error)}): ${advice}`);
      process.exit(127);
    });
  if (hasShortcut) listener.close();
  return appPort.opened(egress?.ports.concat(daprPorts));
}

function terminate(): void {
  isTerminating = true;
  process.on("SIGTERM", () => {});
  signalOthers("SIGTERM");
}

/** Every other process of the sandbox, or with no sandbox the process group. False if there is none. */
function signalOthers(signal: "SIGTERM" | 0): boolean {
  try {
    return process.kill(isInOwnNamespace ? -1 : 0, signal);
  } catch {
    return false;
  }
}

async function answerProbe(node: Socket): Promise<void> {
  ready ??= start();
  await ready;
  await appPort.knock();
  node.end(".");
}

if (egress) await openWayOut(egress, daprPorts);

const orders = createServer((node) => {
  const hangUp = (): void => void node.destroy();
  node.on("error", hangUp).once("data", ([order]: Buffer) => {
    if (order === BRIDGE_ORDER.probe) answerProbe(node).catch(hangUp);
    else terminate();
  });
});
listener.listen({ path: INSTANCE_PATHS.listener, backlog: 4096 });
await once(orders.listen(INSTANCE_PATHS.orders), "listening");
console.log(`${LISTENING}}`);
