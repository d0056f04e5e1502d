import type { Readable } from "node:stream";
import { LIMITS, MIB } from "../../model/limits.ts";

/** Room for a log line of which JSON has escaped every character. */
const MOST_LINE_LENGTH = 7 * LIMITS.logLineLength;

/** The server reads this much of one instance's output in a window. Past it the pipe fills, and the instance waits. */
const WINDOW_MS = 100;
const WINDOW_BYTES = 2 * MIB;
const LEAST_LINE_BYTES = 256;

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
