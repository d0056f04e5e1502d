import type { Socket } from "node:net";
import { create, type DescMessage, type MessageInitShape, type MessageShape } from "@bufbuild/protobuf";
import { sizeDelimitedDecodeStream, sizeDelimitedEncode, sizeDelimitedPeek } from "@bufbuild/protobuf/wire";
import { MIB } from "../model/limits.ts";

const MOST_FRAME_BYTES = 16 * MIB;

export function frameOf<Desc extends DescMessage>(schema: Desc, message: MessageInitShape<Desc>): Uint8Array {
  return sizeDelimitedEncode(schema, create(schema, message));
}

/** The envelopes that arrive on a socket. Throws on a frame that is malformed or too large. */
export function framesFrom<Desc extends DescMessage>(
  schema: Desc,
  socket: Socket,
): AsyncIterable<MessageShape<Desc>> {
  return sizeDelimitedDecodeStream(schema, socket, { readMaxBytes: MOST_FRAME_BYTES });
}

export function isOneFrame(bytes: Uint8Array): boolean {
  const header = sizeDelimitedPeek(bytes);
  return !header.eof && header.offset + header.size === bytes.length;
}
