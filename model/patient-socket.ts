import { Socket } from "node:net";
import { systemCodeOf } from "./errors.ts";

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
