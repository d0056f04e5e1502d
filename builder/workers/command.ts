/** A Wrangler config's `build.command`, which runs on this machine as it would under Wrangler. */
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { globSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { LoamsError } from "../../model/errors.ts";
import { KIB } from "../../model/limits.ts";
import type { WranglerConfig } from "../../model/workers/config.ts";
import { statOf } from "../stat.ts";

const OUTPUT_KEPT = 8 * KIB;

/** By config folder. `loams dev` rebuilds on any change, those that the command itself makes included. */
const lastRuns = new Map<string, { sources: string; ended: Promise<void> }>();

/** Runs it, unless it has run on what `watch_dir` holds now. Returns the files that are there. */
export async function runBuildCommand(folder: string, { build }: WranglerConfig): Promise<string[]> {
  if (!build?.command) return [];
  const files = [build.watch_dir].flat().flatMap((it) => filesIn(resolve(folder, it)));
  const hash = createHash("sha256").update(JSON.stringify([build, files]));
  for (const file of files) hash.update(readFileSync(file));
  const sources = hash.digest("hex");
  const last = lastRuns.get(folder);
  const ended =
    last?.sources === sources ? last.ended : run(build.command, resolve(folder, build.cwd ?? "."));
  lastRuns.set(folder, { sources, ended });
  await ended;
  return files;
}

function filesIn(path: string): string[] {
  const names = globSync("**", { cwd: path, exclude: ["**/node_modules"] }).sort();
  return [path, ...names.map((name) => join(path, name))].filter((it) => statOf(it)?.isFile());
}

async function run(command: string, cwd: string): Promise<void> {
  const child = spawn(command, { cwd, shell: true, stdio: ["ignore", "pipe", "pipe"] });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text: string) => {
      output = (output + text).slice(-OUTPUT_KEPT);
    });
  }
  const [status, signal] = await once(child, "close");
  if (status === 0) return;
  throw new LoamsError(
    "VALIDATION_ERROR",
    `build.command ended with ${signal ?? `status ${status}`}\n${output.trim()}`,
  );
}
