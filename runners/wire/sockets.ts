import { Socket } from "node:net";
import { type ConnectionOptions, connect as connectTls } from "node:tls";
import { systemCodeOf } from "../../model/errors.ts";

const CONNECT_MS = 10_000;

export type Address = { path: string } | { host: string; port: number; tls?: ConnectionOptions | undefined };

/** Resolves once something may be written, which with TLS is when the peer has been verified. */
export function dial(address: Address, alpn: "http/1.1" | "h2"): Promise<Socket> {
  const { tls, ...place } = { tls: undefined, ...address };
  const socket = tls
    ? connectTls({ ...tls, ...place, ALPNProtocols: [alpn] })
    : new PatientSocket().connect(place);
  const timer = setTimeout(() => socket.destroy(new Error("Connecting timed out")), CONNECT_MS);
  return new Promise<Socket>((resolve, reject) => {
    socket.on("error", reject).once(tls ? "secureConnect" : "connect", () => resolve(socket.setNoDelay()));
  }).finally(() => clearTimeout(timer));
}

type Written = (error?: Error | null) => void;

/**
 * A function may answer without reading its upload, and the engine then closes the connection.
 * The failed write would destroy the socket with that answer unread, so it is left hanging
 * instead, and the read side ends the exchange.
 */
class PatientSocket extends Socket {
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
