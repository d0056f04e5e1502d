import type { Readable } from "node:stream";
import { LoamsError } from "../model/errors.ts";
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

export function tooLarge(subject: string, mostBytes: number): LoamsError {
  const limit = mostBytes >= MIB ? `${mostBytes / MIB} MiB` : `${mostBytes / KIB} KiB`;
  return new LoamsError("PAYLOAD_TOO_LARGE", `${subject} is over the limit of ${limit}`);
}
