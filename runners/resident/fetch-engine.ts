import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { BOOTSTRAP, pathsAt } from "../../model/instance-protocol.ts";
import { LIMITS } from "../../model/limits.ts";
import { codeFolder } from "./code.ts";
import type { Engine, ResidentHost } from "./engine.ts";
import { lineToBootstrap } from "./line.ts";

/** What workerd and Node have in common when they run a `fetch` function. */
export function forFetch({
  codeRoot,
}: ResidentHost): Pick<Engine, "startLimits" | "keepsRetiredCode" | "unpack" | "lineTo"> {
  return {
    startLimits: { cpuMs: LIMITS.startCpuMs, wallMs: LIMITS.startWallMs, goal: "loading" },
    keepsRetiredCode: true,
    unpack: (_revision, artifact) =>
      codeFolder(codeRoot, artifact, {
        bootstrap: Object.values(BOOTSTRAP),
        fill: (folder) =>
          Promise.all(artifact.files.entries().map(([name, bytes]) => writeFile(join(folder, name), bytes))),
      }),
    async lineTo(sandbox, { place }) {
      const [path = ""] = await sandbox.claimListeners(pathsAt(place).listener);
      return lineToBootstrap(path);
    },
  };
}
