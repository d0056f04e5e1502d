/** Ten minutes at full load, with new code deployed all the while. Nothing may go on growing. */
import { execFileSync } from "node:child_process";
import { globSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { figure, progress } from "../../cli/terminal.ts";
import { cgroupLayout } from "../../sandbox/cgroup-layout.ts";
import { read } from "../../sandbox/proc.ts";
import { APP, type Loams, serve } from "../contenders.ts";
import { descriptorsOf, pssBelow, residentMegabytes } from "../proc.ts";
import { atMost, median, type Result } from "../results.ts";
import { wrk } from "../wrk.ts";

const SECONDS = 600;
const DEPLOY_EVERY_MS = 3000;
/** The last quarter may stand this far above the one before. By then retention has been at work for minutes. */
const MOST_GROWTH = 1.05;

const GAUGES: Record<string, (server: Loams) => number> = {
  "the server's memory, MB": ({ pid }) => residentMegabytes(pid),
  "instances' memory, MB": ({ pid }) => pssBelow(pid) / 1e6,
  descriptors: ({ pid }) => descriptorsOf(pid),
  cgroups({ pid }) {
    const { unified = "" } = cgroupLayout(read(`/proc/${pid}/cgroup`), read("/proc/self/mountinfo"));
    const slice = join(unified.replace(/\/server\.scope$/, ""), "loams.slice");
    return globSync("*.slice/*.scope", { cwd: slice }).length;
  },
  "the data folder, KB": ({ data }) => Number.parseInt(execFileSync("du", ["-sk", data]).toString(), 10),
};

function writeVersion(folder: string, version: number): string {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "loams.toml"), 'project = "bench"\nfunctions.f0.entry = "app.ts"');
  writeFileSync(
    join(folder, "app.ts"),
    `export { default } from ${JSON.stringify(APP)};\nconsole.log("This is version ${version}");`,
  );
  return folder;
}

export async function soak(folder: string): Promise<Result[]> {
  const project = join(folder, "loams");
  await using ours = await serve(writeVersion(project, 0), { LOAMS_ARTIFACT_GRACE_SECONDS: "60" });
  const series = Object.entries(GAUGES).map(([name, gauge]) => ({ name, gauge, values: [] as number[] }));
  const endsAt = performance.now() + SECONDS * 1000;
  const deployAndSample = async (): Promise<number> => {
    let deploys = 0;
    while (performance.now() < endsAt - DEPLOY_EVERY_MS) {
      const due = sleep(DEPLOY_EVERY_MS);
      writeVersion(project, ++deploys);
      await ours.deploy();
      await due;
      for (const { gauge, values } of series) values.push(gauge(ours));
    }
    return deploys;
  };
  const [{ requests }, deploys] = await Promise.all([wrk(ours.url, 32, SECONDS), deployAndSample()]);
  progress(`${figure(requests)} calls and ${deploys} deploys, and none failed`);

  return series.map(({ name, values }) => {
    const quarters = [0, 1, 2, 3].map((i) =>
      median(values.slice((i * values.length) / 4, ((i + 1) * values.length) / 4)),
    );
    progress(`By quarters, ${name}: ${quarters.map((it) => figure(it)).join("; ")}`);
    const [, , third = 0, fourth = 0] = quarters;
    return atMost(`Under load, the last quarter against the third: ${name}`, third, fourth, MOST_GROWTH);
  });
}
