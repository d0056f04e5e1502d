/** Which files of a folder a site publishes. */
import { readdirSync, realpathSync, statSync } from "node:fs";
import { join, relative, resolve, sep } from "node:path";
import { LoamsError } from "../model/errors.ts";
import { LIMITS } from "../model/limits.ts";
import { MANIFEST_FILE } from "../model/manifest.ts";
import { statOf } from "./stat.ts";

export interface Source {
  /** Its path on this machine, with links resolved. */
  from: string;
  size: number;
}

/** By path within the site, in an order that depends on those paths alone. */
export function siteFiles(root: string, dir: string): Map<string, Source> {
  const top = realpathSync(resolve(root, dir));
  const files = new Map<string, Source>();
  let count = 0;
  const refusal = (path: string, cause: string): LoamsError =>
    new LoamsError("VALIDATION_ERROR", `${JSON.stringify(join(dir, path))} ${cause}`);

  function follow(link: string, path: string): string {
    if (!statOf(link)) throw refusal(path, "is a link that leads nowhere; mend or remove it");
    const target = realpathSync(link);
    const names = relative(top, target).split(sep);
    if (names[0] === "..")
      throw refusal(path, "is a link that leads out of the site's folder; put a copy there instead");
    if (!names.every(isPublished)) throw refusal(path, "is a link to what is never published; remove it");
    return target;
  }

  function walk(folder: string, prefix: string, above: readonly string[]): void {
    const entries = readdirSync(folder, { withFileTypes: true }).filter((it) => isPublished(it.name));
    for (const entry of entries) {
      const path = prefix + entry.name.normalize("NFC");
      if (++count > LIMITS.appFiles)
        throw refusal("", `has more than ${LIMITS.appFiles} files and folders; split it into several sites`);
      const place = join(folder, entry.name);
      const from = entry.isSymbolicLink() ? follow(place, path) : place;
      const stats = statSync(from);
      if (above.includes(from)) throw refusal(path, "is a link to a folder that holds it; remove it");
      if (files.has(path)) throw refusal(path, "is there twice, in two Unicode spellings; remove one");
      if (stats.isDirectory()) walk(from, `${path}/`, [...above, from]);
      else if (stats.isFile()) files.set(path, { from, size: stats.size });
      else throw refusal(path, "is neither a file nor a folder; remove it");
    }
  }

  walk(top, "", [top]);
  if (files.size === 0)
    throw refusal("", "has no files to publish; build the site first, or name another folder with dir");
  return new Map([...files].sort(([a], [b]) => (a < b ? -1 : 1)));
}

function isPublished(name: string): boolean {
  return name === ".well-known" || !(name.startsWith(".") || name.toLowerCase() === MANIFEST_FILE);
}
