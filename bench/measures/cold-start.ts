/** From a function with no process to the first byte of its answer. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { call } from "../call.ts";
import { bareWorkerd, buildWorker, loams } from "../contenders.ts";
import { atMost, median, noted, type Result } from "../results.ts";

const ROUNDS = 31;
/** For the server to have a sandbox ready again, and for the machine to fall quiet. */
const REST_MS = 1500;

export async function coldStart(folder: string): Promise<Result[]> {
  const worker = await buildWorker(join(folder, "worker"));
  await using ours = await loams(join(folder, "loams"), 2, { LOAMS_IDLE_SECONDS: "0" });
  const timeOf = async (url: string): Promise<number> => {
    const from = performance.now();
    return (await call(url)) - from;
  };
  const timeOfBare = async (): Promise<number> => {
    const from = performance.now();
    await using bare = await bareWorkerd(worker);
    return (await call(bare.url)) - from;
  };

  const [bareMs, firstMs, secondMs]: [number[], number[], number[]] = [[], [], []];
  for (let i = 0; i < ROUNDS; i++) {
    while ((await ours.instances()) > 0) await sleep(100);
    await sleep(REST_MS);
    bareMs.push(await timeOfBare());
    firstMs.push(await timeOf(ours.urlOf(0)));
    secondMs.push(await timeOf(ours.urlOf(1)));
  }
  return [
    atMost("Cold start, ms, against workerd", median(bareMs), median(firstMs), 0.7),
    noted("Another of the same org's, straight after", median(bareMs), median(secondMs)),
  ];
}
