import * as fc from "fast-check";
import { expect } from "vitest";
import { LoamsError } from "../../model/errors.ts";

const { FUZZ_SEED, FUZZ_TIMES = 1 } = process.env;
if (FUZZ_SEED)
  console.log(`For the same cases again: FUZZ_SEED=${FUZZ_SEED} FUZZ_TIMES=${FUZZ_TIMES} npm run fuzz`);

/** No input here is over 2 MB. These are far above what a sound parser takes, and are there to catch a blow-up. */
const MOST_CPU_MS = 5000;
const MOST_GROWTH_MB = 200;
const HANG_MS = 20_000;

/** `check` gets a value of each arbitrary, so many times in `npm test`. */
export async function forAll(runs, arbitraries, check) {
  const measured = async (...values) => {
    const [cpu, peakKb] = [process.threadCpuUsage(), process.resourceUsage().maxRSS];
    const { promise: hang, reject } = Promise.withResolvers();
    const timer = setTimeout(reject, HANG_MS, new Error("It hangs"));
    await Promise.race([check(...values), hang]).finally(() => clearTimeout(timer));
    expect(process.threadCpuUsage(cpu).user / 1000, "ms of CPU").toBeLessThan(MOST_CPU_MS);
    expect((process.resourceUsage().maxRSS - peakKb) / 1024, "MB of memory").toBeLessThan(MOST_GROWTH_MB);
  };
  const seeded = FUZZ_SEED === undefined ? {} : { seed: Number(FUZZ_SEED) };
  await fc.assert(fc.asyncProperty(...arbitraries, measured), { ...seeded, numRuns: runs * FUZZ_TIMES });
}

/** What V8 and Node say when code trips, which tells a user nothing. */
const TRIPPED =
  /Cannot (?:read|convert)|is not a function|call stack|out of range|outside buffer|Invalid (?:typed )?array|Invalid string/;

/** Gives `{ value }`, or `{ refusal }` if that is the project's own error and fit to be read. Anything else is thrown. */
export async function outcomeOf(parse) {
  try {
    return { value: await parse() };
  } catch (error) {
    if (!(error instanceof LoamsError)) throw error;
    expect(error.message.length, "characters in the refusal").toBeLessThan(65_536);
    expect(error.message).not.toMatch(TRIPPED);
    return { refusal: error };
  }
}
