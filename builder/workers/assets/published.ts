/** Which files of a Worker's assets folder are published. */
import { basename, join } from "node:path";
import ignore from "ignore";
import type { IsPublished } from "../../site-files.ts";

export const IGNORE_FILE = ".assetsignore";
export const HEADERS_FILE = "_headers";
export const REDIRECTS_FILE = "_redirects";

/** Wrangler would publish these, though they mostly hold secrets or the server's code. */
const PRIVATE = /^(?:\.dev\.vars|\.env)(?:\.|$)|^(?:\.git|\.wrangler|node_modules|_worker\.js|loams\.toml)$/i;
/** Where `loams dev` keeps its data, secrets included. */
const DEV_FOLDER = ".loams";
const MOST_WARNINGS = 20;

/** `ignored` is the text of the ignore file. A line of it publishes something private only by naming it. */
export function publishedBy(ignored: string, shownAs: string, log: string[]): IsPublished {
  const lines = ignored.split(/\r\n?|\n/);
  const rules = ignore({ allowRelativePaths: true })
    .add([IGNORE_FILE, HEADERS_FILE, REDIRECTS_FILE].map((name) => `/${name}`))
    .add([DEV_FOLDER, ...lines]);
  const named = new Set(lines.filter((it) => it.startsWith("!")).map((it) => basename(it.slice(1).trim())));
  let count = 0;
  return (path, isFolder) => {
    const { ignored, unignored } = rules.test(isFolder ? `${path}/` : path);
    const name = basename(path);
    if (ignored) return false;
    if (!(PRIVATE.test(name) || name === DEV_FOLDER) || (unignored && named.has(name))) return true;
    const advice = `add "${name}" to ${IGNORE_FILE} to say so, or "!${name}" to publish it`;
    if (++count <= MOST_WARNINGS)
      log.push(`${join(shownAs, path)}: warning: is not published, since it may be private; ${advice}`);
    return false;
  };
}
