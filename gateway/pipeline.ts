/** The way of every call, whatever its trigger: admit, place, answer, settle. */
import type { FairShare } from "../model/fair-share.ts";
import type { Logger } from "../model/log.ts";
import type { Org } from "../model/org.ts";
import type { SiteFunction } from "../model/site.ts";
import { TransientMap } from "../model/transients.ts";
import type { Invocation, InvocationRequest } from "../runners/runner.ts";
import type { Admission } from "./admission.ts";
import { Answer } from "./answer.ts";
import { Attempts, type Places, type Reply } from "./attempts.ts";
import { forCaller } from "./failures.ts";
import { HeldBody } from "./held-body.ts";
import { type Arrival, type Journey, travel } from "./journey.ts";
import type { Cause, Outcome } from "./outcome.ts";
import type { Placement } from "./placement.ts";
import type { SharedQuotas } from "./quotas/shared-quotas.ts";

interface PipelineParts {
  orgOf(name: string): Org;
  admission: Admission;
  /** In a cluster. */
  quotas?: SharedQuotas | undefined;
  placement: Placement;
  places: Places;
  /** In bytes, for the request bodies that are read whole. */
  bodyMemory: FairShare;
  onOutcome(outcome: Outcome): void;
  onObstacle: Journey["onObstacle"];
  logger: Logger;
}

export class Pipeline {
  readonly #parts: PipelineParts;
  readonly #unsettled = new TransientMap<string, SiteFunction["revision"]>();
  #whenIdle: PromiseWithResolvers<void> | undefined;

  constructor(parts: PipelineParts) {
    this.#parts = parts;
  }

  /** Throws if the call is not admitted. After that, all goes to `reply`. */
  invoke(
    fn: SiteFunction,
    cause: Cause,
    request: InvocationRequest,
    reply: Reply,
  ): Pick<Invocation, "resume" | "cancel" | "cpuUsec"> & { settled: Promise<Outcome | undefined> } {
    const { orgOf, admission, quotas, placement, places, bodyMemory, onOutcome, onObstacle, logger } =
      this.#parts;
    const { id: revisionId, org, limits } = fn.revision;
    const startedAt = Date.now();
    const { invocationId, trigger, caller, lineage, traceparent, isLent = false } = cause;
    const deadline = Math.min(startedAt + limits.wall_ms, cause.deadline ?? Number.POSITIVE_INFINITY);
    const context = { invocationId, revisionId, trigger, deadline, caller, lineage, traceparent };

    admission.enter(orgOf(org), performance.now(), isLent);
    const answer = new Answer(reply, () => admission.leave(org, isLent));
    const body = request.body ? new HeldBody(request.body, bodyMemory, org) : undefined;
    const attempts = new Attempts(places, context, request, body, answer);
    const whenAnswered = (leave: () => void): void => answer.before(leave);
    const settle = (): void => {
      answer.close();
      body?.release();
      this.#unsettled.delete(invocationId);
      if (this.#unsettled.size === 0) this.#whenIdle?.resolve();
    };

    const setOut = (leave: (() => void) | undefined): Promise<Arrival> => {
      if (leave) answer.before(leave);
      return travel({ fn, request, attempts, placement, places, quotas, whenAnswered, onObstacle });
    };

    this.#unsettled.set(invocationId, fn.revision);
    const admitted = quotas?.enter(org, isLent);
    const settled = (admitted instanceof Promise ? admitted.then(setOut) : setOut(admitted)).then(
      ({ revision, burst, settlement: { started, usage, endedAt = Date.now() } }) => {
        const { status, error } = answer;
        const outcome = started
          ? { fn, revision, burst, cause, request, status, error, startedAt, endedAt, usage }
          : undefined;
        if (outcome) onOutcome(outcome);
        settle();
        return outcome;
      },
      (error: unknown) => {
        answer.placedOn(fn.revision.runner);
        if (!attempts.isCancelled) answer.fail(forCaller(error, invocationId, logger));
        settle();
        return undefined;
      },
    );
    return Object.assign(attempts, { settled });
  }

  /** Whether the call began here, and has not settled. */
  has(invocationId: string): boolean {
    return this.#unsettled.has(invocationId);
  }

  /** The project's unsettled calls, each with its revision's id. */
  callsIn(project: string): Record<string, string> {
    const own = this.#unsettled.entries().filter(([, revision]) => revision.project === project);
    return Object.fromEntries(own.map(([call, revision]) => [call, revision.id]));
  }

  /** Resolves when no call is left unsettled. */
  idle(): Promise<void> {
    if (this.#unsettled.size === 0) return Promise.resolve();
    this.#whenIdle ??= Promise.withResolvers();
    return this.#whenIdle.promise.finally(() => {
      this.#whenIdle = undefined;
    });
  }
}
