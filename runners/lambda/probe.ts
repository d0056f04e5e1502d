import { randomUUID } from "node:crypto";
import { LIMITS } from "../../model/limits.ts";
import { patiently } from "../../model/patience.ts";
import { RunnerError } from "../runner.ts";
import { isNamed } from "./aws-errors.ts";
import { memoryMbOf } from "./desired.ts";
import { borrow, type Supplier } from "./supplies.ts";
import type { Part, Version } from "./version.ts";

/** Lambda gives loading 10 s, and then starts it again as part of the call. */
const BEYOND_LOADING_MS = 10_000 + 5000;
/** A version that has been idle for weeks is woken by a call, which fails. */
const WAKE_MS = 120_000;

/** What helps to explain a failure to load. */
interface Clues {
  originOf(stack: string): Promise<string | undefined>;
  warning: string | undefined;
}

/** Rejects, as a node would, with why the code does not load. It leaves one environment warm. */
export async function probe(
  version: Version,
  supplier: Supplier,
  { originOf, warning }: Clues,
  closing: AbortSignal,
): Promise<void> {
  const isApp = version.revision.contract === "http-port";
  const loadCpuMs = isApp ? LIMITS.appStartCpuMs : LIMITS.startCpuMs;
  const remainingMs = (isApp ? LIMITS.appStartWallMs : LIMITS.startWallMs) + BEYOND_LOADING_MS;
  let answer: Part | undefined;
  async function attempt(): ReturnType<Version["run"]> {
    const invocationId = randomUUID();
    using loan = await borrow(supplier, version.revision, invocationId, Date.now() + remainingMs);
    return await version.run(
      { invocationId, remainingMs, request: null, ...loan.supplies },
      AbortSignal.any([closing, AbortSignal.timeout(remainingMs)]),
      (part) => {
        answer ??= part;
      },
    );
  }
  const isAsleep = (error: unknown): boolean => isNamed(error, "ResourceNotReadyException");
  const { fault, tail } = await patiently(attempt, isAsleep, WAKE_MS, closing);
  const said = answer instanceof Uint8Array ? undefined : answer;
  if (said?.type === "end") return;
  if (said?.type === "unready")
    throw new RunnerError(said.isPassing ? "Provider" : "Artifact", said.reason.slice(0, 1000), {
      started: false,
    });
  if (fault === "lost" && !said) {
    throw new RunnerError("Provider", "Lambda did not answer a trial call; `loams logs` may say why", {
      started: false,
    });
  }

  const stack = said?.type === "unloadable" ? said.stack : tail;
  const causes = {
    cpu: `still running after ${loadCpuMs} ms of CPU, the limit for loading`,
    memory: `ran out of its ${memoryMbOf(version.revision)} MB of memory while loading; raise lambda.memory_mb`,
    timeout: "still loading at the end of its wall_ms",
    crash: "ended while loading on Lambda; `loams logs` may say why",
  };
  const cause =
    said?.type === "unloadable"
      ? stack.split("\n", 1).join().slice(0, 1000)
      : causes[fault === undefined || fault === "lost" ? "crash" : fault];
  const message = [await originOf(stack), cause].filter(Boolean).join(": ");
  throw new RunnerError("Artifact", warning ? `${message}\n${warning}` : message, { started: false });
}
