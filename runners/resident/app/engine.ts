/** Runs an `http-port` app, behind the bridge. */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { basename, dirname, join } from "node:path";
import { APP_ENV, commandOf, TREE_ROOT } from "../../../model/app.ts";
import { messageOf } from "../../../model/errors.ts";
import { BRIDGE, type BridgeConfig, INSTANCE_PATHS } from "../../../model/instance-protocol.ts";
import { LIMITS } from "../../../model/limits.ts";
import { INSIDE, PROGRAMS } from "../../../sandbox/confinement.ts";
import type { Isolation } from "../../../sandbox/sandboxes.ts";
import { obstacleTo } from "../../../sandbox/trial.ts";
import { V8S_OWN } from "../../logs/stacks.ts";
import type { Code, Engine, ResidentHost } from "../engine.ts";
import { heapFlags } from "../room.ts";
import { lineToBridge } from "./line.ts";
import { daprPortsOf, portsOf, saysPortIsTaken } from "./ports.ts";
import { unpackApp } from "./unpack.ts";

const SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"];
const LAST_LINES = 15;
/** What Node says of itself when an app fails to load. */
const NODES_OWN = /^\s*$|^\s+at (?:.* \()?node:|^Node\.js v|_app-main\.mjs/;

export function appEngine(host: ResidentHost, isolation: Isolation): Engine {
  const isConfined = isolation !== "none";
  const node = isConfined ? join(PROGRAMS, basename(process.execPath)) : process.execPath;
  const path = [
    dirname(node),
    ...host.appPaths.map((it) => join(it, "bin")),
    ...(isConfined ? SYSTEM_PATH : [process.env.PATH]),
  ].join(":");
  const withoutDapr = new WeakSet<Code>();
  let trial: Promise<string | undefined> | undefined;

  return {
    isolation,
    protocols: ["websocket", "grpc"],
    startLimits: { cpuMs: LIMITS.appStartCpuMs, wallMs: LIMITS.appStartWallMs, goal: "listening on $PORT" },
    keepsRetiredCode: false,
    async refusalOf({ app }) {
      if (!app?.start)
        return 'can\'t run an image; add an entry or a command beside it, or use runner = "knative"';
      trial ??= obstacleTo(isolation, host.sandboxes, process.execPath, "app").catch(messageOf);
      const obstacle = await trial;
      if (obstacle) trial = undefined;
      return obstacle && "can't give an app a network on this server; `loams doctor` there says why";
    },
    unpack: (revision, artifact) => unpackApp(host, revision.org, artifact),
    async launch([{ revision, code }]) {
      const { vars, limits, network } = revision;
      const { folder, index } = code;
      const { start = { cwd: "", command: [] } } = index.app ?? {};
      const { own, outbound } = portsOf(network.allow);
      const port = isConfined ? own : await freePort();
      const bootstrapFolder = isConfined ? join(INSIDE, INSTANCE_PATHS.code) : folder;
      const forDapr = {
        APP_ID: revision.function,
        APP_PORT: String(port),
        // With no sandbox, anyone on the machine can connect to the bridge's port.
        ...(!isConfined && { DAPR_API_TOKEN: randomUUID() }),
      };
      const config: BridgeConfig = {
        command: commandOf(start, { node: [node, ...heapFlags(limits.memory_mb)], bootstrapFolder, port }),
        cwd: join(isConfined ? "/" : folder, TREE_ROOT, start.cwd),
        // With no zone named, Node reads every zone's file in search of one.
        env: { PATH: path, TZ: "UTC", ...APP_ENV, ...forDapr, ...vars, PORT: String(port) },
        port,
        // gVisor lets no second process listen on a socket of the host.
        hasShortcut: "entry" in start && isolation !== "runsc",
        egress: isConfined ? { allow: network.allow, ports: outbound } : null,
        daprPorts: withoutDapr.has(code) ? {} : daprPortsOf(vars, network.allow, isConfined),
      };
      return {
        program: process.execPath,
        args: ["--max-semi-space-size=1", join(INSTANCE_PATHS.code, BRIDGE)],
        env: { PATH: SYSTEM_PATH.join(":") },
        config: JSON.stringify(config),
        doorToken: isConfined ? undefined : config.env.DAPR_API_TOKEN,
        app: { folder: join(folder, TREE_ROOT), hostPaths: host.appPaths },
      };
    },
    async lineTo(sandbox, { code }) {
      const [calls = "", orders = ""] = await sandbox.claimListeners(
        INSTANCE_PATHS.listener,
        INSTANCE_PATHS.orders,
      );
      return lineToBridge(calls, orders, code.index.app?.protocol);
    },
    // Nothing says beforehand that an app listens on one of Dapr's ports itself.
    learnFrom(complaint, code) {
      if (!isConfined || withoutDapr.has(code) || !saysPortIsTaken(complaint)) return undefined;
      withoutDapr.add(code);
      return "A port was in use, so the app now starts without the Dapr API. To have both, move that with DAPR_HTTP_PORT or DAPR_GRPC_PORT in vars";
    },
    forAuthor: (line) => (V8S_OWN.test(line) ? "" : line),
    lastWords: (complaint, { folder }) =>
      complaint
        .replaceAll(folder, "")
        .split("\n")
        .filter((line) => !NODES_OWN.test(line) && !V8S_OWN.test(line))
        .slice(-LAST_LINES)
        .map((line) => `\n    ${line.slice(0, 500)}`)
        .join(""),
  };
}

/** Without a sandbox, apps share the machine's ports. */
async function freePort(): Promise<number> {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = server.address();
  await once(server.close(), "close");
  return typeof address === "object" && address ? address.port : 0;
}
