/** Many functions, of which a fifth have had a few calls, and then none has any. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { figure } from "../../cli/terminal.ts";
import { call } from "../call.ts";
import { loams } from "../contenders.ts";
import { descendantsOf, pssBelow, residentMegabytes, watchCpu } from "../proc.ts";
import { type Result, under } from "../results.ts";

const DEPLOYED = 1000;
const RESIDENT = 200;
const CALLS_EACH = 20;
const IDLE_SECONDS = 90;
/** An instance is frozen after half a minute without a call. */
const SETTLING_MS = 35_000;
const WATCHED_MS = 30_000;

export async function density(folder: string): Promise<Result[]> {
  await using ours = await loams(join(folder, "loams"), DEPLOYED, {
    LOAMS_IDLE_SECONDS: String(IDLE_SECONDS),
  });
  // A deploy starts each function once.
  while ((await ours.instances()) > 0) await sleep(1000);
  for (let round = 0; round < CALLS_EACH; round++)
    for (let i = 0; i < RESIDENT; i++) await call(ours.urlOf(i));

  await sleep(SETTLING_MS);
  const [usedByInstances, usedByServer] = [watchCpu(descendantsOf(ours.pid)), watchCpu([ours.pid])];
  await sleep(WATCHED_MS);
  const [instancesPercent, serverPercent] = [usedByInstances(), usedByServer()];
  const megabytes = pssBelow(ours.pid) / RESIDENT / 1e6;
  const resident = await ours.instances();
  if (resident !== RESIDENT) throw new Error(`${resident} functions are resident, and not ${RESIDENT}`);
  return [
    ["PSS of a resident function, MB", ["", figure(megabytes, 1)], "", "≤ 16", megabytes <= 16],
    under(`% of a core for ${RESIDENT} idle instances`, instancesPercent, 0.01),
    ["% of a core for their server", ["", figure(serverPercent, 2)], "", "", true],
    ["Its memory, MB", ["", figure(residentMegabytes(ours.pid))], "", "", true],
  ];
}
