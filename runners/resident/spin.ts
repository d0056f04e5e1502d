import { join } from "node:path";
import { BUNDLE } from "../../model/artifact.ts";
import { BOOTSTRAP, INSTANCE_PATHS } from "../../model/instance-protocol.ts";
import { KIB, MIB } from "../../model/limits.ts";
import type { Revision } from "../../model/revision.ts";
import type { Code, Engine, ResidentHost } from "./engine.ts";

const GIVE_UP_MS = 5000;
const MEMORY_BYTES = 256 * MIB;
const OUTPUT_KEPT = 16 * KIB;

/** Loads code that spins once more, in Node and confined as before. Returns its stack, or nothing. */
export async function locateSpin(spec: {
  host: ResidentHost;
  engine: Engine;
  revision: Revision;
  code: Code;
}): Promise<string> {
  const { host, engine, revision, code } = spec;
  if (code.index.unsupported.node !== undefined) return "";
  const sandbox = await host.sandboxes
    .start({
      isolation: engine.isolation,
      org: revision.org,
      program: process.execPath,
      args: [join(INSTANCE_PATHS.code, BOOTSTRAP.locateSpin), `./${BUNDLE.node}`],
      env: {},
      codeFolder: code.folder,
      memoryBytes: MEMORY_BYTES,
    })
    .catch(() => undefined);
  if (!sandbox) return "";

  let stack = "";
  const timer = setTimeout(() => sandbox.kill(), GIVE_UP_MS);
  sandbox.stderr.resume();
  sandbox.stdout.setEncoding("utf8").on("data", (text: string) => {
    stack = (stack + text).slice(-OUTPUT_KEPT);
    if (/:\d+\)?\n\n$/.test(stack)) sandbox.kill();
  });
  await sandbox.exited;
  clearTimeout(timer);
  await sandbox.release();
  return stack;
}
