import type { Readable } from "node:stream";
import { z } from "zod";
import { LISTENING, NOTICE_MARK, type Notice } from "../../model/instance-protocol.ts";
import { KIB } from "../../model/limits.ts";
import { LogLevel } from "../../model/log.ts";
import { fromJson } from "../../model/problems.ts";
import { readLines } from "../logs/lines.ts";

const COMPLAINT_KEPT = 8 * KIB;

const InvocationId = z.string().max(64);
const NoticeSchema: z.ZodType<Notice> = z.union([
  z.tuple([z.literal("ran"), InvocationId, z.number().min(0)]),
  z.tuple([z.enum(["hold", "release"]), InvocationId]),
  z.tuple([z.literal("log"), InvocationId.nullable(), LogLevel, z.string()]),
]);

/** Reads what an instance prints. A line that is no notice counts as a log line of no call. */
export class Output {
  readonly listening: Promise<void>;
  onNotice: (notice: Notice) => void;
  /** The end of what a program has printed, which says why it did not start, or why it died. */
  complaint = "";
  readonly #redact: (line: string) => string;
  #isListening = false;

  constructor(
    { stdout, stderr }: { stdout: Readable; stderr: Readable },
    forAuthor: (line: string) => string,
    onNotice: (notice: Notice) => void,
    redact: (line: string) => string,
  ) {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.listening = promise;
    this.onNotice = onNotice;
    this.#redact = redact;
    readLines(stdout, (line) => {
      if (!this.#isListening && line.startsWith(LISTENING)) {
        this.#isListening = true;
        resolve();
      } else {
        const notice = noticeOf(line);
        if (!notice) this.#keep(line);
        this.onNotice(notice ?? ["log", null, "info", line]);
      }
    });
    readLines(stderr, (line) => {
      this.#keep(line);
      const message = this.#isListening ? forAuthor(line) : "";
      if (message !== "") this.onNotice(["log", null, "error", message]);
    });
  }

  /** It is redacted first, since what is made of it is cut anywhere. */
  #keep(line: string): void {
    this.complaint = `${this.complaint}${this.#redact(line)}\n`.slice(-COMPLAINT_KEPT);
  }
}

export function noticeOf(line: string): Notice | undefined {
  // Output with no line end of its own may stand before the mark.
  const mark = line.indexOf(NOTICE_MARK);
  return mark < 0 ? undefined : fromJson(NoticeSchema, line.slice(mark + 1));
}
