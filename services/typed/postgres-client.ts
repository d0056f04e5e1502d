/**
 * The driver trusts its database: it throws out of a socket's listener on a message that it does not know, never
 * finishes reading some malformed ones, and keeps whatever it is sent. Here it gets only whole, sound messages.
 */
import type { Duplex } from "node:stream";
import pg from "pg";
import { KIB } from "../../model/limits.ts";

/** A type and a length, which counts itself. */
const HEAD_BYTES = 5;
/** What a database may send while no statement counts it: as the connection starts, or while it is idle. */
const UNCOUNTED_BYTES = 64 * KIB;

export class ScreenedClient extends pg.Client {
  constructor(config?: pg.ClientConfig) {
    super(config);
    // The pool does not listen while it hands a client over.
    this.on("error", () => {});
    this.connection.once(config?.ssl ? "sslconnect" : "connect", () => screen(this.connection.stream));
  }
}

/** Steps between a stream and the driver's listener. Any later listener is a statement's, which has its own limit. */
function screen(stream: Duplex): void {
  const readers = stream.listeners("data");
  const messages = new Messages();
  let uncounted = 0;
  stream.removeAllListeners("data").on("data", (chunk: Buffer) => {
    try {
      uncounted = stream.listenerCount("data") > 1 ? 0 : uncounted + chunk.length;
      if (uncounted > UNCOUNTED_BYTES) throw new Error("it sent too much that was not asked for");
      for (const message of messages.endedBy(chunk)) {
        if (!isSound(message)) throw new Error("it sent a malformed message");
        for (const read of readers) read(message);
      }
    } catch (error) {
      stream.destroy(error instanceof Error ? error : undefined);
    }
  });
}

class Messages {
  #chunks: Buffer[] = [];
  #missing = HEAD_BYTES;

  *endedBy(chunk: Buffer): Generator<Buffer> {
    this.#chunks.push(chunk);
    this.#missing -= chunk.length;
    if (this.#missing > 0) return;
    let rest = Buffer.concat(this.#chunks);
    while (rest.length >= sizeOfFirst(rest)) {
      yield rest.subarray(0, sizeOfFirst(rest));
      rest = rest.subarray(sizeOfFirst(rest));
    }
    this.#chunks = [rest];
    this.#missing = sizeOfFirst(rest) - rest.length;
  }
}

function sizeOfFirst(bytes: Buffer): number {
  return bytes.length < HEAD_BYTES ? HEAD_BYTES : Math.max(HEAD_BYTES, 1 + bytes.readUInt32BE(1));
}

/** In any other type of message, the driver throws once it reads past the end. */
function isSound(message: Buffer): boolean {
  if (message.length !== 1 + message.readUInt32BE(1)) return false;
  const type = message.toString("latin1", 0, 1);
  const body = message.subarray(HEAD_BYTES);
  if (type === "E" || type === "N") return body.at(-1) === 0 && body.at(-2) === 0;
  if (type !== "D") return true;
  let at = 2;
  for (let columns = body.readUInt16BE(0); columns > 0; columns--) {
    const length = body.readInt32BE(at);
    if (length < -1) return false;
    at += 4 + Math.max(0, length);
  }
  return at === body.length;
}
