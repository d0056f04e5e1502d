import { type FSWatcher, readdirSync, watch } from "node:fs";
import { join } from "node:path";
import { statOf } from "../builder/stat.ts";

/** An editor's save is several events, and a framework's build thousands. */
const QUIET_MS = 10;
/** So that a file that is written all the time holds nothing up for long. */
const LONGEST_WAIT_MS = 250;
/** A file's times come from a clock that moves in steps. */
const CLOCK_STEP_MS = 20;

/** What `loams dev` itself, the file that takes its output, Git and editors write. */
const NOISE = /^(?:\.loams|\.git|__pycache__|nohup\.out|.*\.log|.*\.sw[a-p]|.*~)$/;

/** Watches folders and not files, since editors save by replacing, and a missing file may appear. */
export class Watcher {
  readonly #onChange: () => void;
  #watchers = new Map<string, FSWatcher>();
  #timer: NodeJS.Timeout | undefined;
  #firstSeenAt = 0;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /**
   * Watches these folders and no others. Each is opened anew, since it may be another of the same name.
   * A build learns of a folder only by reading it, so with `readAt`, a change since then in one that was not watched counts too.
   */
  cover(folders: Iterable<string>, readAt?: number): void {
    const old = this.#watchers;
    this.#watchers = new Map();
    for (const folder of folders) {
      try {
        const watcher = watch(folder, (_event, name) => NOISE.test(name ?? "") || this.#changed());
        this.#watchers.set(
          folder,
          watcher.on("error", () => {}),
        );
        if (readAt !== undefined && !old.has(folder) && hasChanged(folder, readAt)) this.#changed();
      } catch {
        // It is not there, and the folder above will tell when it is.
      }
    }
    for (const watcher of old.values()) watcher.close();
  }

  close(): void {
    clearTimeout(this.#timer);
    this.cover([]);
  }

  #changed(): void {
    if (!this.#timer) this.#firstSeenAt = performance.now();
    else if (performance.now() - this.#firstSeenAt < LONGEST_WAIT_MS) this.#timer.refresh();
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#onChange();
    }, QUIET_MS);
  }
}

function hasChanged(folder: string, since: number): boolean {
  const paths = [folder, ...readdirSync(folder).map((name) => join(folder, name))];
  return paths.some((path) => (statOf(path)?.ctimeMs ?? 0) >= since - CLOCK_STEP_MS);
}
