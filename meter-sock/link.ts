import { EventEmitter, once } from "node:events";
import { connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { addressOf } from "./address.ts";
import { frameOf, framesFrom } from "./frames.ts";
import { ConsumerMessageSchema, HostMessageSchema, type SandboxFinished } from "./generated/meter_pb.ts";
import type { Spool } from "./spool.ts";

const FIRST_BACKOFF_MS = 100;
const LAST_BACKOFF_MS = 10_000;

interface LinkOptions {
  socketPath: string;
  hostId: string;
  spool: Spool;
  /** Called on each new connection, before anything is sent on it. */
  onConnect(): void;
  onReadAck(cgroupPath: string): void;
}

/**
 * Keeps a connection to the consumer and sends it the spool.
 *
 * An ack names no host. So a connection carries the reports of one `host_id`: those that
 * earlier runs of the server left go first, each run's on a connection of its own.
 */
export class Link {
  readonly #options: LinkOptions;
  readonly #spoolEvents = new EventEmitter<{ change: [] }>();
  readonly #closed = new AbortController();
  readonly #running: Promise<void>;
  #socket: Socket | undefined;

  constructor(options: LinkOptions) {
    this.#options = options;
    this.#running = this.#run();
  }

  get connected(): boolean {
    return this.#socket !== undefined;
  }

  /** Tells the link that the spool has a new report. */
  wake(): void {
    this.#spoolEvents.emit("change");
  }

  announce(value: Omit<SandboxFinished, "$typeName">): void {
    this.#socket?.write(frameOf(HostMessageSchema, { message: { case: "finished", value } }));
  }

  /** Gives a connected consumer this long to acknowledge what is left, then hangs up. */
  async close(graceMs: number): Promise<void> {
    const signal = AbortSignal.timeout(graceMs);
    while (this.connected && this.#options.spool.after(0) && !signal.aborted) {
      await once(this.#spoolEvents, "change", { signal }).catch(() => {});
    }
    this.#closed.abort();
    await this.#running;
  }

  async #run(): Promise<void> {
    const { signal } = this.#closed;
    const { spool } = this.#options;
    let backoff = FIRST_BACKOFF_MS;
    while (!signal.aborted) {
      const oldest = spool.after(0);
      const heard = await this.#converse(oldest?.hostId ?? this.#options.hostId);
      if (heard) backoff = FIRST_BACKOFF_MS;
      await sleep(backoff, undefined, { signal }).catch(() => {});
      backoff = Math.min(backoff * 2, LAST_BACKOFF_MS);
    }
  }

  /** One connection, from start to end. Returns whether a consumer took it. */
  async #converse(hostId: string): Promise<boolean> {
    const over = new AbortController();
    const signal = AbortSignal.any([over.signal, this.#closed.signal]);
    try {
      const socket = await this.#dial(signal);
      this.#socket = socket;
      this.#options.onConnect();
      await Promise.race([this.#send(socket, hostId, signal), this.#receive(socket, hostId)]);
    } catch {
      // No consumer, or it went away. The spool keeps everything for the next one.
    }
    const wasConnected = this.connected;
    this.#socket = undefined;
    over.abort();
    this.wake();
    return wasConnected;
  }

  async #dial(signal: AbortSignal): Promise<Socket> {
    const address = addressOf(this.#options.socketPath);
    const socket = connect({ path: address.path, signal }).on("error", () => {});
    await once(socket, "connect").finally(address.release);
    return socket;
  }

  /** Returns once an earlier run's reports are all acknowledged. For this run's, it goes on for ever. */
  async #send(socket: Socket, hostId: string, signal: AbortSignal): Promise<void> {
    const { spool } = this.#options;
    let sent = 0;
    while (hostId === this.#options.hostId || spool.after(0)?.hostId === hostId) {
      const report = spool.after(sent);
      if (report?.hostId !== hostId) {
        await once(this.#spoolEvents, "change", { signal });
        continue;
      }
      sent = report.order;
      const frame = await spool.read(report);
      if (frame && !socket.write(frame)) await once(socket, "drain", { signal });
    }
  }

  async #receive(socket: Socket, hostId: string): Promise<void> {
    for await (const { message } of framesFrom(ConsumerMessageSchema, socket)) {
      if (message.case === "readAck") this.#options.onReadAck(message.value.cgroupPath);
      if (message.case === "ack") this.#options.spool.acknowledge(hostId, Number(message.value.seq));
      this.wake();
    }
  }
}
