/** The runners whose instances are processes on this machine. */
import { join, resolve } from "node:path";
import type { SandboxInForce } from "../model/api.ts";
import { FairShare } from "../model/fair-share.ts";
import { MIB } from "../model/limits.ts";
import { processRunner } from "../runners/process/process.ts";
import type { ResidentHost } from "../runners/resident/engine.ts";
import type { Runner } from "../runners/runner.ts";
import { supervisor } from "../runners/supervisor/supervisor.ts";
import { memoryLimit } from "../sandbox/machine.ts";
import type { Isolation, Sandboxes } from "../sandbox/sandboxes.ts";
import type { Config } from "./config.ts";

/** Of the machine's memory, what instances may use unless `memory_mb` says otherwise. */
const MEMORY_SHARE = 0.75;

export const CODE_FOLDER = "code";

type Lent = Pick<
  ResidentHost,
  "openDoor" | "finished" | "secrets" | "disks" | "log" | "isSuspended" | "logger"
>;

export interface Residents {
  byName: ReadonlyMap<string, Runner>;
  sandbox: SandboxInForce;
  memoryBytes: number;
  close(): Promise<void>;
}

export function startResidents(
  config: Config,
  sandboxes: Sandboxes,
  isolation: Isolation,
  lent: Lent,
): Residents {
  const memoryBytes = config.memory_mb === undefined ? memoryLimit() * MEMORY_SHARE : config.memory_mb * MIB;
  const host: ResidentHost = {
    ...lent,
    sandboxes,
    codeRoot: join(config.data, CODE_FOLDER),
    memoryBytes,
    appPaths: config.app_paths,
    appDisk: new FairShare(config.app_disk_mb * MIB),
    wasm: {
      hostPath: config.wasm_host && resolve(config.wasm_host),
      compiledRoot: join(config.data, "compiled"),
    },
    spareSandboxes: config.spare_sandboxes,
    idleMs: config.idle_seconds * 1000,
    durableIdleMs: config.durable_resident_seconds * 1000,
  };
  const byName = new Map([["supervisor", supervisor(host, isolation)]]);
  if (config.allow_unsandboxed) byName.set("process", processRunner(host));
  let closing: Promise<unknown> | undefined;
  const { countsCpu, limitsMemory } = sandboxes.cgroups;
  return {
    byName,
    memoryBytes,
    sandbox: {
      isolation,
      cpu_source: countsCpu ? "cgroup" : "proc",
      memory_limit: limitsMemory ? "cgroup" : "polled",
    },
    async close() {
      closing ??= Promise.allSettled(byName.values().map((runner) => runner.close()));
      await closing;
    },
  };
}
