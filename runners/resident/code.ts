import { chmod, copyFile, mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Artifact } from "../../model/artifact.ts";
import { BOOTSTRAP } from "../../model/instance-protocol.ts";
import type { Code } from "./engine.ts";

/** Unpacks an artifact, with the bootstrap, into a new folder beneath `root`. */
export async function unpackCode(root: string, { digest, index, files }: Artifact): Promise<Code> {
  await mkdir(root, { recursive: true, mode: 0o700 });
  const folder = await mkdtemp(join(root, `${digest.slice(0, 12)}-`));
  try {
    // A sandbox's user is not always the server's. The root keeps others out.
    await chmod(folder, 0o755);
    await Promise.all([
      ...files.entries().map(([name, bytes]) => writeFile(join(folder, name), bytes)),
      ...Object.values(BOOTSTRAP).map((name) =>
        copyFile(fileURLToPath(import.meta.resolve(`#package/dist/bootstrap/${name}`)), join(folder, name)),
      ),
    ]);
  } catch (error) {
    await removeCode({ folder });
    throw error;
  }
  return { folder, index, fileNames: [...files.keys()] };
}

export function removeCode({ folder }: Pick<Code, "folder">): Promise<void> {
  return rm(folder, { recursive: true, force: true });
}
