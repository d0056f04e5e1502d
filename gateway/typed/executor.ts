/**
 * The way of every typed call. Its trigger has authenticated it and found its function. Here it is authorized; the
 * function's own sandbox checks the input, makes `ctx`, runs the handler and checks the output; then it is recorded.
 */
import { Readable } from "node:stream";
import type { Hold } from "../../model/body.ts";
import { LoamsError } from "../../model/errors.ts";
import { TRIGGER_HEADER } from "../../model/headers.ts";
import { LIMITS, MIB } from "../../model/limits.ts";
import type { Logger } from "../../model/log.ts";
import { inHostName } from "../../model/names.ts";
import type { Revision } from "../../model/revision.ts";
import { functionOf } from "../../model/site.ts";
import { type Call, newId, type Order, type Running } from "../../model/typed/execution.ts";
import { lacking } from "../../model/typed/permissions.ts";
import { TYPED_HEADER, type TypedRequest } from "../../model/typed/protocol.ts";
import type { InvocationRequest } from "../../runners/runner.ts";
import { forCaller } from "../failures.ts";
import type { Outcome } from "../outcome.ts";
import type { Pipeline } from "../pipeline.ts";
import type { Recorder } from "./recorder.ts";
import { WholeReply } from "./whole-reply.ts";

interface ExecutorParts {
  pipeline: Pipeline;
  recorder: Recorder;
  /** Lets a revision call the services though no route may lead to it. Returns the way to end that. */
  vouchFor(revision: Revision): () => void;
  logger: Logger;
}

/** Where a call stands among those that led to it. */
export interface Descent {
  lineage: readonly string[];
  deadline: number;
  /** Whether it runs on its parent's place in the org's quota. */
  isLent: boolean;
}

/** Until a call ends, its input is held parsed, as JSON for its record, and in the request. */
const INPUT_COPIES = 3;

const ROOT: Descent = { lineage: [], deadline: Number.POSITIVE_INFINITY, isLent: false };

export class Denial extends LoamsError {
  readonly function: string;

  constructor(name: string, missing: readonly string[]) {
    super("FORBIDDEN", `The caller lacks ${missing.join(", ")}, which ${name} needs`);
    this.function = name;
  }
}

export class Executor {
  readonly #parts: ExecutorParts;
  readonly #running = new Map<string, Running>();

  constructor(parts: ExecutorParts) {
    this.#parts = parts;
  }

  /** Until it has been answered. */
  find(id: string): Running | undefined {
    return this.#running.get(id);
  }

  run(order: Order, descent = ROOT): Call {
    const { pipeline, recorder, logger } = this.#parts;
    const { id, site, fn, caller } = order;
    const startedAt = Date.now();
    const deadline = Math.min(descent.deadline, startedAt + fn.revision.limits.wall_ms);
    const family = new Set<Call>();
    const reply = new WholeReply(order, recorder, () => {
      this.#running.delete(id);
      for (const child of family) child.cancel();
    });
    const input = JSON.stringify(order.input) ?? "null";
    let settled: Promise<Outcome | undefined> = Promise.resolve(undefined);

    try {
      authorize(order, descent);
      const request = requestOf(order, input, deadline - startedAt);
      order.hold?.reserve(INPUT_COPIES * input.length);
      const call = this.#childCaller(order, { lineage: [...descent.lineage, id], deadline }, family);
      this.#running.set(id, { id, site, fn, caller, deadline, call });
      const cause = {
        invocationId: id,
        ...descent,
        deadline,
        trigger: { type: order.source },
        caller: caller.subject === null ? null : { subject: caller.subject },
        traceparent: order.traceparent ?? null,
      };
      const invocation = pipeline.invoke(fn, cause, request, reply);
      reply.onCancel = () => invocation.cancel();
      settled = invocation.settled;
    } catch (error) {
      reply.fail(forCaller(error, id, logger));
    }

    const recorded = Promise.all([reply.result, settled]).then(([result, outcome]) =>
      recorder.record({ order, input, lineage: descent.lineage, startedAt, reply, result, outcome }),
    );
    return { id, result: reply.result, recorded, cancel: () => reply.cancel() };
  }

  /** A waiting parent lends its place to one child at a time, so no quota keeps a chain of calls from finishing. */
  #childCaller(parent: Order, descent: Omit<Descent, "isLent">, family: Set<Call>): Running["call"] {
    let borrower: Call | undefined;
    return (name: string, input: unknown, hold: Hold): Call => {
      const { site, caller, correlationId, traceparent, endpoint, schedule } = parent;
      const fn = functionOf(site, name);
      if (!fn?.typed) throw new LoamsError("NOT_FOUND", `The deployment has no typed function ${name}`);
      const unvouch = this.#parts.vouchFor(fn.revision);
      const child = this.run(
        {
          id: newId(),
          source: "internal",
          site,
          fn,
          caller,
          input,
          correlationId,
          traceparent,
          endpoint,
          schedule,
          hold,
        },
        { ...descent, isLent: borrower === undefined },
      );
      borrower ??= child;
      family.add(child);
      void child.result.then(() => {
        if (borrower === child) borrower = undefined;
        family.delete(child);
        unvouch();
      });
      return child;
    };
  }
}

function authorize({ fn, caller }: Order, { lineage }: Descent): void {
  const missing = lacking(caller.permissions, fn.typed?.permissions ?? []);
  if (missing.length > 0) throw new Denial(fn.revision.function, missing);
  if (lineage.length > LIMITS.callDepth)
    throw new LoamsError(
      "FORBIDDEN",
      `Functions may call each other ${LIMITS.callDepth} deep, and no deeper`,
    );
}

/** A `fetch` function gets its order's input as it is, for `scheduled()`. */
function requestOf(order: Order, input: string, remainingMs: number): InvocationRequest {
  const { id, source, correlationId, caller, site, fn } = order;
  if (Buffer.byteLength(input) > LIMITS.typedValueBytes)
    throw new LoamsError(
      "PAYLOAD_TOO_LARGE",
      `The input is over the limit of ${LIMITS.typedValueBytes / MIB} MiB`,
    );
  const call: Omit<TypedRequest, "input"> = {
    id,
    source,
    correlationId,
    environment: site.environment,
    caller,
    remainingMs,
  };
  const body = Buffer.from(fn.typed ? `${JSON.stringify(call).slice(0, -1)},"input":${input}}` : input);
  return {
    method: "POST",
    scheme: "http",
    target: `/${source}`,
    headers: [
      ...["host", `${inHostName(fn.revision.function)}.internal`],
      ...["content-length", String(body.length)],
      ...(fn.typed ? [TYPED_HEADER, "1"] : [TRIGGER_HEADER, source]),
    ],
    body: Readable.from(body),
  };
}
