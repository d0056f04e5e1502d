import type { Client } from "undici";
import type { AppProtocol } from "../../model/app.ts";
import { type HeaderLines, linesOf } from "../../model/headers.ts";
import type { InvocationRequest, ResponseSink, RunnerError } from "../runner.ts";
import type { Connections } from "./connections.ts";
import type { Flow, Receiver } from "./transfer.ts";
import { sendUpgrade } from "./upgrade.ts";

export interface ExchangeEvents {
  onOutput?(): void;
  /** The failure that a response's head stands for, if it is not the function's answer. */
  failureIn(status: number, headers: HeaderLines): RunnerError | undefined;
  /** The connection is free again. With `breakage` it broke or was cut, and the sink may still await its outcome. */
  onOver(breakage: Error | undefined): void;
}

/** The HTTP part of a call: one request, and its response passed to the sink as it comes. */
export class Exchange implements Receiver {
  readonly #events: ExchangeEvents;
  /** Gone once it has been told the outcome, or has asked to hear no more. */
  #sink: ResponseSink | undefined;
  #flow: Flow | undefined;
  #connections: Connections | undefined;
  #client: Client | undefined;
  #isOver = false;

  constructor(sink: ResponseSink, events: ExchangeEvents) {
    this.#sink = sink;
    this.#events = events;
  }

  /** Whether any of the request may have left. */
  get isSent(): boolean {
    return this.#flow !== undefined;
  }

  /** Whether the caller still waits for something. */
  get isAwaited(): boolean {
    return this.#sink !== undefined;
  }

  /** gRPC goes by HTTP/2 and a WebSocket by HTTP/1.1, whatever `protocol` the rest goes by. */
  send(connections: Connections, request: InvocationRequest, protocol: AppProtocol = "http1"): void {
    const { method, target: path, headers, body, frames, isGrpc } = request;
    const outgoing = { method, path, headers, body };
    if (!frames && (protocol === "h2c" || isGrpc)) {
      connections.http2.send(outgoing, this);
      return;
    }
    this.#connections = connections;
    this.#client = connections.take();
    if (frames) sendUpgrade(this.#client, outgoing, frames, this);
    else this.#client.dispatch(outgoing, this);
  }

  resume(): void {
    if (!this.#isOver) this.#flow?.resume();
  }

  /** Stops the exchange. With an error, the sink is told it, unless it has had its outcome. */
  cut(error?: RunnerError): void {
    const sink = this.#sink;
    this.#sink = undefined;
    if (error) sink?.fail(error);
    if (!this.#isOver) this.#flow?.abort(new Error("The call was cut"));
  }

  onRequestStart(flow: Flow): void {
    if (this.#sink) this.#flow = flow;
    else flow.abort(new Error("The call was cut"));
  }

  onResponseStart(flow: Flow, status: number, _parsed?: unknown, statusText = ""): void {
    if (status < 200 && status !== 101) return;
    this.#events.onOutput?.();
    const headers = linesOf(flow.rawHeaders);
    const failure = this.#events.failureIn(status, headers);
    if (!failure) {
      this.#sink?.head(status, statusText, headers);
      return;
    }
    this.#sink?.fail(failure);
    this.#sink = undefined;
  }

  onResponseData(flow: Flow, chunk: Buffer): void {
    this.#events.onOutput?.();
    if (this.#sink?.data(chunk) === false) flow.pause();
  }

  onResponseEnd(flow: Flow): void {
    if (this.#isOver) return;
    const sink = this.#sink;
    this.#sink = undefined;
    this.#isOver = true;
    sink?.end(linesOf(flow.rawTrailers));
    this.#finish(undefined);
  }

  onResponseError(_flow: unknown, error: Error): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#finish(error);
  }

  #finish(breakage: Error | undefined): void {
    const client = this.#client;
    // undici throws past every catch if a client is given a request while it is failing the last.
    if (client && breakage) queueMicrotask(() => this.#connections?.give(client));
    else if (client) this.#connections?.give(client);
    this.#events.onOver(breakage);
  }
}
