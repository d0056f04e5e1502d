/** Starts a sandbox for a revision and waits until it answers, or finds out why it does not. */
import { mkdir, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { INSTANCE_PATHS, type Notice } from "../../model/instance-protocol.ts";
import { LIMITS, MIB } from "../../model/limits.ts";
import type { Revision } from "../../model/revision.ts";
import type { Exit, Sandbox } from "../../sandbox/sandbox.ts";
import type { Stacks } from "../logs/stacks.ts";
import { RunnerError } from "../runner.ts";
import type { Code, Engine, ResidentHost } from "./engine.ts";
import { type Line, lineToBootstrap } from "./line.ts";
import { Output } from "./output.ts";
import { locateSpin } from "./spin.ts";

const LOOK_EVERY_MS = 50;

export interface BootSpec {
  host: ResidentHost;
  engine: Engine;
  revision: Revision;
  code: Code;
  stacks: Stacks;
  onNotice(notice: Notice): void;
  /** Kills the sandbox while it starts. */
  signal: AbortSignal;
}

export interface Booted {
  sandbox: Sandbox;
  output: Output;
  line: Line;
}

/** The code did not load. `cpuUsec` is what the attempt used. */
export class LoadError extends RunnerError {
  readonly cpuUsec: number;

  constructor(message: string, cpuUsec: number) {
    super("Artifact", message, { started: false });
    this.cpuUsec = cpuUsec;
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof RunnerError && "cpuUsec" in value;
  }
}

export function ranOutOfMemory(exit: Exit, output: Output): boolean {
  return (
    exit.outOfMemory || /JavaScript heap out of memory|Fatal JavaScript out of memory/.test(output.complaint)
  );
}

export async function boot(spec: BootSpec): Promise<Booted> {
  const { sandbox, configPath } = await startSandbox(spec);
  const output = new Output(sandbox, spec.engine.forAuthor, spec.onNotice);
  const startedAt = performance.now();
  let passed: Passed;
  const timer = setInterval(() => {
    passed ??= limitPassed(sandbox, spec.revision, performance.now() - startedAt);
    if (passed || spec.signal.aborted) sandbox.kill();
  }, LOOK_EVERY_MS);

  const answering = output.listening.then(async () => {
    const line = lineToBootstrap(await sandbox.claimListener());
    void sandbox.exited.then(() => line.close());
    await Promise.all([line.probe(), rm(configPath)]);
    return line;
  });
  // An instance whose listener fails is usually on its way out, and is left to say why.
  const failing = answering.catch(() => void setTimeout(() => sandbox.kill(), LOOK_EVERY_MS));
  const line = await Promise.race([failing, sandbox.exited.then(() => undefined)]);
  clearInterval(timer);
  if (line && !passed) return { sandbox, output, line };

  const exit = await sandbox.exited;
  if (ranOutOfMemory(exit, output)) passed = "memory";
  throw new LoadError(await explain(spec, passed, exit, output.complaint), sandbox.gauge.cpuUsec());
}

async function startSandbox(spec: BootSpec): Promise<{ sandbox: Sandbox; configPath: string }> {
  const { host, engine, revision, code } = spec;
  const { program, args, config } = engine.launch(revision, code);
  let configPath = "";
  let door: Promise<() => void> | undefined;
  const closeDoor = (): void => void door?.then((close) => close()).catch(() => {});
  const prepare = async (working: string): Promise<void> => {
    const doorPath = join(working, INSTANCE_PATHS.door);
    configPath = join(working, INSTANCE_PATHS.config);
    door = mkdir(dirname(doorPath)).then(() => host.openDoor(revision, doorPath));
    await Promise.all([door, writeFile(configPath, config)]);
  };
  try {
    const { org, project, limits } = revision;
    const sandbox = await host.sandboxes.start({
      ...{ isolation: engine.isolation, org, program, args, env: {}, prepare },
      codeFolder: code.folder,
      memoryBytes: limits.memory_mb * MIB,
    });
    void sandbox.exited.then(() => {
      closeDoor();
      const { cgroupPath } = sandbox;
      const release = (): void => void sandbox.release();
      if (cgroupPath) host.finished({ cgroupPath, org, project, finishedAt: Date.now(), release });
      else release();
    });
    return { sandbox, configPath };
  } catch (error) {
    closeDoor();
    host.logger.error({ err: error, revision: revision.id }, "A sandbox could not be started");
    throw new RunnerError("NotProvisioned", "The node could not start a sandbox", { started: false });
  }
}

type Passed = "cpu" | "wall" | "memory" | undefined;

function limitPassed({ gauge, hasMemoryLimit }: Sandbox, revision: Revision, elapsedMs: number): Passed {
  if (gauge.cpuUsec() > LIMITS.startCpuMs * 1000) return "cpu";
  if (!hasMemoryLimit && gauge.memoryBytes() > revision.limits.memory_mb * MIB) return "memory";
  return elapsedMs > LIMITS.startWallMs ? "wall" : undefined;
}

async function explain(spec: BootSpec, passed: Passed, exit: Exit, complaint: string): Promise<string> {
  const at = async (stack: string, cause: string): Promise<string> =>
    [await spec.stacks.origin(stack), cause].filter(Boolean).join(": ");
  switch (passed) {
    case "cpu":
      return at(
        await locateSpin(spec),
        `still running after ${LIMITS.startCpuMs} ms of CPU, the limit for loading`,
      );
    case "wall":
      return `still loading after ${LIMITS.startWallMs / 1000} s`;
    case "memory":
      return `ran out of its ${spec.revision.limits.memory_mb} MB of memory while loading; raise limits.memory_mb`;
    default: {
      const cause = /Uncaught (.*)/.exec(complaint)?.[1] ?? /^service main: (.*)/m.exec(complaint)?.[1];
      if (cause) return at(complaint, cause.replaceAll(spec.code.folder, "").slice(0, 1000));
      if (!spec.signal.aborted)
        spec.host.logger.warn({ complaint, how: exit.how }, "An instance did not start");
      return `ended with ${exit.how} while loading`;
    }
  }
}
