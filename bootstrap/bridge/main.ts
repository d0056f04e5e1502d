/**
 * The first program in an app's sandbox. It starts the app, and joins the sandbox's own network to the node's two
 * unix sockets. The app could do all of this itself, so the node trusts none of it.
 */
import { type ChildProcess, spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { constants } from "node:os";
import { systemCodeOf } from "../../model/errors.ts";
import { BRIDGE_ORDER, type BridgeConfig, INSTANCE_PATHS, LISTENING } from "../../model/instance-protocol.ts";
import { AppPort } from "./app-port.ts";
import { openWayOut } from "./way-out.ts";

const { command, cwd, env, port, egress }: BridgeConfig = JSON.parse(
  readFileSync(INSTANCE_PATHS.config, "utf8"),
);
const appPort = new AppPort(port);
let app: ChildProcess | undefined;
let ready: Promise<void> | undefined;

/** Not before the first probe, by when the node has taken away the one folder that leads to its disk. */
function start(): Promise<void> {
  const [program = "", ...args] = command;
  app = spawn(program, args, { cwd, env, stdio: ["ignore", "inherit", "inherit"] })
    .on("exit", (status, signal) => {
      if (status === 0 && !appPort.isKnown)
        console.error("It never listened on $PORT, nor exported an app that can");
      process.exit(signal ? 128 + constants.signals[signal] : status);
    })
    .on("error", (error) => {
      const advice = "an app sees its own files, the system's programs and the server's app_paths";
      console.error(`${JSON.stringify(program)} can't be run (${systemCodeOf(error)}): ${advice}`);
      process.exit(127);
    });
  return appPort.opened(egress?.ports);
}

async function answerProbe(node: Socket): Promise<void> {
  ready ??= start();
  await ready;
  await appPort.knock();
  node.end(".");
}

if (egress) await openWayOut(egress);

createServer({ allowHalfOpen: true }, (node) => {
  const hangUp = (): void => void node.destroy();
  node.on("error", hangUp).once("end", hangUp);
  node.once("data", (first: Buffer) => {
    if (first[0] === BRIDGE_ORDER.probe) answerProbe(node).catch(hangUp);
    else if (first[0] === BRIDGE_ORDER.terminate) app?.kill();
    else appPort.join(node.off("end", hangUp), first);
  });
}).listen({ path: INSTANCE_PATHS.listener, backlog: 4096 }, () => console.log(`${LISTENING}}`));
