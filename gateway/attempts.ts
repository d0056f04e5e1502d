import { setTimeout as sleep } from "node:timers/promises";
import { LoamsError } from "../model/errors.ts";
import { headerValue } from "../model/headers.ts";
import type { Revision } from "../model/revision.ts";
import {
  type Capabilities,
  type Invocation,
  type InvocationContext,
  type InvocationRequest,
  type ResponseSink,
  type Runner,
  RunnerError,
  type Settlement,
} from "../runners/runner.ts";
import { failureOf } from "./failures.ts";
import type { HeldBody } from "./held-body.ts";

/** What the gateway needs of the runners. */
export interface Places {
  readonly runners: ReadonlyMap<string, Runner>;
  /** Throws if the server does not offer the revision's runner. */
  runnerOf(revision: Revision): Runner;
  /** Deploys a revision that its runner does not know, as after a restart. */
  provision(revision: Revision): Promise<void>;
}

/** Where a trigger takes its response. */
export interface Reply extends Omit<ResponseSink, "fail"> {
  /** The call is about to be tried on this runner, which need not be the last. */
  placedOn(runner: string): void;
  fail(error: LoamsError): void;
}

/** The request is one that the runner can't take, however much room it has. */
export class BodyRefusal extends LoamsError {}

/** Hands one call to runners, one at a time. */
export class Attempts implements ResponseSink {
  isCancelled = false;
  /** Whether the system behind the runner failed a call that may have started. */
  hasProviderFailed = false;
  readonly #places: Places;
  readonly #context: InvocationContext;
  readonly #request: InvocationRequest;
  readonly #body: HeldBody | undefined;
  readonly #reply: Reply;
  #invocation: Invocation | undefined;
  #refusal: RunnerError | undefined;
  #interrupt: ((error: LoamsError) => void) | undefined;

  constructor(
    places: Places,
    context: InvocationContext,
    request: InvocationRequest,
    body: HeldBody | undefined,
    reply: Reply,
  ) {
    this.#places = places;
    this.#context = context;
    this.#request = request;
    this.#body = body;
    this.#reply = reply;
  }

  /** Whether there is still a caller, time and a request for another try. */
  get mayGoOn(): boolean {
    return !this.isCancelled && Date.now() < this.#context.deadline && this.#body?.isIntact !== false;
  }

  /**
   * Runs the call on a revision's runner, and tells the reply how it goes. It rejects only when user
   * code surely never started, and then the reply has heard nothing: that is what allows another try.
   * `patienceMs` bounds the wait for a revision that has to be deployed first.
   */
  async runOn(revision: Revision, patienceMs?: number): Promise<Settlement> {
    const runner = this.#places.runnerOf(revision);
    const { requestLimit } = runner.capabilities;
    this.#reply.placedOn(revision.runner);
    if (requestLimit && this.#body) await this.#gather(this.#body, requestLimit);

    let settlement = await this.#invoke(runner);
    if (!settlement.started && this.#refusal?.kind === "NotFound" && this.mayGoOn) {
      const provisioned = this.#places.provision(revision).catch(notProvisioned);
      const impatience =
        patienceMs === undefined ? [] : [sleep(patienceMs, undefined, { ref: false }).then(notProvisioned)];
      await this.#untilCutShort(Promise.race([provisioned, ...impatience]));
      settlement = await this.#invoke(runner);
    }
    if (!this.#refusal) return settlement;
    if (!settlement.started) throw failureOf(this.#refusal);
    // The runner has contradicted itself, so the call may have run.
    this.#reply.fail(failureOf(new RunnerError("Internal", this.#refusal.message, { started: true })));
    return settlement;
  }

  resume(): void {
    this.#invocation?.resume();
  }

  cpuUsec(): number | undefined {
    return this.#invocation?.cpuUsec?.();
  }

  cancel(): void {
    this.isCancelled = true;
    this.#interrupt?.(new LoamsError("UNAVAILABLE", "The caller has gone"));
    this.#invocation?.cancel();
  }

  head(status: number, statusText: string, headers: string[]): void {
    this.#reply.head(status, statusText, headers);
  }

  data(chunk: Uint8Array): boolean {
    return this.#reply.data(chunk);
  }

  end(trailers: string[]): void {
    this.#reply.end(trailers);
  }

  fail(error: RunnerError): void {
    this.hasProviderFailed = error.started && error.kind === "Provider";
    if (error.started) this.#reply.fail(failureOf(error));
    else this.#refusal = error;
  }

  #invoke(runner: Runner): Promise<Settlement> {
    this.#refusal = undefined;
    if (this.isCancelled) return Promise.resolve({ started: false });
    const request = this.#body ? { ...this.#request, body: this.#body.lend() } : this.#request;
    this.#invocation = runner.invoke(this.#context, request, this);
    return this.#invocation.settled;
  }

  async #gather(
    body: HeldBody,
    { bodyBytes, name }: NonNullable<Capabilities["requestLimit"]>,
  ): Promise<void> {
    const isDeclaredLarger = Number(headerValue(this.#request.headers, "content-length")) > bodyBytes;
    const result = isDeclaredLarger ? "too large" : await this.#untilCutShort(body.gather(bodyBytes));
    if (result === "too large")
      throw new BodyRefusal(
        "PAYLOAD_TOO_LARGE",
        `The request body is over the ${bodyBytes / 1e6} MB that fit in ${name}`,
      );
    if (result === "no room")
      throw new BodyRefusal(
        "RATE_LIMITED",
        "The org has all the request bodies that this node can hold for it",
      );
  }

  /** A wait of the gateway's own ends with the caller's patience, or at the deadline. */
  #untilCutShort<T>(work: Promise<T>): Promise<T> {
    const { promise, reject } = Promise.withResolvers<never>();
    const late = (): void =>
      reject(new LoamsError("TIMEOUT", "The call did not start within its wall_ms limit"));
    const timer = setTimeout(late, Math.max(1, this.#context.deadline - Date.now()));
    this.#interrupt = reject;
    return Promise.race([work, promise]).finally(() => clearTimeout(timer));
  }
}

/** Why code does not load is for its author, who finds it in the log, and not for its callers. */
export function notProvisioned(): never {
  const message = "The function could not be made ready; `loams logs` says why";
  throw new LoamsError("UNAVAILABLE", message, { retryAfterSeconds: 1 });
}
