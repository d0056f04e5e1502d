import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Contender } from "./contenders.ts";
import { median } from "./results.ts";

/** V8 goes on optimising for several seconds. */
const WARM_UP_SECONDS = 10;
/** Many short rounds, so that a change in the machine's speed hits all alike. */
const ROUNDS = 15;
const ROUND_SECONDS = 2;

async function requestsPerSecond(url: string, seconds: number): Promise<number> {
  const { stdout } = await promisify(execFile)("wrk", ["-t1", "-c32", `-d${seconds}s`, url]);
  if (/Non-2xx|Socket errors/.test(stdout)) throw new Error(`Requests failed:\n${stdout}`);
  return Number(/Requests\/sec:\s+([\d.]+)/.exec(stdout)?.[1]);
}

/** The median requests a second of each. */
export async function interleavedRates(contenders: Contender[]): Promise<number[]> {
  const series = contenders.map(({ url }): { url: string; rates: number[] } => ({ url, rates: [] }));
  for (const { url } of series) await requestsPerSecond(url, WARM_UP_SECONDS);
  for (let round = 0; round < ROUNDS; round++) {
    for (const { url, rates } of series) rates.push(await requestsPerSecond(url, ROUND_SECONDS));
  }
  return series.map(({ rates }) => median(rates));
}
