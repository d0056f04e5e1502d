/** Stops code that spins, while it loads and after. It needs a thread, since such code keeps the main one. */
import { Worker, workerData } from "node:worker_threads";
import { LIMITS } from "../../model/limits.ts";

const LOOK_EVERY_MS = 200;
/** The process's other threads use CPU between two beats too. */
const LEAST_STUCK_MS = 1000;
const HOOK = "loams.ranTooLong";

interface Shared {
  /** Counts the times that the main thread has been seen free. It is 0 while the module loads. */
  beats: Int32Array;
  cpuMs: number;
}

export interface Watchdog {
  loaded(): void;
  /** Says that the main thread is free. A timer does too, but a long queue of calls can hold that up. */
  beat(): void;
}

/** `onPassed` runs on the main thread, on top of whatever is running there. `cpuMs` is the most that one call may use. */
export function startWatchdog(cpuMs: number, onPassed: (cause: string) => void): Watchdog {
  const shared: Shared = { beats: new Int32Array(new SharedArrayBuffer(4)), cpuMs };
  Reflect.set(globalThis, Symbol.for(HOOK), onPassed);
  new Worker(new URL(import.meta.url), { workerData: shared });
  const beat = (): void => void Atomics.add(shared.beats, 0, 1);
  return {
    beat,
    loaded() {
      beat();
      setInterval(beat, LOOK_EVERY_MS);
    },
  };
}

/** The thread's part. */
export function watchMainThread(): void {
  const { beats, cpuMs }: Shared = workerData;
  let last = { beats: 0, usedMs: 0 };
  let isTold = false;
  setInterval(() => {
    const { user, system } = process.cpuUsage();
    const now = { beats: Atomics.load(beats, 0), usedMs: (user + system) / 1000 };
    if (now.beats !== last.beats) last = now;
    const cause = now.beats === 0 ? loadingPassed(now.usedMs) : callPassed(now.usedMs - last.usedMs, cpuMs);
    if (cause === undefined || isTold) return;
    isTold = true;
    const session = new (process.getBuiltinModule("node:inspector").Session)();
    session.connectToMainThread();
    const expression = `globalThis[Symbol.for("${HOOK}")]?.(${JSON.stringify(cause)})`;
    session.post("Runtime.evaluate", { expression });
  }, LOOK_EVERY_MS);
}

function callPassed(stuckMs: number, cpuMs: number): string | undefined {
  const isStuck = stuckMs > Math.max(cpuMs, LEAST_STUCK_MS);
  return isStuck ? `still running after ${cpuMs} ms of CPU, the limit for a call` : undefined;
}

function loadingPassed(usedMs: number): string | undefined {
  if (usedMs > LIMITS.startCpuMs)
    return `still running after ${LIMITS.startCpuMs} ms of CPU, the limit for loading`;
  const isLate = process.uptime() * 1000 > LIMITS.startWallMs;
  return isLate ? `still loading after ${LIMITS.startWallMs / 1000} s` : undefined;
}
