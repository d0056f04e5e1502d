import { once } from "node:events";
import { lstat, mkdir, rm } from "node:fs/promises";
import { connect, createServer, type Socket } from "node:net";
import { dirname } from "node:path";
import { LoamsError } from "../model/errors.ts";
import { addressOf } from "./address.ts";
import { frameOf, framesFrom } from "./frames.ts";
import { ConsumerMessageSchema, HostMessageSchema, type HostReport } from "./generated/meter_pb.ts";

interface ConsumerOptions {
  socketPath: string;
  /** Resolves once the report is stored durably; only then is it acknowledged. */
  store(report: HostReport): Promise<void>;
  /** A connection was dropped, over a bad frame or because `store` failed. */
  onError(error: unknown): void;
}

/** Listens on the meter socket. Returns the way to stop. */
export async function consume({ socketPath, store, onError }: ConsumerOptions): Promise<() => Promise<void>> {
  const conversations = new Map<Socket, Promise<void>>();

  async function converse(socket: Socket): Promise<void> {
    for await (const { message } of framesFrom(HostMessageSchema, socket)) {
      if (message.case === "report") {
        await store(message.value);
        const value = { seq: message.value.seq };
        socket.write(frameOf(ConsumerMessageSchema, { message: { case: "ack", value } }));
      } else if (message.case === "finished") {
        const value = { cgroupPath: message.value.cgroupPath };
        socket.write(frameOf(ConsumerMessageSchema, { message: { case: "readAck", value } }));
      }
    }
  }

  const server = createServer((socket) => {
    const conversation = converse(socket.on("error", () => {})).catch((error) => {
      if (server.listening && error !== socket.errored) onError(error);
    });
    conversations.set(socket, conversation);
    void conversation.then(() => conversations.delete(socket.destroy()));
  });

  await mkdir(dirname(socketPath), { recursive: true });
  const address = addressOf(socketPath);
  await removeStale(address.path, socketPath);
  await once(server.listen(address.path), "listening");

  return async () => {
    server.close();
    for (const socket of conversations.keys()) socket.destroy();
    await Promise.all(conversations.values());
    address.release();
  };
}

/** A consumer that was killed leaves its socket behind. One that lives, or any other file, is left alone. */
async function removeStale(path: string, shownAs: string): Promise<void> {
  const found = await lstat(path).catch(() => undefined);
  if (!found) return;
  if (!found.isSocket()) throw new LoamsError("CONFLICT", `${shownAs} is not a socket; choose another path`);
  const probe = connect(path);
  const isAlive = await once(probe, "connect").then(Boolean, () => false);
  probe.destroy();
  if (isAlive) throw new LoamsError("CONFLICT", `Another consumer listens on ${shownAs}; stop it first`);
  await rm(path);
}
