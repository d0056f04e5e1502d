/** Runs a `wasi:http` component: a process of the Wasm host for each revision, and an instance in it for each call. */
import { stat } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { COMPONENT_FILE } from "../../../model/component.ts";
import {
  INSTANCE_PATHS,
  SECRET_ENV_PREFIX,
  type WasmHostSettings,
} from "../../../model/instance-protocol.ts";
import { LIMITS, MIB } from "../../../model/limits.ts";
import { repeat } from "../../../model/repeat.ts";
import type { Revision } from "../../../model/revision.ts";
import type { Isolation } from "../../../sandbox/sandboxes.ts";
import { claimOn, codeFolder } from "../../resident/code.ts";
import type { Engine, ResidentHost } from "../../resident/engine.ts";
import { RunnerError } from "../../runner.ts";
import { CompiledCode } from "./compiled-code.ts";
import { compile, fingerprintOf } from "./compiler.ts";
import { lineToHost } from "./line.ts";
import { defaultHostPath, lackOfHost, SET_UP } from "./program.ts";

const COMPILED_FILE = "component.cwasm";
const THREADS = Math.min(availableParallelism(), 16);
/** For the host itself, and for what each thread's call can take in one turn before it is counted. */
const HOST_MEMORY_MB = 64 + 48 * THREADS;
const TRIM_EVERY_MS = 3_600_000;

export function wasmEngine(host: ResidentHost, isolation: Isolation): Engine {
  const compiled = new CompiledCode(host.wasm.compiledRoot);
  const program = (): string => host.wasm.hostPath ?? defaultHostPath();
  let fingerprint: string | undefined;
  const closing = new AbortController();
  const stopTrimming = repeat(
    TRIM_EVERY_MS,
    () => compiled.trim(),
    (err) => host.logger.warn({ err }, "Compiled components could not be removed"),
  );

  return {
    isolation,
    protocols: [],
    startLimits: { cpuMs: LIMITS.startCpuMs, wallMs: LIMITS.startWallMs, goal: "loading" },
    keepsRetiredCode: true,
    // gVisor counts a thread's time in ticks of 10 ms.
    reports: isolation === "runsc" ? "sampled" : "exact",
    ownMemoryMb: HOST_MEMORY_MB,
    // It is looked for each time, so that a running server needs no restart after the setup.
    async refusalOf() {
      const lack = await lackOfHost(program());
      return lack && `can't run a Wasm component, since this server's Wasm host ${lack}; ${SET_UP}`;
    },
    async unpack(owner, artifact) {
      const compiler = {
        host,
        isolation,
        owner,
        program: program(),
        threads: THREADS,
        signal: closing.signal,
      };
      fingerprint ??= await fingerprintOf(compiler);
      const name = `${artifact.digest}-${fingerprint}`;
      const component = artifact.files.get(COMPONENT_FILE) ?? new Uint8Array();
      const disk = claimOn(host.appDisk, owner.org);
      const kept = compiled.entry(owner.org, name);
      const fill = async (folder: string): Promise<void> => {
        const path = join(folder, COMPILED_FILE);
        await compiled.provide(kept, path, () => compile(compiler, component, path));
        disk.take((await stat(path)).size);
      };
      const code = await codeFolder(host.codeRoot, artifact, {
        bootstrap: [],
        fill,
        onRemoved: disk.release,
      });
      return { ...code, compiled: kept };
    },
    launch: ([{ revision, secrets = {} }]) => ({
      program: program(),
      args: ["serve", INSTANCE_PATHS.config],
      config: JSON.stringify(settingsOf(revision, Object.keys(secrets))),
    }),
    async lineTo(sandbox) {
      const [path = ""] = await sandbox.claimListeners(INSTANCE_PATHS.listener);
      return lineToHost(path, () => sandbox.kill());
    },
    learnFrom(complaint, code) {
      if (complaint.startsWith("its machine code was damaged")) code.compiled?.discard();
      return undefined;
    },
    lastWords: (complaint) => complaint && `: ${complaint.trim().slice(0, 1000)}`,
    forAuthor: (line) => line,
    async close() {
      closing.abort(new RunnerError("NotProvisioned", "the node is shutting down", { started: false }));
      await stopTrimming();
    },
  };
}

export function settingsOf(
  { limits, vars, version }: Pick<Revision, "limits" | "vars" | "version">,
  secretNames: readonly string[],
): WasmHostSettings {
  return {
    compiled: join(INSTANCE_PATHS.code, COMPILED_FILE),
    listener: INSTANCE_PATHS.listener,
    door: INSTANCE_PATHS.door,
    threads: THREADS,
    calls: limits.concurrency,
    fuel: limits.fuel,
    cpuMs: limits.cpu_ms,
    memoryBytes: limits.memory_mb * MIB,
    logLineLength: LIMITS.logLineLength,
    hashSeed: Number.parseInt(version.slice(0, 12), 16),
    vars,
    secrets: Object.fromEntries(secretNames.map((name) => [name, SECRET_ENV_PREFIX + name])),
  };
}
