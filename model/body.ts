import type { IncomingHttpHeaders } from "node:http";
import type { Readable } from "node:stream";
import { LoamsError } from "./errors.ts";
import type { FairShare } from "./fair-share.ts";
import { KIB, MIB } from "./limits.ts";

/** What a chunk costs however small it is, so that a body in single bytes can't pass for a cheap one. */
const CHUNK_BYTES = 256;

export function memoryFor(chunk: Uint8Array): number {
  return chunk.length + CHUNK_BYTES;
}

/** Reads a stream whole. `take` is asked for room as the bytes come. A refusal leaves the stream open, to be answered. */
export async function readWhole(
  stream: Readable,
  mostBytes: number,
  take: (bytes: number) => boolean,
  subject = "The body",
): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of stream.iterator({ destroyOnReturn: false })) {
    bytes += chunk.length;
    if (bytes > mostBytes) throw tooLarge(subject, mostBytes);
    if (!take(memoryFor(chunk))) throw noRoom();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Bodies that are read whole, and counted in their org's share of some memory until they are released together. */
export interface Hold {
  read(stream: Readable, mostBytes: number, subject?: string): Promise<Buffer>;
  /** For what is held but not read here. It throws if there is no room. */
  reserve(bytes: number): void;
  release(): void;
}

export function holdFor(memory: FairShare, org: string): Hold {
  let heldBytes = 0;
  let isReleased = false;
  // A read may outlast a call that has met its deadline.
  const take = (bytes: number): boolean => {
    const hasRoom = !isReleased && memory.take(org, bytes);
    if (hasRoom) heldBytes += bytes;
    return hasRoom;
  };
  return {
    read: (stream, mostBytes, subject) => readWhole(stream, mostBytes, take, subject),
    reserve(bytes) {
      if (!take(bytes)) throw noRoom();
    },
    release() {
      isReleased = true;
      memory.give(org, heldBytes);
      heldBytes = 0;
    },
  };
}

/** A request's body, counted in its org's share of `memory` until it is released. */
export function heldBody(
  incoming: Readable & { headers: IncomingHttpHeaders },
  memory: FairShare,
  org: string,
): { read(mostBytes: number): Promise<Buffer>; release(): void; hold: Hold } {
  const hold = holdFor(memory, org);
  return {
    async read(mostBytes) {
      if (Number(incoming.headers["content-length"]) > mostBytes) throw tooLarge("The body", mostBytes);
      return hold.read(incoming, mostBytes);
    },
    release: hold.release,
    hold,
  };
}

export function tooLarge(subject: string, mostBytes: number): LoamsError {
  const limit = mostBytes >= MIB ? `${mostBytes / MIB} MiB` : `${mostBytes / KIB} KiB`;
  return new LoamsError("PAYLOAD_TOO_LARGE", `${subject} is over the limit of ${limit}`);
}

function noRoom(): LoamsError {
  return new LoamsError("RATE_LIMITED", "The org has all the bodies that this node can hold for it");
}
