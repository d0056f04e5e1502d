/**
 * Holds Loams to its targets, against its peers, in one run. Exits with 1 if a target is missed.
 * With names as arguments it takes only those measures.
 */
import { mkdtempDisposableSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { progress } from "../cli/terminal.ts";
import { coldStart } from "./measures/cold-start.ts";
import { density } from "./measures/density.ts";
import { help } from "./measures/help.ts";
import { hotPath } from "./measures/hot-path.ts";
import { soak } from "./measures/soak.ts";
import { waiting } from "./measures/waiting.ts";
import { printResults, type Result } from "./results.ts";

/** Each is given an empty folder. */
const MEASURES: Record<string, (folder: string) => Promise<Result[]>> = {
  "hot-path": hotPath,
  "cold-start": coldStart,
  waiting,
  density,
  soak,
  help,
};

const asked = process.argv.slice(2);
const unknown = asked.find((name) => !Object.hasOwn(MEASURES, name));
if (unknown) throw new Error(`"${unknown}" is not one of ${Object.keys(MEASURES).join(", ")}`);

const results: Result[] = [];
progress(`On ${cpus().length} processors: ${cpus()[0]?.model}`);
for (const [name, measure] of Object.entries(MEASURES)) {
  if (asked.length > 0 && !asked.includes(name)) continue;
  progress(`Measuring ${name}`);
  using scratch = mkdtempDisposableSync(join(tmpdir(), "loams-bench-"));
  results.push(...(await measure(scratch.path)));
}
printResults(["YARDSTICK", "LOAMS"], results);
