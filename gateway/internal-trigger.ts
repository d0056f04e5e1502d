/** Hands the pipeline a call that another function makes, that delivers an event or that replays a durable task. */
import { randomUUID } from "node:crypto";
import { addAbortListener } from "node:events";
import { Readable } from "node:stream";
import { LoamsError } from "../model/errors.ts";
import {
  CALLER_HEADER,
  forwardable,
  type HeaderLines,
  headerValue,
  TRIGGER_HEADER,
} from "../model/headers.ts";
import {
  FailedCall,
  type Gateway,
  type InternalCause,
  type InternalRequest,
  type InternalResponse,
} from "../model/internal-call.ts";
import { LIMITS } from "../model/limits.ts";
import { inHostName } from "../model/names.ts";
import type { Placement } from "../model/revision.ts";
import type { SiteFunction } from "../model/site.ts";
import { asciiJson } from "../model/stores.ts";
import { BOUND_HEADER } from "../model/workers/protocol.ts";
import type { AssetRouter } from "./asset-router.ts";
import type { Pipeline } from "./pipeline.ts";
import type { Routes } from "./routes.ts";

const HOST = new Set(["host"]);

export class InternalTrigger implements Gateway {
  readonly #routes: Routes;
  readonly #pipeline: () => Pipeline;
  readonly #assetRouter: () => AssetRouter;
  /** Of the calls in flight that have a parent. */
  readonly #lineages = new Map<string, readonly string[]>();

  /** The pipeline comes later, since its runners need the services and the services need this. */
  constructor(routes: Routes, pipeline: () => Pipeline, assetRouter: () => AssetRouter) {
    this.#routes = routes;
    this.#pipeline = pipeline;
    this.#assetRouter = assetRouter;
  }

  functionsIn(placement: Placement): readonly SiteFunction[] {
    const site = this.#routes.find(placement);
    return site?.org === placement.org && site.project === placement.project ? site.functions : [];
  }

  workersNamed(scope: Omit<Placement, "project">, name: string): SiteFunction[] {
    return this.#routes.workersNamed(scope, name);
  }

  functionIn(placement: Placement, name: string): SiteFunction | undefined {
    return this.#routes.functionIn(placement, name);
  }

  async call(fn: SiteFunction, cause: InternalCause, request: InternalRequest): Promise<InternalResponse> {
    const to = request.throughAssets && fn.assets ? await this.#assetRouter().destinationOf(fn, request) : fn;
    return this.#call(to, cause, request);
  }

  async #call(fn: SiteFunction, cause: InternalCause, request: InternalRequest): Promise<InternalResponse> {
    const { trigger, subject, parent, signal } = cause;
    const lineage = parent === undefined ? [] : [...(this.#lineages.get(parent) ?? []), parent];
    if (lineage.length > LIMITS.callDepth)
      throw new LoamsError(
        "FORBIDDEN",
        `Functions may call each other ${LIMITS.callDepth} deep, and no deeper`,
      );

    const invocationId = randomUUID();
    const { origin, bound } = request;
    const host = origin?.host ?? `${inHostName(fn.revision.function)}.internal`;
    const headers = ["host", host, ...forwardable(request.headers, HOST), TRIGGER_HEADER, trigger];
    if (subject !== null) headers.push(CALLER_HEADER, subject);
    if (bound) headers.push(BOUND_HEADER, asciiJson(JSON.stringify(bound)));
    const {
      promise: head,
      resolve,
      reject,
    } = Promise.withResolvers<{ status: number; headers: HeaderLines }>();
    const trailers: HeaderLines = [];
    let isOver = false;
    const body = new Readable({
      read: () => call.resume(),
      destroy(error, done) {
        if (!isOver) call.cancel();
        done(error);
      },
    }).on("error", reject);

    const call = this.#pipeline().invoke(
      fn,
      {
        invocationId,
        lineage,
        trigger: { type: trigger },
        caller: subject === null ? null : { subject },
        traceparent: headerValue(headers, "traceparent") ?? null,
      },
      { ...request, scheme: origin?.protocol === "https:" ? "https" : "http", headers },
      {
        placedOn() {},
        head: (status, _statusText, lines) => resolve({ status, headers: forwardable(lines) }),
        data: (chunk) => body.push(chunk),
        end(lines) {
          isOver = true;
          trailers.push(...forwardable(lines));
          body.push(null);
        },
        fail(error) {
          isOver = true;
          body.destroy(new FailedCall(error, invocationId));
        },
      },
    );

    cause.onAdmitted?.({ invocationId, cpuUsec: () => call.cpuUsec?.(), settled: call.settled });

    const gone = (): void =>
      void body.destroy(new LoamsError("UNAVAILABLE", "The caller has gone", { started: true }));
    const listener = addAbortListener(signal, gone);
    if (parent !== undefined) this.#lineages.set(invocationId, lineage);
    body.once("close", () => {
      listener[Symbol.dispose]();
      // Its `waitUntil` work may still call others.
      void call.settled.then(() => this.#lineages.delete(invocationId));
    });
    return { invocationId, ...(await head), body, trailers };
  }
}
