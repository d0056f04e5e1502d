/** The way of every call, whatever its trigger: admit, place, answer, settle. */
import type { ErrorCode, LoamsError } from "../model/errors.ts";
import type { Org } from "../model/org.ts";
import type { SiteFunction } from "../model/site.ts";
import type { Usage } from "../model/usage.ts";
import type {
  Invocation,
  InvocationContext,
  InvocationRequest,
  ResponseSink,
  RunnerError,
} from "../runners/runner.ts";
import type { Admission } from "./admission.ts";
import { failureOf } from "./failures.ts";
import { PlacedCall, type Places } from "./placement.ts";

/** Where a trigger takes its response. */
export interface Reply extends Omit<ResponseSink, "fail"> {
  fail(error: LoamsError): void;
}

export type Cause = Omit<InvocationContext, "revisionId" | "deadline">;

/** A call that started, once it is over. Times are in milliseconds since the epoch. */
export interface Outcome {
  fn: SiteFunction;
  cause: Cause;
  request: InvocationRequest;
  /** The function's own status, if it got that far. */
  status: number | undefined;
  error: ErrorCode | undefined;
  startedAt: number;
  endedAt: number;
  usage: Usage | undefined;
}

interface PipelineParts {
  orgOf(name: string): Org;
  admission: Admission;
  places: Places;
  onOutcome(outcome: Outcome): void;
}

export class Pipeline {
  readonly #parts: PipelineParts;
  #unsettled = 0;
  #whenIdle: PromiseWithResolvers<void> | undefined;

  constructor(parts: PipelineParts) {
    this.#parts = parts;
  }

  /** Throws if the call is refused. After that, all goes to `reply`. */
  invoke(
    fn: SiteFunction,
    cause: Cause,
    request: InvocationRequest,
    reply: Reply,
  ): Pick<Invocation, "resume" | "cancel"> {
    const { orgOf, admission, places, onOutcome } = this.#parts;
    const { revision } = fn;
    const startedAt = Date.now();
    const { invocationId, trigger, caller, lineage, traceparent } = cause;
    const deadline = startedAt + revision.limits.wall_ms;
    const context = {
      invocationId,
      revisionId: revision.id,
      trigger,
      deadline,
      caller,
      lineage,
      traceparent,
    };

    admission.enter(fn, orgOf(revision.org), performance.now());
    const answer = new Answer(reply, () => admission.leave(fn));

    let call: PlacedCall;
    try {
      call = new PlacedCall(places, revision, context, request, answer);
    } catch (error) {
      answer.close();
      throw error;
    }

    this.#unsettled += 1;
    void call.settled.then(({ started, usage, endedAt = Date.now() }) => {
      answer.close();
      const { status, error } = answer;
      if (started) onOutcome({ fn, cause, request, status, error, startedAt, endedAt, usage });
      if (--this.#unsettled === 0) this.#whenIdle?.resolve();
    });
    return call;
  }

  /** Resolves when no call is left unsettled. */
  idle(): Promise<void> {
    if (this.#unsettled === 0) return Promise.resolve();
    this.#whenIdle ??= Promise.withResolvers();
    return this.#whenIdle.promise.finally(() => {
      this.#whenIdle = undefined;
    });
  }
}

/** Notes how a call was answered. Its place is given up before the caller hears the end, and so may call again. */
class Answer implements ResponseSink {
  status: number | undefined;
  error: ErrorCode | undefined;
  readonly #reply: Reply;
  #leave: (() => void) | undefined;

  constructor(reply: Reply, leave: () => void) {
    this.#reply = reply;
    this.#leave = leave;
  }

  head(status: number, statusText: string, headers: string[]): void {
    this.status = status;
    this.#reply.head(status, statusText, headers);
  }

  data(chunk: Uint8Array): boolean {
    return this.#reply.data(chunk);
  }

  end(trailers: string[]): void {
    this.close();
    this.#reply.end(trailers);
  }

  fail(error: RunnerError): void {
    const failure = failureOf(error);
    this.error = failure.code;
    this.close();
    this.#reply.fail(failure);
  }

  close(): void {
    this.#leave?.();
    this.#leave = undefined;
  }
}
