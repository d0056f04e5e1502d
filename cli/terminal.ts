/** Results go to stdout and progress to stderr. Text that a function or a server chose never steers the terminal. */

import { getSystemErrorMessage } from "node:util";
import { messageOf, systemCodeOf } from "../model/errors.ts";

export interface Reporting {
  json?: boolean;
}

export type InOrg = Reporting & { org?: string };

export function print(text: string): void {
  process.stdout.write(`${inert(text)}\n`);
}

export function progress(text: string): void {
  process.stderr.write(`${inert(text)}\n`);
}

export function report<T>({ json }: Reporting, value: T, forPeople: (value: T) => string): void {
  print(json ? JSON.stringify(value, null, 2) : forPeople(value));
}

/** Columns, aligned. */
export function table(heads: string[], rows: (string | number)[][]): string {
  const all = [heads, ...rows.map((row) => row.map(String))].filter((row) => row.length > 0);
  const widths = (all[0] ?? []).map((_, i) =>
    all.reduce((most, row) => Math.max(most, row[i]?.length ?? 0), 0),
  );
  return all
    .map((row) =>
      row
        .map((cell, i) => cell.padEnd(widths[i] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

export function figure(value: number, decimals = 0): string {
  // `toLocaleString` would load ICU's tables, and hold up the first response of `loams dev`.
  return value.toFixed(decimals).replace(/\d+/, (whole) => whole.replace(/\B(?=(?:\d{3})+$)/g, ","));
}

/** In the largest unit that it has one of. */
export function duration(ms: number): string {
  const units = Object.entries({ d: 86_400_000, h: 3_600_000, min: 60_000, s: 1000 });
  const [unit, size] = units.find(([, size]) => ms >= size) ?? ["ms", 1];
  return `${figure(ms / size, size === 1 ? 0 : 1)} ${unit}`;
}

/** A message's further lines are indented, so that none can pass for an entry of its own. */
export function hanging(message: string): string {
  return message.replaceAll("\n", "\n    ");
}

/** For a cell whose text someone else chose, and which must not pass for rows of its own. */
export function oneLine(text: string): string {
  return /[\n\t]/.test(text) ? JSON.stringify(text) : text;
}

/** The escapes are JSON's, so JSON stays the same JSON. */
function inert(text: string): string {
  return text.replace(
    /[^\P{Cc}\n\t]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** A file's error reads `path: no such file or directory`, without the system call. */
export function describe(error: unknown): string {
  if (!(error instanceof Error && "path" in error && "errno" in error)) return messageOf(error);
  const cause =
    systemCodeOf(error) === "EEXIST" ? "is in the way" : getSystemErrorMessage(Number(error.errno));
  return `${error.path}: ${cause}; check the path`;
}
