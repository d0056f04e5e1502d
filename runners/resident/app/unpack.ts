import { mkdir, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { APP_MAIN, TREE_FILE, TREE_ROOT } from "../../../model/app.ts";
import type { Artifact } from "../../../model/artifact.ts";
import { BRIDGE } from "../../../model/instance-protocol.ts";
import { readTree } from "../../../model/tree.ts";
import { RunnerError } from "../../runner.ts";
import { codeFolder } from "../code.ts";
import type { Code, ResidentHost } from "../engine.ts";

const BLOCK_BYTES = 4096;

/** A tree is far larger unpacked, so what an org has on the node's disk is bounded apart from what it has stored. */
export async function unpackApp(
  { codeRoot, appDisk }: ResidentHost,
  org: string,
  artifact: Artifact,
): Promise<Code> {
  let heldBytes = 0;
  const fill = async (folder: string): Promise<void> => {
    await mkdir(join(folder, TREE_ROOT));
    for await (const entry of readTree(artifact.files.get(TREE_FILE) ?? new Uint8Array())) {
      const bytes = BLOCK_BYTES + (entry.type === "file" ? entry.size : 0);
      if (!appDisk.take(org, bytes)) {
        const message = "the org's apps have all the disk that this node holds for them; app_disk_mb sets it";
        throw new RunnerError("NotProvisioned", message, { started: false });
      }
      heldBytes += bytes;
      const path = join(folder, TREE_ROOT, entry.path);
      if (entry.type === "folder") await mkdir(path);
      else if (entry.type === "link") await symlink(entry.target, path);
      else await writeFile(path, entry.content, { flag: "wx", mode: entry.isExecutable ? 0o755 : 0o644 });
    }
  };
  const onRemoved = (): void => {
    appDisk.give(org, heldBytes);
    heldBytes = 0;
  };
  return codeFolder(codeRoot, artifact, { bootstrap: [BRIDGE, APP_MAIN], fill, onRemoved });
}
