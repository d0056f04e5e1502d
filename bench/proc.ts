/** What the kernel says of a process. */
import { readdirSync, readFileSync } from "node:fs";
import { familyOf, read, threadsOf } from "../sandbox/proc.ts";

export function descendantsOf(pid: number): number[] {
  return familyOf(pid).slice(1);
}

function pssBytes(pid: number): number {
  return 1024 * Number(/^Pss:\s+(\d+)/m.exec(read(`/proc/${pid}/smaps_rollup`))?.[1] ?? 0);
}

/** Of a process's descendants, and not of itself. */
export function pssBelow(pid: number): number {
  return sum(descendantsOf(pid).map(pssBytes));
}

export function residentMegabytes(pid: number): number {
  return (1024 * Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1])) / 1e6;
}

export function descriptorsOf(pid: number): number {
  return readdirSync(`/proc/${pid}/fd`).length;
}

/** Of the threads that it has now. */
export function cpuMs(pid: number): number {
  return sum(threadsOf(pid).map((thread) => (Number.parseInt(read(`${thread}/schedstat`), 10) || 0) / 1e6));
}

/** Starts a watch on the processes, and returns the way to read what they have used since, in percent of one core. */
export function watchCpu(pids: number[]): () => number {
  const [from, before] = [performance.now(), sum(pids.map(cpuMs))];
  return () => (100 * (sum(pids.map(cpuMs)) - before)) / (performance.now() - from);
}

function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
