import { closeSync, writeSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { LIMITS } from "../../model/limits.ts";
import { CUT_MARK } from "../../model/redactor.ts";
import { type Handler, handlerOf } from "../invoke.ts";
import type { Stacks } from "./stacks.ts";
import { startWatchdog } from "./watchdog.ts";

/** Kubernetes keeps the last 2,048 bytes of a failed container's output as its reason. */
const MOST_CAUSE_LENGTH = 1000;

/** Returns the function's handler, or ends the process, as it also does if a call spins. Stderr's last line says why. */
export async function load(
  bundlePath: string,
  stacks: Stacks,
  cpuMs: number,
): Promise<{ handler: Handler; beat(): void }> {
  function fail(stack: string, cause: string): never {
    const last = [stacks.origin(stack), cut(cause, MOST_CAUSE_LENGTH)].filter(Boolean).join(": ");
    writeSync(2, `${cut(stacks.rewrite(stack), LIMITS.logLineLength)}\n${last}\n`);
    // Node would add a line about the watchdog's inspector session.
    closeSync(2);
    process.exit(1);
  }
  function threw(error: unknown): never {
    const [cause = ""] = String(error).split("\n");
    return fail(error instanceof Error ? String(error.stack) : "", cause);
  }

  const { loaded, beat } = startWatchdog(cpuMs, (cause) => fail(String(new Error(cause).stack), cause));
  process.on("uncaughtException", threw);
  const handler = await import(pathToFileURL(bundlePath).href).then(handlerOf).catch(threw);
  process.off("uncaughtException", threw);
  loaded();
  return { handler, beat };
}

/** The mark tells the server that the text may end in the start of a secret. */
function cut(text: string, length: number): string {
  return text.length > length ? text.slice(0, length) + CUT_MARK : text;
}
