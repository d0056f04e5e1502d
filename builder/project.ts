import { realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import type { KeptFunction } from "../model/build.ts";
import { isComponentPath } from "../model/component.ts";
import { LoamsError } from "../model/errors.ts";
import { MANIFEST_FILE, type Manifest, parseManifest } from "../model/manifest.ts";
import { parseToml } from "../model/toml.ts";
import { impliedManifest } from "../model/workers/implied-manifest.ts";
import { smallFile } from "./small-file.ts";
import { statOf } from "./stat.ts";
import { hasWranglerConfig, readConfigFile } from "./workers/config-file.ts";

export interface Project {
  /** Its folder, with links resolved. */
  root: string;
  manifest: Manifest;
  /** It is built for `loams dev`, and so will never be released. */
  isDev?: boolean;
  /** The server builds it, and runs none of its commands. */
  isOnServer?: boolean;
  kept?: readonly KeptFunction[];
}

export function isProject(folder: string): boolean {
  return hasManifest(folder) || hasWranglerConfig(folder);
}

function hasManifest(folder: string): boolean {
  return statOf(join(folder, MANIFEST_FILE))?.isFile() ?? false;
}

export function manifestDocument(folder: string): Record<string, unknown> {
  if (!isProject(folder)) {
    const advice = "Name a project's folder, or make one with `loams init`";
    throw new LoamsError(
      "NOT_FOUND",
      `There is no ${MANIFEST_FILE} in ${resolve(folder)}, and no Wrangler config. ${advice}`,
    );
  }
  if (hasManifest(folder)) return parseToml(smallFile(folder, MANIFEST_FILE), MANIFEST_FILE);
  const { document, file } = readConfigFile(resolve(folder), ".");
  return impliedManifest(document, file, process.env.CLOUDFLARE_ENV || undefined);
}

export function loadProject(folder: string, kept: readonly KeptFunction[] = []): Project {
  const document = manifestDocument(folder);
  const root = realpathSync(folder);
  const pathProblem = (path: string, key: string): string | undefined => {
    if (path.includes("\\")) return 'must separate folders with "/"';
    const found = statOf(resolve(root, path));
    if (key === "dir") return found?.isDirectory() ? undefined : `there is no folder ${JSON.stringify(path)}`;
    if (key === "wrangler" && found?.isDirectory())
      return hasWranglerConfig(resolve(root, path))
        ? undefined
        : `there is no Wrangler config in ${JSON.stringify(path)}`;
    const isComponent = key === "entry" && isComponentPath(path);
    if (!found?.isFile())
      return `there is no file ${JSON.stringify(path)}${isComponent ? "; build the component first" : ""}`;
    if (isComponent || key === "input" || key === "output" || key === "wrangler") return undefined;
    // Express's own generator starts an app from `bin/www`.
    return /\.[cm]?[jt]sx?$|(?:^|\/)[^./]+$/.test(path)
      ? undefined
      : "must be a JavaScript or TypeScript module";
  };
  const unread = kept.map(({ name }) => name);
  return { root, manifest: parseManifest(document, pathProblem, unread), kept };
}
