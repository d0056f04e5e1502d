import { z } from "zod";
import { FRAME, FRAME_HEAD_BYTES, type Message, MOST_FRAME_BYTES } from "../../model/lambda-protocol.ts";
import { LogLevel } from "../../model/log.ts";
import { fromJson } from "../../model/problems.ts";

/** A day of one processor is more than any environment lives to use unreported. */
const Usec = z.number().min(0).max(86_400e6);

export const LogRecord = z.object({
  level: LogLevel,
  message: z.string(),
  invocationId: z.string().max(64).nullable(),
  line: z.int().min(0),
});

const MessageSchema: z.ZodType<Message> = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("head"),
    status: z.int().min(200).max(599),
    statusText: z.string(),
    headers: z.array(z.string()),
  }),
  z.object({ type: z.literal("end") }),
  z.object({ type: z.literal("fail"), cause: z.enum(["threw", "broke", "deadline", "size"]) }),
  z.object({ type: z.literal("unloadable"), stack: z.string() }),
  z.object({ type: z.literal("unready"), reason: z.string(), isPassing: z.boolean() }),
  LogRecord.extend({ type: z.literal("log") }),
  z.object({ type: z.literal("usage"), cpuUsec: Usec, compileUsec: Usec, overheadUsec: Usec }),
]);

/** Reads frames from bytes that are cut anywhere. From the first thing that is no frame, it gives nothing more. */
export class FrameReader {
  #pending: Buffer = Buffer.alloc(0);
  #isBroken = false;

  *read(chunk: Uint8Array): Generator<Uint8Array | Message> {
    if (this.#isBroken) return;
    this.#pending = Buffer.concat([this.#pending, chunk]);
    while (this.#pending.length >= FRAME_HEAD_BYTES) {
      const length = this.#pending.readUInt32BE(1);
      const end = FRAME_HEAD_BYTES + length;
      if (length <= MOST_FRAME_BYTES && this.#pending.length < end) return;
      const frame =
        length <= MOST_FRAME_BYTES && decode(this.#pending[0], this.#pending.subarray(FRAME_HEAD_BYTES, end));
      this.#isBroken = !frame;
      if (!frame) return;
      this.#pending = this.#pending.subarray(end);
      yield frame;
    }
  }
}

function decode(type: number | undefined, payload: Buffer): Uint8Array | Message | undefined {
  if (type === FRAME.data) return payload;
  return type === FRAME.message ? fromJson(MessageSchema, payload.toString()) : undefined;
}
