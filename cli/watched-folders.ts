/** Which folders a change must be in to matter to a project's next build. */
import { readdirSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";

/** Of those that are found by looking through a tree. */
const MOST_FOLDERS = 2000;

/** As deep as `.open-next/server-functions/default`. */
const HIDDEN_DEPTH = 3;

const NEVER_READ = new Set(["node_modules", ".git", ".hg", ".loams", "__pycache__"]);

/** All paths are absolute. */
export interface Sources {
  files: ReadonlySet<string>;
  /** Folders in which any new file counts, however deep it lies. */
  trees: readonly string[];
  /** The last build failed, so what would mend it may appear anywhere, as when a framework first writes its output. */
  isIncomplete: boolean;
}

export function foldersOf(root: string, { files, trees, isIncomplete }: Sources): Set<string> {
  const folders = new Set([root]);
  // A framework's build removes its folders and makes them again, which only those above them see.
  for (const start of new Set([...trees, ...files.values().map((file) => dirname(file))])) {
    if (relative(root, start).split(sep).includes("node_modules")) continue;
    folders.add(start);
    for (let above = dirname(start); !join(root, sep).startsWith(join(above, sep)); above = dirname(above))
      folders.add(above);
  }
  const found = isIncomplete ? foldersIn([root, ...trees], HIDDEN_DEPTH) : foldersIn(trees, 0);
  return folders.union(new Set(found.take(MOST_FOLDERS)));
}

/** The shallowest first, so that one deep tree can't use up the limit. */
function* foldersIn(tops: readonly string[], hiddenDepth: number): Generator<string> {
  const queue = tops.map((folder) => ({ folder, depthLeft: Number.POSITIVE_INFINITY }));
  for (const { folder, depthLeft } of queue) {
    yield folder;
    for (const name of subfoldersOf(folder)) {
      const depth = name.startsWith(".") ? Math.min(depthLeft, hiddenDepth) : depthLeft;
      if (depth > 0 && !NEVER_READ.has(name))
        queue.push({ folder: join(folder, name), depthLeft: depth - 1 });
    }
  }
}

function subfoldersOf(folder: string): string[] {
  try {
    const entries = readdirSync(folder, { withFileTypes: true });
    // These mark a Python environment, and the output of tools such as Cargo.
    if (entries.some(({ name }) => name === "pyvenv.cfg" || name === "CACHEDIR.TAG")) return [];
    return entries.filter((entry) => entry.isDirectory()).map(({ name }) => name);
  } catch {
    // It has just been removed, or may not be read.
    return [];
  }
}
