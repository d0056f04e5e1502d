/** Builds sources that nobody vouches for, by running the CLI's builder in a sandbox. */
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { BuildOrder } from "../../model/build.ts";
import { messageOf } from "../../model/errors.ts";
import { LIMITS } from "../../model/limits.ts";
import { MANIFEST_FILE } from "../../model/manifest.ts";
import { parseJsonAs } from "../../model/problems.ts";
import { runBounded } from "../../sandbox/bounded.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { Isolation, Sandboxes } from "../../sandbox/sandboxes.ts";
import { failure, KEPT_FILE, type Output, unpackOutput } from "./output.ts";
import { toolkit } from "./toolkit.ts";

const FOLDER = "project";

type BuildLimits = Record<"buildCpuMs" | "buildWallMs" | "buildMemoryBytes" | "buildOutputBytes", number>;

export interface ConfinedBuild {
  sandboxes: Pick<Sandboxes, "start">;
  isolation: Isolation;
  org: string;
  project: string;
  /** A `BuildOrder`, in JSON. */
  sources: string;
  signal: AbortSignal;
  limits?: BuildLimits;
}

/** What is wrong with the sources is in the output's log. It rejects when the fault may be the machine's. */
export async function buildConfined(order: ConfinedBuild): Promise<Output> {
  const { sandboxes, isolation, org, project, signal, limits = LIMITS } = order;
  const { files, kept = [] } = parseJsonAs(BuildOrder, order.sources, "The stored sources");
  const { main, folders, programs, lay } = toolkit(isolation !== "none");
  const sandbox = await sandboxes.start({
    isolation,
    org,
    program: process.execPath,
    args: [main, "confined-build", FOLDER],
    // Without a sandbox, temporary files go where they are removed even if the build is killed.
    env: isolation === "none" ? { TMPDIR: "." } : {},
    moreCode: folders,
    build: { programs },
    memoryBytes: limits.buildMemoryBytes,
    async prepare(working) {
      await lay(working);
      await writeFile(join(working, KEPT_FILE), JSON.stringify(kept));
      for (const { path, content, encoding } of files) {
        const file = join(working, FOLDER, path);
        await mkdir(dirname(file), { recursive: true });
        await writeFile(file, content, { encoding, flag: "wx" });
      }
    },
  });
  const written = await outputOf(sandbox, limits, signal).finally(() => sandbox.release());
  if ("passed" in written)
    return failure(
      `error: the build passed its limit of ${written.passed}; use \`loams deploy\` for this project`,
    );
  try {
    const output = unpackOutput(written.bytes, kept);
    const named = output.snapshot?.project ?? project;
    if (named === project) return output;
    return failure(`${MANIFEST_FILE}: project: is "${named}", but the build was sent to "${project}"`);
  } catch (error) {
    return failure(`error: ${messageOf(error)}`);
  }
}

async function outputOf(
  sandbox: Sandbox,
  limits: BuildLimits,
  signal: AbortSignal,
): Promise<{ bytes: Buffer } | { passed: string }> {
  const chunks: Buffer[] = [];
  sandbox.stdout.on("data", (chunk: Buffer) => chunks.push(chunk));
  const bounds = {
    cpuMs: limits.buildCpuMs,
    wallMs: limits.buildWallMs,
    memoryBytes: limits.buildMemoryBytes,
    outputBytes: limits.buildOutputBytes,
  };
  const { how, complaint, passed } = await runBounded(sandbox, bounds, "artifacts", signal);
  if (passed !== undefined) return { passed };
  if (how !== "status 0") throw new Error(`The builder ended with ${how}: ${complaint}`);
  return { bytes: Buffer.concat(chunks) };
}
