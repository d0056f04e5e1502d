/** A gRPC message on the wire: a byte that says whether it is compressed, four of its length, and its protobuf. */
import {
  create,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  ScalarType,
  toBinary,
} from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { tooLarge } from "../../../model/body.ts";
import { LoamsError } from "../../../model/errors.ts";
import { LIMITS } from "../../../model/limits.ts";
import { unimplemented } from "./status.ts";

const PREFIX_BYTES = 5;
const MS_BY_UNIT: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };

export function frameOf<Desc extends DescMessage>(schema: Desc, message: MessageInitShape<Desc>): Buffer {
  const bytes = toBinary(schema, create(schema, message));
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(bytes.length, 1);
  return Buffer.concat([prefix, bytes]);
}

/** Reads a body that is to hold one message. `read` refuses one past the limit that it is given. */
export async function readFrame(read: (mostBytes: number) => Promise<Buffer>): Promise<Buffer> {
  return read(PREFIX_BYTES + LIMITS.grpcMessageBytes).catch((error) => {
    const isTooLarge = error instanceof LoamsError && error.code === "PAYLOAD_TOO_LARGE";
    throw isTooLarge ? tooLarge("The message", LIMITS.grpcMessageBytes) : error;
  });
}

export function messageIn<Desc extends DescMessage>(schema: Desc, frame: Buffer): MessageShape<Desc> {
  if (frame[0] === 1) throw unimplemented("The message is compressed; switch off the client's compression");
  if (frame[0] !== 0 || frame.length < PREFIX_BYTES || frame.readUInt32BE(1) !== frame.length - PREFIX_BYTES)
    throw new LoamsError("VALIDATION_ERROR", "The call must carry exactly one gRPC message");
  const bytes = frame.subarray(PREFIX_BYTES);
  try {
    countFields(schema, bytes, { left: LIMITS.grpcMessageFields });
    return fromBinary(schema, bytes, { readUnknownFields: false });
  } catch (error) {
    if (error instanceof LoamsError) throw error;
    throw new LoamsError("VALIDATION_ERROR", "The message is not the protobuf that this method has");
  }
}

/**
 * Two bytes can stand for an object, so a message's size says little of what decoding it would cost.
 * With no schema the bytes are a map's entry. The decoder goes by a field's number alone,
 * and so each field must have the wire type by which it is counted.
 */
function countFields(schema: DescMessage | undefined, bytes: Uint8Array, budget: { left: number }): void {
  const reader = new BinaryReader(bytes);
  while (reader.pos < reader.len) {
    budget.left -= 1;
    if (budget.left < 0)
      throw new LoamsError("PAYLOAD_TOO_LARGE", `A message may have ${LIMITS.grpcMessageFields} fields`);
    const [number, wireType] = reader.tag();
    const field = schema?.fields.find((it) => it.number === number);
    const isVarint = field?.scalar === ScalarType.INT32 || field?.scalar === ScalarType.BOOL;
    const expected = isVarint ? WireType.Varint : WireType.LengthDelimited;
    if (field || !schema ? wireType !== expected : wireType === WireType.StartGroup)
      throw new Error("Wrong wire type");
    if (field?.fieldKind === "map") countFields(undefined, reader.bytes(), budget);
    else if (field?.message) countFields(field.message, reader.bytes(), budget);
    else reader.skip(wireType);
  }
}

/** Reads a `grpc-timeout`. One past what a timer can count, which is 24 days, is none. */
export function timeoutMsOf(header: string | undefined): number | undefined {
  if (header === undefined) return undefined;
  const [, amount, unit = ""] = /^(\d{1,15})(\w)$/.exec(header) ?? [];
  const ms = Math.ceil(Number(amount) * (MS_BY_UNIT[unit] ?? Number.NaN));
  if (Number.isNaN(ms))
    throw new LoamsError("VALIDATION_ERROR", 'grpc-timeout must be a number and a unit, such as "5S"');
  return ms < 2 ** 31 ? ms : undefined;
}
