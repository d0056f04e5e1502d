import type { HeaderLines } from "../../model/headers.ts";
import {
  FRAME_HEAD_BYTES,
  frameOf,
  LAMBDA_LIMITS,
  type LogRecord,
  type Message,
  MOST_FRAME_BYTES,
  type ResponseMode,
} from "../../model/lambda-protocol.ts";
import { LIMITS } from "../../model/limits.ts";

/** Lets a body of the full size come in many chunks. */
const FRAMING_BYTES = 8192;
const { stringify } = JSON;

/** Where frames go. The promise, if there is one, resolves when it wants more. */
export type Write = (frame: Buffer) => Promise<unknown> | undefined;

/** The frames of one event. It keeps within what Lambda carries, so that the usage at the end always fits. */
export class Answer {
  readonly #write: Write;
  #bodyRoom: number;
  #logRoom: number;
  #isAnswered = false;
  #isClosed = false;

  constructor(mode: ResponseMode, write: Write) {
    this.#write = write;
    this.#bodyRoom = LAMBDA_LIMITS[mode].bodyBytes + FRAMING_BYTES;
    this.#logRoom = LAMBDA_LIMITS[mode].logBytes;
  }

  /** Whether the response is still wanted: it has neither ended nor failed. */
  get isOpen(): boolean {
    return !this.#isAnswered;
  }

  /** How many more bytes of body it takes, at most. */
  get room(): number {
    return this.#bodyRoom;
  }

  /** Throws if it is one that the runner would not take. */
  head(status: number, statusText: string, headers: HeaderLines): void {
    if (status < 200 || status > 599) throw new RangeError(`A response can't have the status ${status}`);
    if (Buffer.byteLength(stringify([statusText, headers])) > LIMITS.headerBytes)
      throw new RangeError(`The response's head is over ${LIMITS.headerBytes} bytes`);
    this.send({ type: "head", status, statusText, headers });
  }

  send(message: Exclude<Message, { type: "log" | "usage" }>): void {
    if (this.#isAnswered) return;
    this.#isAnswered = message.type !== "head";
    void this.#write(messageFrame(message));
  }

  async data(chunk: Uint8Array): Promise<void> {
    for (let at = 0; at < chunk.length && this.isOpen; at += MOST_FRAME_BYTES) {
      const part = chunk.subarray(at, at + MOST_FRAME_BYTES);
      this.#bodyRoom -= FRAME_HEAD_BYTES + part.length;
      if (this.#bodyRoom < 0) this.send({ type: "fail", cause: "size" });
      else await this.#write(frameOf("data", part));
    }
  }

  log(record: LogRecord): void {
    if (this.#isClosed || this.#logRoom < 0) return;
    const frame = messageFrame({ type: "log", ...record });
    this.#logRoom -= frame.length;
    const full = {
      level: "warn",
      message: "The call logged more than fits here; CloudWatch has all of it",
    } as const;
    void this.#write(this.#logRoom < 0 ? messageFrame({ type: "log", ...record, ...full }) : frame);
  }

  close(usage?: Extract<Message, { type: "usage" }>): void {
    this.#isAnswered = true;
    this.#isClosed = true;
    if (usage) void this.#write(messageFrame(usage));
  }
}

function messageFrame(message: Message): Buffer {
  return frameOf("message", Buffer.from(stringify(message)));
}
