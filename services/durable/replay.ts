/** One call of a function, in which it takes a task as far as it can go. */
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { readWhole } from "../../model/body.ts";
import type { Clock } from "../../model/clock.ts";
import { kindOf, nameOf } from "../../model/durable.ts";
import { LoamsError } from "../../model/errors.ts";
import type { Gateway, InternalResponse } from "../../model/internal-call.ts";
import { KIB, LIMITS } from "../../model/limits.ts";
import { fromJson } from "../../model/problems.ts";
import {
  DURABLE_TRIGGER,
  type Replay as ReplayBody,
  type ReplayResult,
} from "../../model/replay-protocol.ts";
import { type Answer, type DataOf, type PromiseRecord, TAGS } from "../../model/resonate.ts";
import type { SiteFunction } from "../../model/site.ts";
import type { ReplayCost } from "../../store/durable/runs.ts";
import { CpuSplit } from "./cpu-split.ts";
import { type Failure, failureOf } from "./setback.ts";

const RESULT_BYTES = 64 * KIB;
/** A function with no room is asked again after each of these, and a random part of as much again. */
const WAITS_FOR_ROOM_MS = [10, 25, 50, 100, 250, 500, ...Array<number>(20).fill(1000)];

const Result: z.ZodType<ReplayResult> = z.object({
  failure: z.object({ message: z.string(), final: z.boolean() }).optional(),
});

export type Work = Pick<ReplayBody, "task" | "promise" | "preload">;

export class Replay {
  /** Whether it has recorded a step's result. */
  hasProgressed = false;
  invocationId: string | undefined;
  /** Resolves once the call has been metered, which is a little after its answer; with nothing if it never started. */
  metered: Promise<Omit<ReplayCost, "failure"> | undefined> = Promise.resolve(undefined);
  readonly #split: CpuSplit;
  #readCpuUsec: () => number | undefined = () => undefined;

  constructor(task: string) {
    this.#split = new CpuSplit(task);
  }

  async run(
    { gateway, clock }: { gateway: Gateway; clock: Clock },
    fn: SiteFunction,
    work: Work,
    signal: AbortSignal,
  ): Promise<Failure | undefined> {
    const target = `/durable/${encodeURIComponent(nameOf(work.promise)?.toWellFormed() ?? "")}`;
    const fields = { ...work, preload: trimmed(work.preload), group: fn.revision.function };
    for (const waits = WAITS_FOR_ROOM_MS.values(); ; ) {
      try {
        const body: ReplayBody = { ...fields, now: clock.now() };
        return await resultOf(
          await this.#call(gateway, fn, target, Buffer.from(JSON.stringify(body)), signal),
        );
      } catch (error) {
        if (!(error instanceof LoamsError)) throw error;
        const waitMs = error.code === "RATE_LIMITED" && !error.started && waits.next().value;
        if (!waitMs || signal.aborted) return failureOf(error);
        await sleep(waitMs * (1 + Math.random()), undefined, { signal }).catch(() => {});
      }
    }
  }

  /** Passes on a request by which the replay begins or ends a step. `toldUsec` is its own word on its CPU so far. */
  async watch(
    { action }: DataOf<"task.fence">,
    toldUsec: number | undefined,
    send: () => Promise<Answer>,
  ): Promise<Answer> {
    const isEnd = action.kind === "promise.settle";
    // A step that was pending in the preload runs again with no request at its start.
    if (isEnd) this.#split.open(action.data.id);
    this.#split.read(this.#readCpuUsec() ?? toldUsec ?? 0);
    if (isEnd) this.#split.close(action.data.id);
    const answer = await send();
    const promise = answer.action?.promise;
    if (promise && isEnd) this.hasProgressed = true;
    else if (promise?.state === "pending" && kindOf(promise) === "step")
      this.#split.open(promise.id, promise.tags[TAGS.parent]);
    return answer;
  }

  #call(
    gateway: Gateway,
    fn: SiteFunction,
    target: string,
    body: Buffer,
    signal: AbortSignal,
  ): Promise<InternalResponse> {
    const headers = ["content-type", "application/json", "content-length", String(body.length)];
    return gateway.call(
      fn,
      {
        trigger: DURABLE_TRIGGER,
        subject: null,
        parent: undefined,
        signal,
        onAdmitted: ({ invocationId, cpuUsec, settled }) => {
          this.invocationId = invocationId;
          this.#readCpuUsec = cpuUsec;
          this.metered = settled.then((end) => {
            const usec = end?.usage?.cpuUsec ?? 0;
            return end && { cpuUsec: usec, stepCpu: this.#split.finish(usec) };
          });
        },
      },
      { method: "POST", target, headers, body: Readable.from([body], { objectMode: false }) },
    );
  }
}

/** What is left out is asked for when the replay comes to it. */
function trimmed(preload: PromiseRecord[]): PromiseRecord[] {
  let room = 1.5 * LIMITS.preloadBytes;
  return preload.filter((promise) => {
    room -= JSON.stringify(promise).length;
    return room >= 0;
  });
}

async function resultOf({ body, status }: InternalResponse): Promise<Failure | undefined> {
  const text = await readWhole(body, RESULT_BYTES, () => true).finally(() => body.destroy());
  const result = fromJson(Result, text.toString());
  if (!result) return { message: `The function answered ${status}, and not as a replay does`, kind: "code" };
  const { failure } = result;
  return failure && { message: failure.message, kind: failure.final ? "final" : "passing" };
}
