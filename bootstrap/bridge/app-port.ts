import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { joinPort } from "./join.ts";

const HINT_AFTER_MS = 2000;
const DYING_MS = 100;

/** The port that the app listens on. */
export class AppPort {
  readonly #port: number;
  #host = "";

  constructor(port: number) {
    this.#port = port;
  }

  get isKnown(): boolean {
    return this.#host !== "";
  }

  /** Resolves once the app listens. With `ownPorts`, any other listener is the app's, and worth a hint. */
  async opened(ownPorts: readonly number[] | undefined): Promise<void> {
    const known = new Set([this.#port, ...(ownPorts ?? [])]);
    const hints = setInterval(() => ownPorts && this.#hint(known), HINT_AFTER_MS);
    for (let tries = 0; ; await sleep(Math.min(50, 5 + tries++ / 10))) {
      const host = tries % 4 === 3 ? "::1" : "127.0.0.1";
      const socket = connect(this.#port, host);
      if (await once(socket, "connect").catch(() => false)) this.#host = host;
      socket.destroy();
      if (this.isKnown) return clearInterval(hints);
    }
  }

  /** Opens a connection and says nothing. Any server closes it when it gets to it, and runs none of the app's code. */
  async knock(): Promise<void> {
    const socket = await this.#connect();
    const isReset = await once(socket.resume().end(), "close").then(() => false, Boolean);
    if (!isReset) return;
    // Some servers close in that way. So does the kernel, for one that has bound its port and died before it accepted.
    await sleep(DYING_MS);
    (await this.#connect()).destroy();
  }

  join(node: Socket): void {
    joinPort(node, this.#port, this.#host);
  }

  async #connect(): Promise<Socket> {
    const socket = connect(this.#port, this.#host);
    await once(socket, "connect");
    return socket;
  }

  async #hint(known: Set<number>): Promise<void> {
    const tables = await Promise.all(
      ["tcp", "tcp6"].map((it) => readFile(`/proc/net/${it}`, "utf8").catch(() => "")),
    );
    for (const [, hex = ""] of tables.join("").matchAll(/:([0-9A-F]{4}) 0+:0000 0A /g)) {
      const port = Number.parseInt(hex, 16);
      if (!known.has(port))
        console.error(`The app listens on port ${port}, and calls go to $PORT, which is ${this.#port}`);
      known.add(port);
    }
  }
}
