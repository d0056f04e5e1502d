import type { Dispatcher } from "undici";
import { type HeaderLines, headerValue, linesOf } from "../../model/headers.ts";
import { CALL_HEADER, FAILED_HEADER, SCHEME_HEADER } from "../../model/instance-protocol.ts";
import { type InvocationRequest, type ResponseSink, RunnerError } from "../runner.ts";

/** What workerd's listener refuses in a target. A URL parser would have encoded each of them too. */
const UNSAFE_IN_PATH = /["<>`\x7f-\xff]/g;
const UNSAFE_IN_QUERY = /["<>\x7f-\xff]/g;

export interface ExchangeEvents {
  onOutput(): void;
  /** The connection is free again. Without `isWhole`, it broke or was cut. */
  onOver(isWhole: boolean): void;
}

/** The HTTP part of a call: one request to an instance, and its response passed to the sink as it comes. */
export class Exchange implements Dispatcher.DispatchHandler {
  readonly #invocationId: string;
  readonly #events: ExchangeEvents;
  /** Gone once it has been told the outcome, or has asked to hear no more. */
  #sink: ResponseSink | undefined;
  #controller: Dispatcher.DispatchController | undefined;
  #isOver = false;

  constructor(invocationId: string, sink: ResponseSink, events: ExchangeEvents) {
    this.#invocationId = invocationId;
    this.#sink = sink;
    this.#events = events;
  }

  /** Whether any of the request may have reached the instance. */
  get isSent(): boolean {
    return this.#controller !== undefined;
  }

  /** Whether the caller still waits for something. */
  get isAwaited(): boolean {
    return this.#sink !== undefined;
  }

  send(client: Dispatcher, { method, scheme, target, headers, body }: InvocationRequest): void {
    const lines = headers.concat(CALL_HEADER, `{"invocationId":${JSON.stringify(this.#invocationId)}}`);
    if (scheme !== "http") lines.push(SCHEME_HEADER, scheme);
    client.dispatch({ method, path: withSafeBytes(target), headers: lines, body }, this);
  }

  resume(): void {
    if (!this.#isOver) this.#controller?.resume();
  }

  /** Stops the exchange. With an error, the sink is told it, unless it has had its outcome. */
  cut(error?: RunnerError): void {
    const sink = this.#sink;
    this.#sink = undefined;
    if (error) sink?.fail(error);
    if (!this.#isOver) this.#controller?.abort(new Error("The call was cut"));
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    if (this.#sink) this.#controller = controller;
    else controller.abort(new Error("The call was cut"));
  }

  onResponseStart(controller: Dispatcher.DispatchController, status: number, _: unknown, text = ""): void {
    if (status < 200) return;
    this.#events.onOutput();
    const headers = linesOf(controller.rawHeaders);
    if (status !== 500 || !saysFailed(headers, this.#invocationId)) {
      this.#sink?.head(status, text, headers);
      return;
    }
    const message = "The function failed; `loams logs` says why";
    this.#sink?.fail(new RunnerError("Artifact", message, { started: true }));
    this.#sink = undefined;
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    this.#events.onOutput();
    if (this.#sink?.data(chunk) === false) controller.pause();
  }

  onResponseEnd(controller: Dispatcher.DispatchController): void {
    const sink = this.#sink;
    this.#sink = undefined;
    this.#isOver = true;
    sink?.end(linesOf(controller.rawTrailers));
    this.#events.onOver(true);
  }

  onResponseError(): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#events.onOver(false);
  }
}

/** workerd answers by itself, with a bare "Internal Server Error", when a handler can never finish. */
function saysFailed(headers: HeaderLines, invocationId: string): boolean {
  if (headerValue(headers, FAILED_HEADER) === invocationId) return true;
  return (
    headerValue(headers, "content-length") === "21" && headerValue(headers, "content-type") === undefined
  );
}

function withSafeBytes(target: string): string {
  const encode = (byte: string): string => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`;
  const query = target.indexOf("?");
  if (query < 0) return target.replace(UNSAFE_IN_PATH, encode);
  return (
    target.slice(0, query).replace(UNSAFE_IN_PATH, encode) +
    target.slice(query).replace(UNSAFE_IN_QUERY, encode)
  );
}
