import { type FSWatcher, readdirSync, watch } from "node:fs";
import { dirname, join } from "node:path";

/** An editor's save is several events. */
const QUIET_MS = 60;
const MOST_FOLDERS = 2000;

/** Watches folders and not files, since editors save by replacing, and a missing file may appear. */
export class Watcher {
  readonly #root: string;
  readonly #onChange: () => void;
  #watchers: FSWatcher[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(root: string, onChange: () => void) {
    this.#root = root;
    this.#onChange = onChange;
  }

  /** Covers the project as it is now, and the folders of `inputs` that lie outside it. */
  cover(inputs: Iterable<string>): void {
    const own = [...inputs].filter((path) => !path.includes("/node_modules/")).map((path) => dirname(path));
    const folders = new Set([...own, ...foldersIn(this.#root).take(MOST_FOLDERS)]);
    const old = this.#watchers;
    this.#watchers = [...folders].flatMap((folder) => {
      try {
        return watch(folder, () => this.#changed()).on("error", () => {});
      } catch {
        return [];
      }
    });
    for (const watcher of old) watcher.close();
  }

  close(): void {
    clearTimeout(this.#timer);
    for (const watcher of this.#watchers) watcher.close();
  }

  /** Counted from the first event, so that a file that is written all the time delays nothing. */
  #changed(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#onChange();
    }, QUIET_MS);
  }
}

function* foldersIn(folder: string): Generator<string> {
  yield folder;
  try {
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      if (entry.isDirectory() && !/^\.|^node_modules$/.test(entry.name))
        yield* foldersIn(join(folder, entry.name));
    }
  } catch {
    // It has just been removed, or may not be read.
  }
}
