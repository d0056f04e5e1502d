import type { Readable } from "node:stream";
import { z } from "zod";
import { LISTENING, NOTICE_KEY_LENGTH, NOTICE_MARK, type Notice } from "../../model/instance-protocol.ts";
import { KIB } from "../../model/limits.ts";
import { LogLevel } from "../../model/log.ts";
import { fromJson } from "../../model/problems.ts";
import { readLines } from "../logs/lines.ts";

const COMPLAINT_KEPT = 8 * KIB;

const InvocationId = z.string().max(64);
const Count = z.number().min(0);
const Report = z.object({
  cpuUsec: Count,
  fuel: Count,
  overheadUsec: Count,
  failure: z
    .object({ message: z.string().max(1000), limit: z.enum(["cpu", "memory"]).optional() })
    .optional(),
});
const NoticeSchema: z.ZodType<Notice> = z.union([
  z.tuple([z.literal("ran"), InvocationId, Count]),
  z.tuple([z.enum(["hold", "release"]), InvocationId]),
  z.tuple([z.literal("loaded"), z.null()]),
  z.tuple([z.literal("log"), InvocationId.nullable(), LogLevel, z.string()]),
  z.tuple([z.literal("ended"), InvocationId, Report]),
]);

interface OutputOptions<Speaker> {
  /** How many sockets it must listen on. */
  listeners: number;
  /** Whose a line is, by the key that it shows. */
  speakerOf(key: string): Speaker | undefined;
  forAuthor(line: string): string;
  redact(line: string): string;
}

/** Reads what an instance prints. A line that is no notice counts as a log line of no call. */
export class Output<Speaker> {
  readonly listening: Promise<void>;
  /** With no speaker, the notice is a log line, and is redacted. */
  onNotice: (notice: Notice, speaker: Speaker | undefined) => void = () => {};
  /** The end of what a program has printed, which says why it did not start, or why it died. */
  complaint = "";

  constructor(
    { stdout, stderr }: { stdout: Readable; stderr: Readable },
    { listeners, speakerOf, forAuthor, redact }: OutputOptions<Speaker>,
  ) {
    const { promise, resolve } = Promise.withResolvers<void>();
    let awaited = listeners;
    this.listening = promise;
    const tell = (level: LogLevel, message: string, speaker: Speaker | undefined): void =>
      this.onNotice(["log", null, level, speaker ? message : redact(message)], speaker);
    // It is redacted first, since what is made of it is cut anywhere.
    const keep = (line: string): void => {
      this.complaint = `${this.complaint}${redact(line)}\n`.slice(-COMPLAINT_KEPT);
    };

    readLines(stdout, (line) => {
      if (awaited > 0 && line.startsWith(LISTENING)) {
        if (--awaited === 0) resolve();
        return;
      }
      const speaker = speakerOf(keyOf(line));
      const notice = speaker && noticeOf(line);
      if (notice) return this.onNotice(notice, speaker);
      keep(line);
      tell("info", line, speaker);
    });
    readLines(stderr, (line) => {
      keep(line);
      const message = awaited === 0 ? forAuthor(line) : "";
      if (message !== "") tell("error", message, speakerOf(""));
    });
  }
}

export function noticeOf(line: string): Notice | undefined {
  // Output with no line end of its own may stand before the mark, which JSON never holds.
  const mark = line.lastIndexOf(NOTICE_MARK);
  return mark < 0 ? undefined : fromJson(NoticeSchema, line.slice(mark + 1));
}

function keyOf(line: string): string {
  const mark = line.lastIndexOf(NOTICE_MARK);
  return mark < NOTICE_KEY_LENGTH ? "" : line.slice(mark - NOTICE_KEY_LENGTH, mark);
}
