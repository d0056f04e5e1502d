import { execFileSync } from "node:child_process";
import { BIN } from "../contenders.ts";
import { atMost, median, type Result } from "../results.ts";

const ROUNDS = 41;

function timeOf(...args: string[]): number {
  const from = performance.now();
  execFileSync(process.execPath, args);
  return performance.now() - from;
}

export async function help(): Promise<Result[]> {
  const [nodeMs, oursMs]: [number[], number[]] = [[], []];
  for (let i = 0; i < ROUNDS; i++) {
    nodeMs.push(timeOf("-e", "0"));
    oursMs.push(timeOf(BIN, "--help"));
  }
  return [atMost("`loams --help`, ms, against `node -e 0`", median(nodeMs), median(oursMs), 3)];
}
