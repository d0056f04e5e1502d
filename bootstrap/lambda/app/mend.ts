/**
 * Makes the request and response of serverless-http behave as those of a server do. All is set on the
 * objects themselves, since Express replaces their prototypes.
 */
import {
  type IncomingMessage,
  type OutgoingHttpHeader,
  type OutgoingHttpHeaders,
  ServerResponse,
} from "node:http";
import { pairsOf } from "../../../model/headers.ts";
import type { AppRequest } from "./request.ts";

export const TOO_LARGE = new Error("The response is larger than Lambda returns");

type Fail = (error: Error) => void;
type Headers = OutgoingHttpHeaders | OutgoingHttpHeader[] | undefined;

/** What apps call on a socket, and its stand-ins lack. */
const TUNING = { setTimeout: itself, setNoDelay: itself, setKeepAlive: itself };

function itself(this: unknown): unknown {
  return this;
}

function brokeOff(cause?: unknown): Error {
  return new Error("The app broke the response off", cause ? { cause } : {});
}

/** By itself it would rewrite the target, claim TLS, and have a `body` that no parser has set. */
export function mendRequest(incoming: IncomingMessage, { target, headers }: AppRequest, fail: Fail): void {
  const distinct: Record<string, string[]> = Object.create(null);
  for (const [name, value] of pairsOf(headers))
    distinct[name.toLowerCase()] = [...(distinct[name.toLowerCase()] ?? []), value];
  const joined = Object.entries(distinct).map(([name, all]) => [
    name,
    all.join(name === "cookie" ? "; " : ", "),
  ]);
  Object.assign(incoming, { url: target, rawHeaders: headers, httpVersionMajor: 1, httpVersionMinor: 1 });
  Object.assign(incoming, { headers: Object.fromEntries(joined), headersDistinct: distinct });
  for (const name of ["body", "ip"]) Reflect.deleteProperty(incoming, name);
  Object.assign(incoming.socket, TUNING, { encrypted: false, remoteAddress: "127.0.0.1" });
  incoming.socket.on("error", fail).on("close", () => fail(brokeOff()));
}

/** By itself it would lose headers, read all text as UTF-8, garble chunks, grow without end and never break off. */
export function mendResponse(outgoing: ServerResponse, roomBytes: number, fail: Fail): void {
  const { socket } = outgoing;
  const write = socket?.write.bind(socket);
  let room = roomBytes;
  Object.assign(
    socket ?? {},
    TUNING,
    { once: itself, off: itself, writableLength: 0 },
    {
      destroy: (cause?: Error) => fail(brokeOff(cause)),
      write(data: string | Uint8Array, encoding?: BufferEncoding | null, done?: () => void): boolean {
        // Such as early hints, which would pass for the body.
        if (!outgoing.headersSent) return true;
        const bytes = typeof data === "string" ? Buffer.from(data, encoding ?? "utf8") : data;
        room -= bytes.length;
        if (room < 0) fail(TOO_LARGE);
        else write?.(bytes);
        if (done && room >= 0) process.nextTick(done);
        return room >= 0;
      },
    },
  );

  outgoing.writeHead = (status: number, reason?: string | Headers, headers?: Headers) => {
    setHeaders(outgoing, typeof reason === "string" ? headers : (headers ?? reason));
    outgoing.removeHeader("transfer-encoding");
    outgoing.removeHeader("trailer");
    if (typeof reason === "string") outgoing.statusMessage = reason;
    ServerResponse.prototype.writeHead.call(outgoing, status);
    // Written with the body's first bytes, the head would be cut from them as text.
    outgoing.flushHeaders();
    return outgoing;
  };
}

/** A list is of names and values in turn, or of pairs. */
function setHeaders(outgoing: ServerResponse, headers: Headers): void {
  const list = Array.isArray(headers) ? headers : Object.entries(headers ?? {});
  const inTurn: unknown[] = Array.isArray(list[0]) ? list.flat() : list;
  for (let i = 0; i < inTurn.length; i += 2) outgoing.removeHeader(String(inTurn[i]));
  for (let i = 0; i < inTurn.length; i += 2)
    for (const value of [inTurn[i + 1]].flat()) outgoing.appendHeader(String(inTurn[i]), String(value));
}
