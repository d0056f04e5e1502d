import type { Readable } from "node:stream";
import { z } from "zod";
import { LISTENING, NOTICE_MARK, type Notice } from "../../model/instance-protocol.ts";
import { KIB, LIMITS, MIB } from "../../model/limits.ts";
import { LogLevel } from "../../model/log.ts";
import { fromJson } from "../../model/problems.ts";

/** Room for a log line of which JSON has escaped every character. */
const MOST_LINE_LENGTH = 7 * LIMITS.logLineLength;
const STDERR_KEPT = 8 * KIB;

/** The server reads this much of one instance's output in a window. Past it the pipe fills, and the instance waits. */
const WINDOW_MS = 100;
const WINDOW_BYTES = 2 * MIB;
const LEAST_LINE_BYTES = 256;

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
  /** The end of stderr, which says why a program did not start, or why it died. */
  complaint = "";
  #isListening = false;

  constructor(
    { stdout, stderr }: { stdout: Readable; stderr: Readable },
    forAuthor: (line: string) => string,
    onNotice: (notice: Notice) => void,
  ) {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.listening = promise;
    this.onNotice = onNotice;
    readLines(stdout, (line) => {
      if (!this.#isListening && line.startsWith(LISTENING)) {
        this.#isListening = true;
        resolve();
      } else {
        this.onNotice(noticeOf(line) ?? ["log", null, "info", line]);
      }
    });
    readLines(stderr, (line) => {
      this.complaint = `${this.complaint}${line}\n`.slice(-STDERR_KEPT);
      const message = this.#isListening ? forAuthor(line) : "";
      if (message !== "") this.onNotice(["log", null, "error", message]);
    });
  }
}

export function noticeOf(line: string): Notice | undefined {
  // Output with no line end of its own may stand before the mark.
  const mark = line.indexOf(NOTICE_MARK);
  return mark < 0 ? undefined : fromJson(NoticeSchema, line.slice(mark + 1));
}

export function readLines(stream: Readable, onLine: (line: string) => void): void {
  let rest = "";
  let windowEndsAt = 0;
  let spent = 0;
  stream.setEncoding("utf8").on("error", () => {});
  stream.on("end", () => rest && onLine(rest));
  stream.on("data", (text: string) => {
    const lines = (rest + text).split("\n");
    rest = (lines.pop() ?? "").slice(0, MOST_LINE_LENGTH);
    for (const line of lines) if (line !== "") onLine(line.slice(0, MOST_LINE_LENGTH));

    const now = performance.now();
    if (now >= windowEndsAt) [windowEndsAt, spent] = [now + WINDOW_MS, 0];
    spent += Math.max(text.length, lines.length * LEAST_LINE_BYTES);
    if (spent < WINDOW_BYTES) return;
    stream.pause();
    setTimeout(() => stream.resume(), windowEndsAt - now);
  });
}
