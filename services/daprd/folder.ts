/**
 * Keeps the folder that the shared daprd watches.
 *
 * daprd exits if it is given a Subscription that a loaded broker refuses, but only logs the same failure when the
 * broker comes second. So a Subscription is written first, for a name that daprd has never seen, and its
 * Component only once daprd lists it.
 */
import { randomBytes } from "node:crypto";
import { accessSync, constants, mkdirSync } from "node:fs";
import { mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { LoamsError, systemCodeOf } from "../../model/errors.ts";
import type { Logger } from "../../model/log.ts";

/** daprd reads no subfolder. From 1.19 on it would restart at each change to a Configuration that it watched. */
const ASIDE = "config";
const CONFIGURATION = join(ASIDE, "loams.yaml");
const OURS = /^t-[0-9a-f]{16}-[\w.-]+\.yaml$/;
const SUBSCRIPTION = /^(.+)-([0-9a-f]{8})\.subscription\.yaml$/;
const FOLDER_MODE = 0o750;
const RETRY_MS = { first: 100, most: 5000 };

/** While the server runs, the same name always gives the same text. */
export interface Resource {
  name: string;
  component(name: string): string;
  subscription?: ((name: string) => string) | undefined;
}

interface FolderParts {
  path: string;
  wanted(): { resources: Resource[]; configuration: string };
  /** The components that daprd has a subscription for. */
  subscribed(): Promise<Set<unknown>>;
  logger: Logger;
}

export class ResourceFolder {
  readonly #parts: FolderParts;
  /** The files whose text has been checked since the server started. */
  #checked = new Set<string>();
  #subscribed = new Set<unknown>();
  #last: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(parts: FolderParts) {
    this.#parts = parts;
    checkWritable(parts.path);
  }

  /** Resolves when what can be written now has been. The rest, and whatever failed, is tried again. */
  update(retryMs = RETRY_MS.first): Promise<void> {
    this.#next ??= this.#last.then(async () => {
      this.#next = undefined;
      if (this.#isClosed) return;
      const isDone = await this.#bringInStep().catch((err) => {
        this.#parts.logger.error({ err }, "daprd's resources could not be written");
        return false;
      });
      clearTimeout(this.#timer);
      if (!isDone) this.#timer = setTimeout(() => void this.#retry(retryMs), retryMs).unref();
    });
    this.#last = this.#next;
    return this.#next;
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#last.then(() => clearTimeout(this.#timer));
  }

  async #retry(waitedMs: number): Promise<void> {
    this.#subscribed = await this.#parts.subscribed().catch(() => new Set());
    await this.update(Math.min(waitedMs * 1.5, RETRY_MS.most));
  }

  /** Resolves with whether nothing waits for daprd. */
  async #bringInStep(): Promise<boolean> {
    const { path, wanted, logger } = this.#parts;
    await mkdir(join(path, ASIDE), { recursive: true, mode: FOLDER_MODE });
    const present = new Set((await readdir(path)).filter((file) => OURS.test(file)));
    const suffixes = new Map(
      present
        .values()
        .map((file) => SUBSCRIPTION.exec(file) ?? [])
        .map((it) => [it[1], it[2]]),
    );
    const { resources, configuration } = wanted();

    const texts = new Map<string, () => string>();
    let isDone = true;
    for (const { name: stem, component, subscription } of resources) {
      const name = subscription ? `${stem}-${suffixes.get(stem) ?? randomBytes(4).toString("hex")}` : stem;
      if (subscription) texts.set(`${name}.subscription.yaml`, () => subscription(name));
      if (subscription && !present.has(`${name}.yaml`) && !this.#subscribed.has(name)) isDone = false;
      else texts.set(`${name}.yaml`, () => component(name));
    }

    for (const file of present.difference(texts)) await rm(join(path, file), { force: true });
    this.#checked = this.#checked.intersection(present).intersection(texts);
    for (const [file, textOf] of texts) {
      if (this.#checked.has(file)) continue;
      let text: string;
      try {
        text = textOf();
      } catch (err) {
        logger.error({ err, file }, "A component's metadata can't be read, or is no longer allowed");
        await rm(join(path, file), { force: true });
        continue;
      }
      await this.#write(file, text);
      this.#checked.add(file);
    }
    await this.#write(CONFIGURATION, configuration);
    return isDone;
  }

  /** daprd never sees half a file, and is not woken for one that is unchanged. */
  async #write(file: string, text: string): Promise<void> {
    const [target, draft] = [join(this.#parts.path, file), join(this.#parts.path, ASIDE, "draft")];
    if ((await readFile(target, "utf8").catch(() => undefined)) === text) return;
    await writeFile(draft, text, { mode: 0o640 });
    await rename(draft, target);
  }
}

function checkWritable(path: string): void {
  try {
    mkdirSync(join(path, ASIDE), { recursive: true, mode: FOLDER_MODE });
    for (const folder of [path, join(path, ASIDE)]) accessSync(folder, constants.W_OK);
  } catch (error) {
    const message = `daprd_resources: ${path} or its ${ASIDE}/ can't be written (${systemCodeOf(error)})`;
    throw new LoamsError("CONFIGURATION_ERROR", message);
  }
}
