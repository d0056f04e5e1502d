/** What the node and the bridge in an app's sandbox both need of sockets. */
import { Socket } from "node:net";
import { systemCodeOf } from "./errors.ts";

/** Joins two sockets that allow half-open connections. When one is gone, the other still sends what it has. */
export function splice(a: Socket, b: Socket): void {
  for (const [from, to] of [
    [a, b],
    [b, a],
  ] as const) {
    from.on("error", () => {}).pipe(to);
    if (from.destroyed) to.destroySoon();
    else from.once("close", () => to.destroySoon());
  }
}

type Written = (error?: Error | null) => void;

/**
 * A server may answer without reading an upload, and then close the connection.
 * The failed write would destroy the socket with that answer unread, so it is left hanging
 * instead, and the read side ends the exchange.
 */
export class PatientSocket extends Socket {
  override _write(chunk: Buffer, encoding: BufferEncoding, done: Written): void {
    super._write(chunk, encoding, unlessClosed(done));
  }

  override _writev(chunks: { chunk: Buffer; encoding: BufferEncoding }[], done: Written): void {
    super._writev?.(chunks, unlessClosed(done));
  }
}

function unlessClosed(done: Written): Written {
  return (error) => {
    const code = systemCodeOf(error);
    if (code !== "EPIPE" && code !== "ECONNRESET") done(error);
  };
}
