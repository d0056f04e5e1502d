/** Runs the CLI on Node 24. This file and what it imports statically must run on Node 20. */
import { spawn } from "node:child_process";
import { Socket } from "node:net";
import { join } from "node:path";
import { cacheFolder } from "../model/cache-folder.ts";
import { pinnedNode } from "./pinned-node.ts";

/** The gateway needs options of `node:http` and `node:http2` that came in the course of Node 24. */
const NEEDED = "24.15";
const LIFELINE_FD = 3;
/**
 * V8 takes these only as it starts. Left alone, a burst of calls grows its young generation to 128 MB for no gain in
 * speed, and its old one swings up to four times what is alive. `server/heap.ts` stands in for its reducer.
 */
const FLAGS =
  process.argv[2] === "serve"
    ? ["--max-semi-space-size=16", "--heap-growing-percent=100", "--no-memory-reducer"]
    : [];

try {
  if (process.platform !== "linux")
    throw new Error("Loams runs on Linux; elsewhere use a container or WSL 2");
  const wasRelaunched = process.env.LOAMS_LAUNCHER_PID === String(process.ppid);
  if (rankOf(process.versions.node) >= rankOf(NEEDED)) {
    if (!FLAGS.every((flag) => process.execArgv.includes(flag))) restartWithFlags();
    if (wasRelaunched) dieWithLauncher();
    else delete process.env.LOAMS_LAUNCHER_PID;
    await runHere();
  } else if (wasRelaunched) {
    throw new Error(`LOAMS_NODE is Node ${process.versions.node}, and Loams needs ${NEEDED} or later`);
  } else {
    relaunch(process.env.LOAMS_NODE || pinnedNode());
  }
} catch (error) {
  fail(error);
}

/** `localeCompare` could tell, but would load ICU's tables for it. */
function rankOf(version: string): number {
  const [major = 0, minor = 0] = version.split(".").map(Number);
  return major * 1000 + minor;
}

async function runHere(): Promise<void> {
  try {
    // Node's own choice is a folder in /tmp, which another user could have made. NODE_COMPILE_CACHE comes first.
    process.getBuiltinModule("node:module").enableCompileCache(join(cacheFolder(), "compiled"));
  } catch {
    // A user with no home, as in some containers, does without.
  }
  await import(import.meta.resolve("#package/dist/cli/bundle/main.js"));
}

/** In this process's place, so its id and its streams stay. */
function restartWithFlags(): void {
  const { execPath, execArgv, argv } = process;
  process.execve?.(execPath, [execPath, ...FLAGS, ...execArgv, ...argv.slice(1)]);
}

function relaunch(node: string): void {
  const child = spawn(node, [...FLAGS, ...process.argv.slice(1)], {
    stdio: ["inherit", "inherit", "inherit", "pipe"],
    env: { ...process.env, LOAMS_LAUNCHER_PID: String(process.pid) },
  });
  const signals = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
  for (const signal of signals) process.on(signal, () => child.kill(signal));
  child.on("error", fail).on("exit", (status, signal) => {
    if (!signal) process.exit(status);
    process.removeAllListeners(signal).kill(process.pid, signal);
  });
}

/** No handler sees `kill -9` of the launcher, but its end of this pipe closes. */
function dieWithLauncher(): void {
  new Socket({ fd: LIFELINE_FD })
    .on("error", () => {})
    .on("close", () => process.kill(process.pid, "SIGKILL"))
    .resume()
    .unref();
}

function fail(error: unknown): never {
  console.error(`loams: ${error instanceof Error ? error.message : error}`);
  process.exit(1);
}
