import { readFileSync, realpathSync, type Stats, statSync } from "node:fs";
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
  return statOf(join(folder, MANIFEST_FILE))?.isFile() ?? false;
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
  const manifest = parseManifest(document, (path, key) => {
    if (path.includes("\\")) return 'must separate folders with "/"';
    const found = statOf(resolve(root, path));
    if (key === "dir") return found?.isDirectory() ? undefined : `there is no folder ${JSON.stringify(path)}`;
    if (!found?.isFile()) return `there is no file ${JSON.stringify(path)}`;
    if (key === "input" || key === "output") return undefined;
    // Express's own generator starts an app from `bin/www`.
    return /\.[cm]?[jt]sx?$|(?:^|\/)[^./]+$/.test(path)
      ? undefined
      : "must be a JavaScript or TypeScript module";
  });
  return { root, manifest };
}

export function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}
