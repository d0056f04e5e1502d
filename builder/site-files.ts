/** Which files of a folder a site publishes. */
import { readdirSync, realpathSync, statSync } from "node:fs";
import { basename, join, relative, resolve, sep } from "node:path";
import { LoamsError } from "../model/errors.ts";
import { LIMITS } from "../model/limits.ts";
import { MANIFEST_FILE } from "../model/manifest.ts";
import { statOf } from "./stat.ts";

export interface Source {
  /** Its path on this machine, with links resolved. */
  from: string;
  size: number;
  /** In milliseconds since the epoch. Unlike the time of modification, no program can set it back. */
  changedAt: number;
}

/** By path within the site. Nothing in a folder that is not published is asked about. */
export type IsPublished = (path: string, isFolder: boolean) => boolean;

export function siteFiles(root: string, dir: string): Map<string, Source> {
  const files = filesIn(resolve(root, dir), dir, (path) => isPublishedName(basename(path)));
  if (files.size > 0) return files;
  const cause = "has no files to publish; build the site first, or name another folder with dir";
  throw new LoamsError("VALIDATION_ERROR", `${JSON.stringify(join(dir))} ${cause}`);
}

/** By path within the site, in an order that depends on those paths alone. */
export function filesIn(site: string, shownAs: string, isPublished: IsPublished): Map<string, Source> {
  const top = realpathSync(site);
  const files = new Map<string, Source>();
  let count = 0;
  const refusal = (path: string, cause: string): LoamsError =>
    new LoamsError("VALIDATION_ERROR", `${JSON.stringify(join(shownAs, path))} ${cause}`);

  function follow(link: string, path: string): string {
    if (!statOf(link)) throw refusal(path, "is a link that leads nowhere; mend or remove it");
    const target = realpathSync(link);
    const names = relative(top, target).split(sep);
    if (names[0] === "..")
      throw refusal(path, "is a link that leads out of the site's folder; put a copy there instead");
    const isFolder = (i: number): boolean => i < names.length - 1 || statSync(target).isDirectory();
    if (target !== top && !names.every((_, i) => isPublished(names.slice(0, i + 1).join("/"), isFolder(i))))
      throw refusal(path, "is a link to what is never published; remove it");
    return target;
  }

  function walk(folder: string, prefix: string, above: readonly string[]): void {
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      const path = prefix + entry.name.normalize("NFC");
      const place = join(folder, entry.name);
      const isFolder = (entry.isSymbolicLink() ? statOf(place) : entry)?.isDirectory() ?? false;
      if (!isPublished(path, isFolder)) continue;
      if (++count > LIMITS.appFiles)
        throw refusal("", `has more than ${LIMITS.appFiles} files and folders; split it into several sites`);
      const from = entry.isSymbolicLink() ? follow(place, path) : place;
      const stats = statSync(from);
      if (above.includes(from)) throw refusal(path, "is a link to a folder that holds it; remove it");
      if (files.has(path)) throw refusal(path, "is there twice, in two Unicode spellings; remove one");
      if (stats.isDirectory()) walk(from, `${path}/`, [...above, from]);
      else if (stats.isFile()) files.set(path, { from, size: stats.size, changedAt: stats.ctimeMs });
      else throw refusal(path, "is neither a file nor a folder; remove it");
    }
  }

  walk(top, "", [top]);
  return new Map([...files].sort(([a], [b]) => (a < b ? -1 : 1)));
}

function isPublishedName(name: string): boolean {
  return name === ".well-known" || !(name.startsWith(".") || name.toLowerCase() === MANIFEST_FILE);
}
