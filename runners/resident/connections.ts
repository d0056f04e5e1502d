import { Socket } from "node:net";
import { Client } from "undici";
import { systemCodeOf } from "../../model/errors.ts";
import { CALL_HEADER } from "../../model/instance-protocol.ts";
import { LIMITS } from "../../model/limits.ts";

/** Well under the 15 s after which workerd closes an idle connection, so that the two never cross. */
const KEEP_ALIVE_MS = 4000;

/** The connections to one instance. undici's own pool looks through all of its clients on each call. */
export class Connections {
  readonly #options: Client.Options;
  readonly #all: Client[] = [];
  readonly #idle: Client[] = [];

  constructor(socketPath: string) {
    this.#options = {
      connect(_options, done) {
        const socket = new PatientSocket();
        const fail = (error: Error): void => done(error, null);
        socket.once("error", fail).connect(socketPath, () => {
          done(null, socket.off("error", fail));
          reuseAtOnce(socket);
        });
      },
      // A connection has one call at a time. At 1, undici would also wait a turn of the event loop after each.
      pipelining: 2,
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: KEEP_ALIVE_MS,
      keepAliveMaxTimeout: KEEP_ALIVE_MS,
      maxHeaderSize: LIMITS.headerBytes,
    };
  }

  /** The most recently used one, so that those a burst left behind fall idle and close. */
  take(): Client {
    const idle = this.#idle.pop();
    if (idle) return idle;
    const client = new Client("http://instance", this.#options);
    this.#all.push(client);
    return client;
  }

  give(client: Client): void {
    this.#idle.push(client);
  }

  /** Resolves when the instance's thread has been free to answer. */
  async probe(): Promise<void> {
    const client = this.take();
    try {
      const { body } = await client.request({ method: "GET", path: "/", headers: [CALL_HEADER, "{}"] });
      await body.dump();
    } finally {
      this.give(client);
    }
  }

  close(): void {
    for (const client of this.#all) void client.destroy();
  }
}

/**
 * undici waits a turn of the event loop before it reuses a socket, lest bytes that the peer sent
 * unasked pass for the next response. Requests then leave in batches, the server and the instance
 * take turns instead of working together, and throughput is lost. The wait protects nothing here,
 * since an instance may already answer its own calls as it likes. undici has no option for it, so
 * the mark that it keeps on a used socket is held down.
 */
function reuseAtOnce(socket: Socket): void {
  const mark = Object.getOwnPropertySymbols(socket).find((it) => it.description === "kSocketUsed");
  if (mark) Object.defineProperty(socket, mark, { get: () => false, set() {} });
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
