import { figure, print, table } from "../cli/terminal.ts";

export type Result = [measure: string, figures: string[], ratio: string, target: string, isMet: boolean];

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;
}

/** Below a hundred, a figure has a decimal. */
function compared(yardstick: number, ours: number): [figures: string[], ratio: string] {
  return [[yardstick, ours].map((it) => figure(it, Number(it < 100))), `${figure(ours / yardstick, 2)}×`];
}

export function atLeast(measure: string, yardstick: number, ours: number, ratio: number): Result {
  return [measure, ...compared(yardstick, ours), `≥ ${ratio}×`, ours >= ratio * yardstick];
}

export function atMost(measure: string, yardstick: number, ours: number, ratio: number): Result {
  return [measure, ...compared(yardstick, ours), `≤ ${ratio}×`, ours <= ratio * yardstick];
}

/** A comparison that has no target. */
export function noted(measure: string, yardstick: number, ours: number): Result {
  return [measure, ...compared(yardstick, ours), "", true];
}

export function under(measure: string, ours: number, bound: number): Result {
  return [measure, ["", figure(ours, ours < 1 ? 3 : 1)], "", `< ${bound}`, ours < bound];
}

/** A missed target makes the run exit with 1. */
export function printResults(contenders: string[], results: Result[]): void {
  const rows = results.map(([measure, figures, ratio, target, isMet]) => [
    measure,
    ...figures,
    ratio,
    target,
    target && (isMet ? "met" : "MISSED"),
  ]);
  print(table(["", ...contenders, "RATIO", "TARGET", ""], rows));
  if (results.some((result) => !result[4])) process.exitCode = 1;
}
