/**
 * Replaces the process, which takes its event along. Were the event sent back instead, the next try
 * could meet any number of environments that are just as stale, and each exit would count as a crash.
 */
import type { ChildProcess } from "node:child_process";
import type { Reading } from "./cpu.ts";
import type { Delivery } from "./receive.ts";

const { readFileSync, rmSync, writeFileSync } = process.getBuiltinModule("node:fs");
const { stringify } = JSON;

const FILE_ENV = "LOAMS_HANDOVER_FILE";

export interface Handover {
  delivery: Delivery;
  reading: Reading;
}

/** Returns only by throwing. */
export type Restart = (handover: Handover) => void;

/** What the process before this one left, if there was one. */
export function takeHandover(): Handover | undefined {
  const path = process.env[FILE_ENV];
  if (path === undefined) return undefined;
  delete process.env[FILE_ENV];
  const text = readFileSync(path, "utf8");
  rmSync(path);
  return JSON.parse(text);
}

/** To be called before `vars` are set and user code loads. */
export function prepareRestart(): Restart {
  const { execPath, execArgv, argv, execve } = process;
  const args = [execPath, ...execArgv, ...argv.slice(1)];
  const path = `${process.env.TMPDIR ?? "/tmp"}/.loams-handover`;
  const env = { ...process.env, [FILE_ENV]: path };
  const children = new Set<ChildProcess>();
  process.getBuiltinModule("node:diagnostics_channel").subscribe("child_process", (message) => {
    const child: ChildProcess = Reflect.get(Object(message), "process");
    children.add(child.once("close", () => children.delete(child)));
  });

  return (handover) => {
    writeFileSync(path, stringify(handover), { mode: 0o600 });
    for (const child of children) child.kill("SIGKILL");
    execve?.(execPath, args, env);
    throw new Error("this Node has no process.execve");
  };
}
