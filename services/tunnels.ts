import { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { type Destination, destinationOf, EgressRefusal } from "../model/host-rules.ts";
import { UNREACHED_HEADER } from "../model/instance-protocol.ts";
import { splice } from "../model/sockets.ts";
import { reasonOf } from "./upstreams.ts";

/** The TCP connections of one instance, each asked for by a CONNECT. */
export class Tunnels {
  readonly #dial: (destination: Destination) => Promise<Socket>;
  readonly #sockets = new Set<Socket>();
  #isClosed = false;

  /** `dial` also decides what may be reached. */
  constructor(dial: (destination: Destination) => Promise<Socket>) {
    this.#dial = dial;
  }

  async open(authority: string | undefined, socket: Duplex, early: Buffer): Promise<void> {
    if (!(socket instanceof Socket)) return;
    this.#keep(socket).unshift(early);
    const url = URL.parse(`http://${authority}`);
    try {
      if (!url) throw new EgressRefusal("the address is not valid");
      const upstream = this.#keep(await this.#dial(destinationOf(url)));
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      splice(socket, upstream);
    } catch (error) {
      socket.write(`HTTP/1.1 502 Bad Gateway\r\n${UNREACHED_HEADER}: ${reasonOf(error, url)}\r\n\r\n`);
      socket.destroySoon();
    }
  }

  close(): void {
    this.#isClosed = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  #keep(socket: Socket): Socket {
    this.#sockets.add(socket.on("error", () => {}).once("close", () => this.#sockets.delete(socket)));
    return this.#isClosed ? socket.destroy() : socket;
  }
}
