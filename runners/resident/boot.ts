/** Starts a sandbox for a revision and waits until it answers, or finds out why it does not. */
import { mkdir, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { INSTANCE_PATHS, type Notice, SECRET_ENV_PREFIX } from "../../model/instance-protocol.ts";
import { MIB } from "../../model/limits.ts";
import type { Revision } from "../../model/revision.ts";
import type { Exit, Sandbox } from "../../sandbox/sandbox.ts";
import type { Stacks } from "../logs/stacks.ts";
import { RunnerError } from "../runner.ts";
import type { Code, Engine, ResidentHost } from "./engine.ts";
import type { Line } from "./line.ts";
import { Output } from "./output.ts";
import { locateSpin } from "./spin.ts";

const LOOK_EVERY_MS = 50;
/** A program that has dropped its connections is given this long to exit, and so to say why. */
export const EXIT_GRACE_MS = 1000;

export interface BootSpec {
  host: ResidentHost;
  engine: Engine;
  revision: Revision;
  code: Code;
  stacks: Stacks;
  /** If the revision declares any. */
  secrets: Record<string, string> | undefined;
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
  const output = new Output(sandbox, spec.engine.forAuthor, spec.onNotice, (line) =>
    spec.host.secrets.redact(spec.revision, line),
  );
  const startedAt = performance.now();
  let passed: Passed;
  const timer = setInterval(() => {
    passed ??= limitPassed(sandbox, spec, performance.now() - startedAt);
    if (passed || spec.signal.aborted) sandbox.kill();
  }, LOOK_EVERY_MS);

  const isMended = sandbox.exited.then(() => {
    const change = spec.engine.learnFrom?.(output.complaint, spec.code);
    if (change) output.onNotice(["log", null, "warn", change]);
    return change !== undefined;
  });
  const answering = output.listening.then(async () => {
    const line = await spec.engine.lineTo(sandbox, spec.code);
    void sandbox.exited.then(() => line.close());
    await Promise.all([line.probe(), rm(configPath)]);
    return line;
  });
  // An instance whose listener fails is usually on its way out, and is left to say why.
  const failing = answering.catch(() => void setTimeout(() => sandbox.kill(), EXIT_GRACE_MS).unref());
  const line = await Promise.race([failing, sandbox.exited.then(() => undefined)]);
  clearInterval(timer);
  if (line && !passed) return { sandbox, output, line };

  const exit = await sandbox.exited;
  if ((await isMended) && !passed && !spec.signal.aborted) return boot(spec);
  if (ranOutOfMemory(exit, output)) passed = "memory";
  throw new LoadError(await explain(spec, passed, exit, output.complaint), sandbox.gauge.cpuUsec());
}

async function startSandbox(spec: BootSpec): Promise<{ sandbox: Sandbox; configPath: string }> {
  const { host, engine, revision, code } = spec;
  const { config, doorToken, ...launch } = await engine.launch(revision, code);
  let configPath = "";
  let door: Promise<() => void> | undefined;
  const closeDoor = (): void => void door?.then((close) => close()).catch(() => {});
  const prepare = async (working: string): Promise<void> => {
    const doorPath = join(working, INSTANCE_PATHS.door);
    configPath = join(working, INSTANCE_PATHS.config);
    door = mkdir(dirname(doorPath)).then(() => host.openDoor(revision, working, doorToken));
    await Promise.all([door, writeFile(configPath, config)]);
  };
  try {
    const { org, project, limits } = revision;
    const sandbox = await host.sandboxes.start({
      ...{ isolation: engine.isolation, org, env: {}, prepare },
      ...launch,
      unwrittenEnv:
        spec.secrets &&
        Object.fromEntries(
          Object.entries(spec.secrets).map(([name, value]) => [SECRET_ENV_PREFIX + name, value]),
        ),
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

function limitPassed(
  { gauge, hasMemoryLimit }: Sandbox,
  { revision, engine }: BootSpec,
  elapsedMs: number,
): Passed {
  if (gauge.cpuUsec() > engine.startLimits.cpuMs * 1000) return "cpu";
  if (!hasMemoryLimit && gauge.memoryBytes() > revision.limits.memory_mb * MIB) return "memory";
  return elapsedMs > engine.startLimits.wallMs ? "wall" : undefined;
}

async function explain(spec: BootSpec, passed: Passed, exit: Exit, complaint: string): Promise<string> {
  const { engine, code, revision } = spec;
  const { cpuMs, wallMs, goal } = engine.startLimits;
  const causes = {
    cpu: `still running after ${cpuMs} ms of CPU, the limit for ${goal}`,
    wall: `still not done after ${wallMs / 1000} s, the limit for ${goal}`,
    memory: `ran out of its ${revision.limits.memory_mb} MB of memory while loading; raise limits.memory_mb`,
    exit: `ended with ${exit.how} while loading`,
  };
  const cause = causes[passed ?? "exit"];
  if (engine.lastWords) return cause + engine.lastWords(complaint, code);

  const at = async (stack: string, what: string): Promise<string> =>
    [await spec.stacks.origin(stack), what].filter(Boolean).join(": ");
  if (passed) return passed === "cpu" ? at(await locateSpin(spec), cause) : cause;
  const thrown = /Uncaught (.*)/.exec(complaint)?.[1] ?? /^service main: (.*)/m.exec(complaint)?.[1];
  if (thrown) return at(complaint, thrown.replaceAll(code.folder, "").slice(0, 1000));
  if (!spec.signal.aborted) spec.host.logger.warn({ complaint, how: exit.how }, "An instance did not start");
  return cause;
}
