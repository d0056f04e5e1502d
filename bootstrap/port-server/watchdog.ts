/** Holds a module to the limits on loading. It needs a thread, since a module that spins keeps the main one. */
import { Worker } from "node:worker_threads";
import { LIMITS } from "../../model/limits.ts";

const LOOK_EVERY_MS = 100;
const HOOK = "loams.loadedTooLong";

/** `onPassed` runs on the main thread, on top of whatever is running there. Returns the way to stop watching. */
export function startWatchdog(onPassed: (cause: string) => void): () => void {
  Reflect.set(globalThis, Symbol.for(HOOK), onPassed);
  const worker = new Worker(new URL(import.meta.url));
  return () => {
    Reflect.deleteProperty(globalThis, Symbol.for(HOOK));
    void worker.terminate();
  };
}

/** The thread's part. */
export function watchLoading(): void {
  let isTold = false;
  setInterval(() => {
    const cause = limitPassed();
    if (cause === undefined || isTold) return;
    isTold = true;
    const session = new (process.getBuiltinModule("node:inspector").Session)();
    session.connectToMainThread();
    const expression = `globalThis[Symbol.for("${HOOK}")]?.(${JSON.stringify(cause)})`;
    session.post("Runtime.evaluate", { expression });
  }, LOOK_EVERY_MS);
}

function limitPassed(): string | undefined {
  const { user, system } = process.cpuUsage();
  if (user + system > LIMITS.startCpuMs * 1000)
    return `still running after ${LIMITS.startCpuMs} ms of CPU, the limit for loading`;
  const isLate = process.uptime() * 1000 > LIMITS.startWallMs;
  return isLate ? `still loading after ${LIMITS.startWallMs / 1000} s` : undefined;
}
