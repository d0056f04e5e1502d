import { LIMITS } from "../model/limits.ts";
import type { LogLevel } from "../model/log.ts";
import { currentCall, notify } from "./progress.ts";

const LEVELS = {
  debug: "debug",
  log: "info",
  info: "info",
  warn: "warn",
  error: "error",
  dir: "info",
  table: "info",
  group: "info",
} as const;

export function log(level: LogLevel, ...args: unknown[]): void {
  const [first] = args;
  // Loading node:util would add a tenth to every cold start, so it waits until something needs it.
  const message =
    args.length === 1 && typeof first === "string"
      ? first
      : process.getBuiltinModule("node:util").format(...args);
  // One character more than is kept, so that the node sees that the line was cut.
  notify(["log", currentCall.getStore()?.id ?? null, level, message.slice(0, LIMITS.logLineLength + 1)]);
}

/** Gives each console line its level and its call, and keeps a message of several lines whole. */
export function captureConsole(): void {
  for (const [method, level] of Object.entries(LEVELS)) {
    Reflect.set(console, method, (...args: unknown[]) => log(level, ...args));
  }
  console.trace = (...args) => log("debug", "Trace:", ...args, new Error().stack?.replace(/^.*/, ""));
  console.assert = (holds, ...args) => void (holds || log("error", "Assertion failed", ...args));
}
