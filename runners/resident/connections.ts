import { Client } from "undici";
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
      socketPath,
      connectTimeout: 0,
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
