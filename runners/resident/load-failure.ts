/** Why code did not load, in words for its author. */
import type { Exit } from "../../sandbox/sandbox.ts";
import { RunnerError } from "../runner.ts";
import type { Engine, ResidentHost, Several } from "./engine.ts";
import type { Member } from "./member.ts";
import { locateSpin } from "./spin.ts";

/** workerd also prints a warning in this form, about a flag that it no longer needs. */
const CONFIG_ERROR = /^service main: (?!The compatibility flag \S+ became the default)(.*)/m;

/** The limit for loading that an instance has passed, if any. */
export type Passed = "cpu" | "wall" | "memory" | undefined;

export interface Attempt {
  host: ResidentHost;
  engine: Engine;
  members: Several<Member>;
  /** Kills the sandbox while it starts. */
  signal: AbortSignal;
}

/** The code did not load. `cpuUsec` is what the attempt used, and `revisionId` is whose code, if that is known. */
export class LoadError extends RunnerError {
  readonly cpuUsec: number;
  readonly revisionId: string | undefined;

  constructor(message: string, cpuUsec: number, revisionId: string | undefined) {
    super("Artifact", message, { started: false });
    this.cpuUsec = cpuUsec;
    this.revisionId = revisionId;
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof RunnerError && "cpuUsec" in value;
  }
}

export async function explain(
  attempt: Attempt,
  passed: Passed,
  exit: Exit,
  complaint: string,
): Promise<string> {
  const { host, engine, members, signal } = attempt;
  const [{ code, revision, stacks }] = members;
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
    [await stacks.origin(stack), what].filter(Boolean).join(": ");
  if (passed) return passed === "cpu" ? at(await locateSpin({ host, engine, revision, code }), cause) : cause;
  const thrown = /Uncaught (.*)/.exec(complaint)?.[1] ?? CONFIG_ERROR.exec(complaint)?.[1];
  if (thrown) return at(complaint, thrown.replaceAll(code.folder, "").slice(0, 1000));
  if (!signal.aborted) host.logger.warn({ complaint, how: exit.how }, "An instance did not start");
  return cause;
}
