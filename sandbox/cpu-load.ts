import { availableParallelism, cpus } from "node:os";
import { read } from "./proc.ts";

/** A container sees its own cgroup here, and all the machine's processors everywhere else. */
const CONTAINER_CGROUP = "/sys/fs/cgroup";

export interface CpuLoad {
  /** From 0 to 1. */
  busy: number;
  processors: number;
}

/** Returns a reader of the load since its last reading: the machine's, or a container's of its quota if that is higher. */
export function cpuLoadReader(): () => CpuLoad {
  let before = counters();
  return () => {
    const now = counters();
    const spent = (key: keyof typeof now): number => now[key] - before[key];
    const machine = { busy: 1 - spent("idleMs") / spent("allMs") || 0, processors: availableParallelism() };
    const quota = { busy: spent("quotaUsedMs") / spent("at") / now.quota, processors: now.quota };
    before = now;
    return quota.busy > machine.busy ? { ...quota, busy: Math.min(1, quota.busy) } : machine;
  };
}

/** The quota's figures are NaN where there is none. */
function counters(): Record<"at" | "idleMs" | "allMs" | "quota" | "quotaUsedMs", number> {
  const times = cpus().map((cpu) => cpu.times);
  const [quotaUsec, periodUsec] = read(`${CONTAINER_CGROUP}/cpu.max`).split(" ");
  return {
    at: performance.now(),
    idleMs: times.reduce((sum, { idle }) => sum + idle, 0),
    allMs: times.flatMap((it) => Object.values(it)).reduce((sum, ms) => sum + ms, 0),
    quota: Number(quotaUsec) / Number(periodUsec),
    quotaUsedMs: Number(/^usage_usec (\d+)/.exec(read(`${CONTAINER_CGROUP}/cpu.stat`))?.[1]) / 1000,
  };
}
