import { readFileSync, realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { LoamsError } from "../model/errors.ts";
import { MANIFEST_FILE, type Manifest, parseManifest } from "../model/manifest.ts";
import { parseToml } from "../model/toml.ts";

export interface Project {
  /** Its folder, with links resolved. */
  root: string;
  manifest: Manifest;
}

export function isProject(folder: string): boolean {
  return isFile(join(folder, MANIFEST_FILE));
}

export function manifestDocument(folder: string): Record<string, unknown> {
  if (!isProject(folder)) {
    const advice = "Name a project's folder, or make one with `loams init`";
    throw new LoamsError("NOT_FOUND", `There is no ${MANIFEST_FILE} in ${resolve(folder)}. ${advice}`);
  }
  return parseToml(readFileSync(join(folder, MANIFEST_FILE)), MANIFEST_FILE);
}

export function loadProject(folder: string): Project {
  const document = manifestDocument(folder);
  const root = realpathSync(folder);
  const manifest = parseManifest(document, (entry) => {
    if (entry.includes("\\")) return 'must separate folders with "/"';
    if (!isFile(resolve(root, entry))) return `there is no file ${JSON.stringify(entry)}`;
    return /\.[cm]?[jt]sx?$/.test(entry) ? undefined : "must be a JavaScript or TypeScript module";
  });
  return { root, manifest };
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
