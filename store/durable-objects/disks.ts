/** Lends each Worker's Durable Objects their folder, and holds them to the org's quota. */
import { randomBytes } from "node:crypto";
import { mkdtemp, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { LoamsError } from "../../model/errors.ts";
import { MIB } from "../../model/limits.ts";
import type { Logger } from "../../model/log.ts";
import type { Org } from "../../model/org.ts";
import { functionKey } from "../../model/revision.ts";
import type { DiskOwner, DiskWriter, ObjectDisk, ObjectDisks } from "../../model/workers/object-disk.ts";
import { projectIsGone } from "../data-quota.ts";
import {
  bytesIn,
  copyFolder,
  entriesIn,
  KEY_FILE,
  makeFolder,
  type ObjectFile,
  readFolder,
  WORKERD_FOLDER,
} from "./files.ts";
import { type Turn, Turns } from "./turns.ts";

const MEASURE_EVERY_MS = 1000;
/** With many objects, measuring them takes no more than one part in so many of the time. */
const MEASURING_SHARE = 20;

interface DisksParts {
  root: string;
  orgOf(name: string): Org;
  isOwned(project: { org: string; project: string }): Promise<boolean>;
  /** What the org has stored in all other ways. */
  otherBytesOf(org: string): Promise<number>;
  logger: Logger;
}

export class Disks implements ObjectDisks {
  readonly #parts: DisksParts;
  readonly #turns = new Turns();
  /** By function key, which is also the path of its folder. */
  readonly #sizes = new Map<string, number>();

  private constructor(parts: DisksParts) {
    this.#parts = parts;
  }

  /** Removes what a deletion or a backup that was cut short has left. */
  static async load(parts: DisksParts): Promise<Disks> {
    const disks = new Disks(parts);
    for await (const key of foldersIn(parts.root, 4)) {
      const [org = "", project = ""] = key.split("/");
      if (await parts.isOwned({ org, project })) await disks.#measure(key).catch(() => {});
      else await rm(join(parts.root, key), { recursive: true });
    }
    return disks;
  }

  isClaimed(owner: DiskOwner): boolean {
    return this.#turns.has(functionKey(owner));
  }

  async claim(owner: DiskOwner): Promise<ObjectDisk> {
    const { root, isOwned, orgOf } = this.#parts;
    const path = functionKey(owner);
    const turn = await this.#turns.take(path);
    try {
      if (!(await isOwned(owner))) throw projectIsGone();
      if (await this.#isOverQuota(owner.org)) {
        const problem = `The org's data is over its ${orgOf(owner.org).policy.data_mb} MB`;
        throw new LoamsError("FORBIDDEN", `${problem}; delete some, or ask the operator for more`);
      }
      await makeFolder(root, join(path, WORKERD_FOLDER));
      this.#sizes.set(path, this.#sizes.get(path) ?? 0);
      return {
        folder: join(root, path, WORKERD_FOLDER),
        key: await keyIn(join(root, path)),
        attach: (writer) => {
          turn.attach(writer);
          void this.#watch(owner, turn, writer);
        },
        release: () =>
          void this.#measure(path)
            .catch(() => {})
            .finally(() => turn.release()),
      };
    } catch (error) {
      turn.release();
      throw error;
    }
  }

  /** As last measured. */
  bytesOf(org: string): number {
    return this.#keysUnder(org).reduce((sum, key) => sum + (this.#sizes.get(key) ?? 0), 0);
  }

  /** To be called once the project is gone, so that nothing claims its folders again. */
  async delete({ org, project }: Pick<DiskOwner, "org" | "project">): Promise<void> {
    const takeBack = async (key: string): Promise<void> => {
      const turn = await this.#turns.take(key);
      this.#sizes.delete(key);
      turn.release();
    };
    await Promise.all(this.#keysUnder(`${org}/${project}`).map(takeBack));
    await rm(join(this.#parts.root, org, project), { recursive: true, force: true });
  }

  /** For a backup. Each function's files are of one moment, for which its instance is held still while they are copied. */
  async *files(): AsyncGenerator<ObjectFile> {
    const { root } = this.#parts;
    for (const key of [...this.#sizes.keys()]) {
      // No org has such a name, so `load` removes it if it is left.
      const scratch = await mkdtemp(join(root, "_backup-"));
      try {
        await this.#turns.whileStill(key, () => copyFolder(join(root, key), join(scratch, key)));
        yield* readFolder(join(scratch, key), key);
      } finally {
        await rm(scratch, { recursive: true, force: true });
      }
    }
  }

  async #watch(owner: DiskOwner, turn: Turn, writer: DiskWriter): Promise<void> {
    try {
      for (let pauseMs = MEASURE_EVERY_MS; ; ) {
        await sleep(pauseMs, undefined, { ref: false });
        if (turn.isReleased) return;
        const startedAt = performance.now();
        await this.#measure(functionKey(owner));
        pauseMs = Math.max(MEASURE_EVERY_MS, (performance.now() - startedAt) * MEASURING_SHARE);
        if (await this.#isOverQuota(owner.org)) break;
      }
    } catch (error) {
      if (turn.isReleased) return;
      this.#parts.logger.error(
        { err: error, function: functionKey(owner) },
        "A function's Durable Objects could not be measured",
      );
    }
    writer.stop("full");
  }

  async #measure(key: string): Promise<void> {
    this.#sizes.set(key, await bytesIn(join(this.#parts.root, key)));
  }

  async #isOverQuota(org: string): Promise<boolean> {
    const { orgOf, otherBytesOf } = this.#parts;
    return this.bytesOf(org) + (await otherBytesOf(org)) > orgOf(org).policy.data_mb * MIB;
  }

  #keysUnder(prefix: string): string[] {
    return [...this.#sizes.keys()].filter((key) => key.startsWith(`${prefix}/`));
  }
}

async function* foldersIn(top: string, depth: number, prefix = ""): AsyncGenerator<string> {
  for await (const { name, isFolder } of entriesIn(join(top, prefix))) {
    if (!isFolder) continue;
    if (depth === 1) yield join(prefix, name);
    else yield* foldersIn(top, depth - 1, join(prefix, name));
  }
}

/** Without it the objects can't be found again, so it is whole on disk before any is made. */
async function keyIn(folder: string): Promise<string> {
  const path = join(folder, KEY_FILE);
  for await (const { name } of entriesIn(folder)) if (name === KEY_FILE) return readFile(path, "utf8");
  const key = randomBytes(16).toString("hex");
  await writeFile(`${path}.new`, key, { flush: true });
  await rename(`${path}.new`, path);
  return key;
}
