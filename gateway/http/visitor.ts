/** One request on the public listener, whichever version of HTTP it came by. */
import type { IncomingHttpHeaders } from "node:http";
import type { Readable } from "node:stream";
import type { TLSSocket } from "node:tls";
import type { HeaderLines } from "../../model/headers.ts";

/** How long an upload is read and dropped after its answer, so that the client gets to see that answer. */
export const DISCARD_MS = 5000;

export interface Incoming {
  method: string;
  target: string;
  /** As HTTP/1.1 would have them, with `host`. */
  headers: IncomingHttpHeaders;
  rawHeaders: HeaderLines;
  peer: string | undefined;
  httpVersion: string;
  /** If the connection is encrypted. */
  tls: Pick<TLSSocket, "getProtocol" | "getCipher"> | undefined;
  body: Readable | null;
  /** What follows the head of a request for a WebSocket. */
  frames?: Readable;
  isGrpc?: boolean;
}

/** The way back to the client. */
export interface Outlet {
  readonly hasHead: boolean;
  /** `onClose` comes once, and says whether the client went before the response had ended. */
  watch(onDrain: () => void, onClose: (isCutShort: boolean) => void): void;
  /** Throws if the head is not valid HTTP. */
  head(status: number, statusText: string, lines: HeaderLines): void;
  write(chunk: Uint8Array): boolean;
  end(trailers: HeaderLines): void;
  /** Ends a response so that it can't be taken for a whole one. */
  abort(): void;
}

export type OnRequest = (incoming: Incoming, outlet: Outlet) => void;
