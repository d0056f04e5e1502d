import type { Socket } from "node:net";
import { Client } from "undici";
import { LIMITS } from "../../model/limits.ts";
import { Sessions } from "./sessions.ts";
import { type Address, dial } from "./sockets.ts";

/** Under the 2 s after which gunicorn, the hastiest of the common servers, closes an idle connection. */
const KEEP_ALIVE_MS = 1500;

/** The connections to one address. undici's own pool looks through all of its clients on each call. */
export class Connections {
  readonly http2: Sessions;
  readonly #options: Client.Options;
  readonly #all: Client[] = [];
  readonly #idle: Client[] = [];

  /** `keepAliveMs` must be well under the time for which the far side keeps a connection, so that the two never cross. */
  constructor(address: Address, keepAliveMs = KEEP_ALIVE_MS) {
    this.http2 = new Sessions(address);
    this.#options = {
      connect(_options, done) {
        dial(address, "http/1.1").then(
          (socket) => {
            done(null, socket);
            reuseAtOnce(socket);
          },
          (error: Error) => done(error, null),
        );
      },
      // A connection has one call at a time. At 1, undici would also wait a turn of the event loop after each.
      pipelining: 2,
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: keepAliveMs,
      keepAliveMaxTimeout: keepAliveMs,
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

  close(): void {
    for (const client of this.#all) void client.destroy();
    this.http2.close();
  }
}

/**
 * undici waits a turn of the event loop before it reuses a socket, lest bytes that the peer sent
 * unasked pass for the next response. Requests then leave in batches, the server and the instance
 * take turns instead of working together, and throughput is lost. The wait catches only bytes that come
 * within that turn, and a connection carries one function's calls alone. undici has no option for it, so
 * the mark that it keeps on a used socket is held down.
 */
function reuseAtOnce(socket: Socket): void {
  const mark = Object.getOwnPropertySymbols(socket).find((it) => it.description === "kSocketUsed");
  if (mark) Object.defineProperty(socket, mark, { get: () => false, set() {} });
}
