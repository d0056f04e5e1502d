import { closeSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import { KIB } from "../model/limits.ts";
import type { Scope } from "./cgroups.ts";
import { familyOf, read, threadsOf } from "./proc.ts";

/** How long the list of a sandbox's threads is trusted, where there is no cgroup to ask. */
const RESCAN_MS = 100;

/** Reads from outside what a sandbox uses. These files are the kernel's memory, so reading them blocks nothing. */
export interface Gauge {
  /** Since the start. It never falls, and still answers after the sandbox has exited. */
  cpuUsec(): number;
  /** Memory that can't be reclaimed: the program's own, without the file cache. */
  memoryBytes(): number;
  /** Whether the kernel killed something for passing the memory limit. */
  ranOutOfMemory(): boolean;
  close(): void;
}

interface CpuCounter {
  read(): number;
  close(): void;
}

export function gaugeOf(pid: number, { cpu, memory }: Pick<Scope, "cpu" | "memory">): Gauge {
  const counter = cpu ? cgroupCounter(cpu) : procCounter(pid);
  let usec = 0;
  let isOpen = true;
  const cpuUsec = (): number => {
    if (isOpen) usec = Math.max(usec, counter.read());
    return usec;
  };
  let weighed = { atUsec: -1, bytes: 0 };
  return {
    cpuUsec,
    // What has not run has not grown, and the counter costs far less to read.
    memoryBytes() {
      if (cpuUsec() !== weighed.atUsec)
        weighed = { atUsec: usec, bytes: memory ? memoryOfCgroup(memory.path) : memoryOfFamily(pid) };
      return weighed.bytes;
    },
    ranOutOfMemory() {
      const events =
        memory && read(join(memory.path, memory.version === 2 ? "memory.events" : "memory.oom_control"));
      return sum(events ?? "", /^oom_kill (\d+)/gm) > 0;
    },
    close() {
      cpuUsec();
      if (isOpen) counter.close();
      isOpen = false;
    },
  };
}

function memoryOfCgroup(cgroup: string): number {
  return sum(read(join(cgroup, "memory.stat")), /^(?:anon|rss|shmem) (\d+)/gm);
}

function memoryOfFamily(pid: number): number {
  const statuses = familyOf(pid).map((it) => read(`/proc/${it}/status`));
  return KIB * sum(statuses.join(""), /^Rss(?:Anon|Shmem):\s*(\d+)/gm);
}

/** Read at both ends of every call, so the descriptor stays open. */
function cgroupCounter(cgroup: string): CpuCounter {
  const file = openSync(join(cgroup, "cpu.stat"), "r");
  const head = Buffer.alloc(32);
  return {
    read() {
      const length = readSync(file, head, 0, head.length, 0);
      return Number.parseInt(head.toString("latin1", "usage_usec ".length, length), 10);
    },
    close: () => closeSync(file),
  };
}

/** A thread takes its figure with it when it exits, so the last one read is kept. */
function procCounter(pid: number): CpuCounter {
  const nanoseconds = new Map<string, number>();
  let threads: string[] = [];
  let scannedAt = Number.NEGATIVE_INFINITY;
  let total = 0;
  return {
    read() {
      if (performance.now() - scannedAt > RESCAN_MS) {
        threads = familyOf(pid).flatMap(threadsOf);
        scannedAt = performance.now();
        for (const thread of nanoseconds.keys()) if (!threads.includes(thread)) nanoseconds.delete(thread);
      }
      for (const thread of threads) {
        const now = Number.parseInt(read(`${thread}/schedstat`), 10);
        if (Number.isNaN(now)) continue;
        total += now - (nanoseconds.get(thread) ?? 0);
        nanoseconds.set(thread, now);
      }
      return Math.round(total / 1000);
    },
    close() {},
  };
}

function sum(text: string, figures: RegExp): number {
  return [...text.matchAll(figures)].reduce((total, [, figure]) => total + Number(figure), 0);
}
