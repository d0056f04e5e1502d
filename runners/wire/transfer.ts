import type { Readable } from "node:stream";
import type { Dispatcher } from "undici";
import type { HeaderLines } from "../../model/headers.ts";

export interface Outgoing {
  method: string;
  path: string;
  headers: HeaderLines;
  body: Readable | null;
}

export type Flow = Pick<
  Dispatcher.DispatchController,
  "abort" | "pause" | "resume" | "rawHeaders" | "rawTrailers"
>;

/** Hears how a request goes. It is undici's own handler, so that HTTP/1.1 needs nothing in between. */
export interface Receiver {
  /** From here on some of the request may have left. */
  onRequestStart(flow: Flow): void;
  onResponseStart(flow: Flow, status: number, parsed?: unknown, statusText?: string): void;
  onResponseData(flow: Flow, chunk: Buffer): void;
  onResponseEnd(flow: Flow): void;
  onResponseError(flow: unknown, error: Error): void;
}
