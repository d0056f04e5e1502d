import { readFileSync } from "node:fs";
import { totalmem } from "node:os";

/** How many descriptors this process, and so each of its children, may have open. */
export function descriptorLimit(): number {
  return Number(/^Max open files\s+(\d+)/m.exec(readFileSync("/proc/self/limits", "utf8"))?.[1] ?? 1024);
}

/** The machine's memory, or the limit of the server's own cgroup if that is lower. */
export function memoryLimit(): number {
  return Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
}
