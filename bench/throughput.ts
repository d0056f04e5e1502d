import type { Contender } from "./contenders.ts";
import { cpuMs } from "./proc.ts";
import { median } from "./results.ts";
import { wrk } from "./wrk.ts";

/** V8 goes on optimising for several seconds. */
const WARM_UP_SECONDS = 10;
/** Many short rounds, so that a change in the machine's speed hits all alike. */
const ROUNDS = 15;

type Measured = Pick<Contender, "url"> & { pids?: number[] };

interface Round {
  perSecond: number;
  medianMicroseconds: number;
  /** For each of the contender's `pids`, the CPU that a request took. */
  microseconds: number[];
}

async function roundOf({ url, pids = [] }: Measured, connections: number, seconds: number): Promise<Round> {
  const before = pids.map(cpuMs);
  const { requests, perSecond, medianMicroseconds } = await wrk(url, connections, seconds);
  const microseconds = pids.map((pid, i) => (1000 * (cpuMs(pid) - (before[i] ?? 0))) / requests);
  return { perSecond, medianMicroseconds, microseconds };
}

/** The medians of each. */
export async function interleaved(
  contenders: Measured[],
  { connections = 32, seconds = 2, warmUpSeconds = WARM_UP_SECONDS } = {},
): Promise<Round[]> {
  const series = contenders.map((contender): [Measured, Round[]] => [contender, []]);
  for (const contender of contenders) await roundOf(contender, connections, warmUpSeconds);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [contender, rounds] of series) rounds.push(await roundOf(contender, connections, seconds));
  }
  return series.map(([{ pids = [] }, rounds]) => ({
    perSecond: median(rounds.map((it) => it.perSecond)),
    medianMicroseconds: median(rounds.map((it) => it.medianMicroseconds)),
    microseconds: pids.map((_, i) => median(rounds.flatMap((it) => it.microseconds[i] ?? []))),
  }));
}

export async function interleavedRates(contenders: Contender[]): Promise<number[]> {
  return (await interleaved(contenders)).map((it) => it.perSecond);
}
