import type { Socket } from "node:net";
import { LoamsError } from "../model/errors.ts";
import type { FairShare } from "../model/fair-share.ts";

/** A request's socket may be TLS's or HTTP/2's wrapper of the one that was accepted. */
type Ends = Pick<Socket, "remoteAddress" | "remotePort" | "localAddress">;

/**
 * Bounds the services listener's connections. One that has shown a credential counts against its org.
 * Of the others the oldest makes way, so that holding connections open keeps nobody out.
 */
export class RemoteConnections {
  readonly #sockets: FairShare;
  readonly #mostStrangers: number;
  readonly #strangers = new Map<string, Socket>();

  constructor(sockets: FairShare, mostStrangers: number) {
    this.#sockets = sockets;
    this.#mostStrangers = mostStrangers;
  }

  add(socket: Socket): void {
    const key = keyOf(socket);
    this.#strangers.set(key, socket);
    socket.once("close", () => this.#strangers.get(key) === socket && this.#strangers.delete(key));
    for (const [oldestKey, oldest] of this.#strangers) {
      if (this.#strangers.size <= this.#mostStrangers) break;
      this.#strangers.delete(oldestKey);
      oldest.destroy();
    }
  }

  charge(ends: Ends, org: string): void {
    const key = keyOf(ends);
    const socket = this.#strangers.get(key);
    if (!socket) return;
    if (!this.#sockets.take(org))
      throw new LoamsError("RATE_LIMITED", "The org has too many connections open");
    this.#strangers.delete(key);
    socket.once("close", () => this.#sockets.give(org));
  }
}

function keyOf({ remoteAddress, remotePort, localAddress }: Ends): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}
