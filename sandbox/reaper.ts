import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

const SCRIPT = fileURLToPath(import.meta.resolve("#package/sandbox/reaper.sh"));

/**
 * Starts the process that cleans up after this one, whichever way it ends.
 * Returns the way to have it clean up now.
 */
export async function startReaper(
  scratch: string,
  scopePrefix: string,
  slices: string[],
): Promise<() => Promise<void>> {
  const child = spawn("/bin/sh", [SCRIPT, scratch, scopePrefix, ...slices], {
    detached: true,
    cwd: "/",
    env: { PATH: `${process.env.PATH}:/usr/bin:/bin` },
    stdio: ["pipe", "ignore", "ignore"],
  });
  const exited = once(child, "exit");
  await Promise.race([once(child, "spawn"), exited]);
  return async () => {
    child.stdin.on("error", () => {}).end();
    await exited;
  };
}
