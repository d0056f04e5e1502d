import type { AppProtocol } from "../../model/app.ts";
import { systemCodeOf } from "../../model/errors.ts";
import { type HeaderLines, headerValue } from "../../model/headers.ts";
import { ANSWERED_HEADER } from "../../model/port-server.ts";
import type { Revision } from "../../model/revision.ts";
import {
  type Invocation,
  type InvocationContext,
  type InvocationRequest,
  type ResponseSink,
  RunnerError,
  type RunnerErrorKind,
  type Settlement,
} from "../runner.ts";
import { failureOfHandler, forBootstrap } from "../wire/bootstrap.ts";
import type { Connections } from "../wire/connections.ts";
import { Exchange, type ExchangeEvents } from "../wire/exchange.ts";
import { headersFor } from "./ingress.ts";

/** A revision that is ready, as its calls see it. */
export interface Target {
  revision: Revision;
  host: string;
  protocol: AppProtocol;
  connections: Connections;
  /** The ingress may have answered that it has no such Service. */
  doubt(): void;
}

/**
 * One call through the ingress. Nothing tells whether a request that has left reached a pod, so from then on
 * it counts as started, whatever comes back. It has no usage: that is read from the pod.
 */
export class KnativeCall implements Invocation, ExchangeEvents {
  readonly settled: Promise<Settlement>;
  readonly #resolve: (settlement: Settlement) => void;
  readonly #id: string;
  readonly #target: Target;
  readonly #exchange: Exchange;
  readonly #deadline: NodeJS.Timeout;

  constructor(target: Target, context: InvocationContext, request: InvocationRequest, sink: ResponseSink) {
    const { promise, resolve } = Promise.withResolvers<Settlement>();
    this.settled = promise;
    this.#resolve = resolve;
    this.#id = context.invocationId;
    this.#target = target;
    this.#exchange = new Exchange(sink, this);
    const late = (): void =>
      this.abort("DeadlineExceeded", "The call did not finish within its wall_ms limit");
    this.#deadline = setTimeout(late, Math.max(1, context.deadline - Date.now()));
    const addressed = { ...request, headers: headersFor(target.host, request.headers) };
    if (!this.#isFetch) addressed.headers.push("x-forwarded-proto", request.scheme);
    const outgoing = this.#isFetch ? forBootstrap(addressed, this.#id) : addressed;
    this.#exchange.send(target.connections, outgoing, target.protocol);
  }

  get #isFetch(): boolean {
    return this.#target.revision.contract === "fetch";
  }

  resume(): void {
    this.#exchange.resume();
  }

  cancel(): void {
    this.#exchange.cut();
    this.#settle();
  }

  abort(kind: RunnerErrorKind, message: string): void {
    this.#exchange.cut(new RunnerError(kind, message, { started: this.#exchange.isSent }));
    this.#settle();
  }

  /** The port server marks its answers. An app's can't be told from the ingress's own, so both are passed on. */
  failureIn(status: number, headers: HeaderLines): RunnerError | undefined {
    const isMarked = headerValue(headers, ANSWERED_HEADER) !== undefined;
    if (!isMarked && (status === 404 || status === 503)) this.#target.doubt();
    if (!this.#isFetch) return undefined;
    if (!isMarked)
      return new RunnerError(
        "Provider",
        `Knative answered ${status} in the function's place; \`loams logs\` may say why`,
        { started: true },
      );
    return failureOfHandler(status, headers, this.#id);
  }

  onOver(breakage: Error | undefined): void {
    if (!breakage) this.#settle();
    else if (this.#exchange.isSent)
      this.abort("Provider", "The response from Knative broke off; see `loams logs`");
    else
      this.abort(
        "NotProvisioned",
        `Knative's ingress could not be reached (${systemCodeOf(breakage) ?? "no answer"})`,
      );
  }

  #settle(): void {
    clearTimeout(this.#deadline);
    this.#resolve({ started: this.#exchange.isSent });
  }
}
