import type { IncomingHttpHeaders } from "node:http";
import type { Readable } from "node:stream";
import { LoamsError } from "../model/errors.ts";
import type { FairShare } from "../model/fair-share.ts";
import { KIB, MIB } from "../model/limits.ts";

/** Reads a stream whole. `take` is asked for room as the bytes come. A refusal leaves the stream open, to be answered. */
export async function readWhole(
  stream: Readable,
  mostBytes: number,
  take: (bytes: number) => boolean,
): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of stream.iterator({ destroyOnReturn: false })) {
    bytes += chunk.length;
    if (bytes > mostBytes) throw tooLarge("The body", mostBytes);
    if (!take(chunk.length))
      throw new LoamsError("RATE_LIMITED", "The org has all the bodies that this node can hold for it");
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** A request's body, counted in its org's share of `memory` until it is released. */
export function heldBody(
  incoming: Readable & { headers: IncomingHttpHeaders },
  memory: FairShare,
  org: string,
): { read(mostBytes: number): Promise<Buffer>; release(): void } {
  let heldBytes = 0;
  return {
    async read(mostBytes) {
      if (Number(incoming.headers["content-length"]) > mostBytes) throw tooLarge("The body", mostBytes);
      return readWhole(incoming, mostBytes, (bytes) => {
        const hasRoom = memory.take(org, bytes);
        if (hasRoom) heldBytes += bytes;
        return hasRoom;
      });
    },
    release: () => memory.give(org, heldBytes),
  };
}

export function tooLarge(subject: string, mostBytes: number): LoamsError {
  const limit = mostBytes >= MIB ? `${mostBytes / MIB} MiB` : `${mostBytes / KIB} KiB`;
  return new LoamsError("PAYLOAD_TOO_LARGE", `${subject} is over the limit of ${limit}`);
}
