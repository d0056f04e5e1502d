/** Whether memory stays flat over many checks of sandbox tokens. */
import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { figure, progress } from "../cli/terminal.ts";
import { MIB } from "../model/limits.ts";
import type { Revision } from "../model/revision.ts";
import { DEFAULT_LIMITS } from "../model/settings.ts";
import { Roster } from "../services/identity/roster.ts";
import { SandboxTokens } from "../services/identity/sandbox-tokens.ts";
import { openStore } from "../store/store.ts";
import { printResults, type Result } from "./results.ts";

const CHECKS = 200_000;
const CHECKS_PER_TOKEN = 5;
const AT_ONCE = 10;
const CHECKS_PER_SAMPLE = 1000;
const MOST_GROWTH = 1.1;

const REVISION: Revision = {
  org: "bench",
  project: "bench",
  environment: "production",
  function: "api",
  id: "r".repeat(64),
  version: "v".repeat(64),
  contract: "fetch",
  runner: "lambda",
  limits: DEFAULT_LIMITS,
  network: { allow: [] },
  vars: {},
};

/**
 * This process's peak of resident memory in each quarter of the checks, in MB, the Biscuit threads included.
 * Each sample follows a collection of the main heap, which V8 otherwise widens for as long as it is busy.
 */
async function tokenMemory(): Promise<{ peaks: number[]; ratio: number; isFlat: boolean }> {
  using scratch = mkdtempDisposableSync(join(tmpdir(), "loams-bench-"));
  await using stack = new AsyncDisposableStack();
  const store = stack.adopt(await openStore(scratch.path, console), (it) => it.close());
  await store.orgs.create(REVISION.org);
  await store.projects.claim(REVISION.org, REVISION.project);
  const roster = new Roster();
  roster.serve([REVISION]);
  const start = (): SandboxTokens => stack.adopt(new SandboxTokens(store, roster), (it) => it.close());
  // The second has minted none of the tokens, as after a restart, so its thread has to read each one.
  const [minter, restarted] = [start(), start()];

  async function useToken(_: unknown, index: number): Promise<void> {
    const call = index % 2 === 0 ? await minter.forCall(REVISION, "call", Date.now() + 60_000) : undefined;
    const { token } = call ?? (await minter.forInstance(REVISION));
    for (let i = 0; i < CHECKS_PER_TOKEN; i++) await (call ? minter : restarted).callerOf(token);
    call?.end();
  }

  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  const peaks: number[] = [];
  while (peaks.length < 4) {
    progress(`Checking tokens, quarter ${peaks.length + 1}`);
    let peak = 0;
    for (let done = 0; done < CHECKS / 4; done += AT_ONCE * CHECKS_PER_TOKEN) {
      await Promise.all(Array.from({ length: AT_ONCE }, useToken));
      if (done % CHECKS_PER_SAMPLE !== 0) continue;
      collect({ type: "major", flavor: "last-resort" });
      peak = Math.max(peak, process.memoryUsage.rss() / MIB);
    }
    peaks.push(peak);
  }
  const ratio = (peaks[3] ?? Number.NaN) / (peaks[1] ?? Number.NaN);
  return { peaks, ratio, isFlat: ratio <= MOST_GROWTH };
}

const { peaks, ratio, isFlat } = await tokenMemory();
const figures = peaks.map((peak) => figure(peak));
const result: Result = [
  "Peak RSS, MB",
  figures,
  `${ratio.toFixed(2)}× the second`,
  `≤ ${MOST_GROWTH}×`,
  isFlat,
];
printResults(["FIRST QUARTER", "SECOND", "THIRD", "LAST"], [result]);
