/** Opens this machine's sandboxes, and finds out which kind works here. */
import { LoamsError } from "../model/errors.ts";
import type { Logger } from "../model/log.ts";
import { workerdPath } from "../runners/supervisor/workerd/engine.ts";
import { type Isolation, Sandboxes } from "../sandbox/sandboxes.ts";
import { HOW_TO_GET, obstacleTo } from "../sandbox/trial.ts";
import type { Config } from "./config.ts";

export function openSandboxes(owner: string, useCgroups: boolean): Promise<Sandboxes> {
  return Sandboxes.open({
    owner,
    useCgroups,
    launcherPid: Number(process.env.LOAMS_LAUNCHER_PID) || undefined,
  });
}

export async function isolationOf(
  { sandbox, allow_unsandboxed }: Config,
  sandboxes: Sandboxes,
  logger: Logger,
): Promise<Isolation> {
  const obstacle = await obstacleTo(sandbox, sandboxes, workerdPath());
  if (obstacle === undefined) return sandbox;
  const problem = `${sandbox} can't be used: ${obstacle}. To get it, ${HOW_TO_GET[sandbox]}`;
  if (!allow_unsandboxed) {
    throw new LoamsError(
      "CONFIGURATION_ERROR",
      `${problem}. To run trusted code without it, pass --allow-unsandboxed`,
    );
  }
  logger.warn({}, `Functions run without a sandbox, because ${problem}`);
  return "none";
}
