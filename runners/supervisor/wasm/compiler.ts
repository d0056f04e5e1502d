/** Compiles components in a sandbox of their org, since a compiler takes a stranger's bytes too. */
import { createWriteStream } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { COMPONENT_FILE } from "../../../model/component.ts";
import { LIMITS } from "../../../model/limits.ts";
import type { Placement } from "../../../model/revision.ts";
import { type Bounds, runBounded } from "../../../sandbox/bounded.ts";
import type { Isolation } from "../../../sandbox/sandboxes.ts";
import type { ResidentHost } from "../../resident/engine.ts";
import { handOver } from "../../resident/launch.ts";
import { RunnerError } from "../../runner.ts";

const BOUNDS: Bounds = {
  cpuMs: LIMITS.compileCpuMs,
  wallMs: LIMITS.compileWallMs,
  memoryBytes: LIMITS.compileMemoryBytes,
  outputBytes: LIMITS.compiledBytes,
};

export interface Compiler {
  host: Pick<ResidentHost, "sandboxes" | "finished">;
  isolation: Isolation;
  program: string;
  threads: number;
  owner: Placement;
  signal: AbortSignal;
  bounds?: Bounds;
}

/** It is the same wherever the compiler's code can run. gVisor hides some of what a processor can do. */
export async function fingerprintOf(compiler: Compiler): Promise<string> {
  return (await run(compiler, ["fingerprint"], async () => {}, text)).output.trim();
}

/** Writes the machine code to `path`. Resolves with the CPU time that it took. */
export async function compile(compiler: Compiler, component: Uint8Array, path: string): Promise<number> {
  const { cpuUsec } = await run(
    compiler,
    ["compile", COMPONENT_FILE],
    (working) => writeFile(join(working, COMPONENT_FILE), component),
    (stdout) => pipeline(stdout, createWriteStream(path, { flush: true })),
  );
  return cpuUsec;
}

async function run<T>(
  { host, isolation, program, threads, owner, signal, bounds = BOUNDS }: Compiler,
  args: string[],
  prepare: (working: string) => Promise<void>,
  read: (stdout: Readable) => Promise<T>,
): Promise<{ output: T; cpuUsec: number }> {
  signal.throwIfAborted();
  const sandbox = await host.sandboxes.start({
    isolation,
    program,
    args,
    prepare,
    org: owner.org,
    memoryBytes: bounds.memoryBytes,
    env: { RAYON_NUM_THREADS: String(threads) },
  });
  void sandbox.exited.then(() => handOver(host, sandbox, owner));
  const [output, exit] = await Promise.allSettled([
    read(sandbox.stdout),
    runBounded(sandbox, bounds, "machine code", signal),
  ]);
  if (exit.status === "rejected") throw exit.reason;
  if (output.status === "rejected") throw output.reason;

  const { how, complaint, passed } = exit.value;
  if (how === "status 0" && !passed) return { output: output.value, cpuUsec: sandbox.gauge.cpuUsec() };
  const cause = passed ? `compiling it passed the limit of ${passed}` : complaint;
  throw new RunnerError("Artifact", cause || `its compiler ended with ${how}`, { started: false });
}
