import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdir, open, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { isOutOfSpace } from "../model/errors.ts";
import type { Span } from "../model/static-site.ts";
import type { FullDisk } from "./full-disk.ts";

/** Objects by key. Keys are made by the server, of names and digests joined with `/`. */
export interface Objects {
  /** Durable when it resolves. A reader sees the object whole or not at all, and a stream that throws leaves none. */
  put(key: string, bytes: Uint8Array | AsyncIterable<Uint8Array>): Promise<void>;
  get(key: string): Promise<Uint8Array>;
  /** Exactly the bytes of a span that is not empty, as fast as they are taken. It throws if the object lacks any. */
  read(key: string, span: Span, signal?: AbortSignal): AsyncIterable<Uint8Array>;
  delete(key: string): Promise<void>;
  /** The keys in a folder, a page at a time. */
  list(folder: string): AsyncIterable<string[]>;
  /** Removes what a crash left of a `put`. Without a time, it is only for when nothing is being put. */
  removeUnfinished(begunBefore?: Date): Promise<void>;
}

const UNFINISHED = "unfinished";

export function objectsInFolder(root: string, fullDisk?: FullDisk): Objects {
  return {
    async put(key, bytes) {
      const path = join(root, key);
      const partial = join(root, UNFINISHED, randomUUID());
      try {
        for (const file of [path, partial]) await mkdir(dirname(file), { recursive: true, mode: 0o700 });
        await writeFile(partial, bytes, { flush: true });
        await rename(partial, path);
      } catch (error) {
        throw fullDisk && isOutOfSpace(error) ? fullDisk.refusal() : error;
      } finally {
        await rm(partial, { force: true });
      }
      const folder = await open(dirname(path));
      await folder.sync().finally(() => folder.close());
    },
    get: (key) => readFile(join(root, key)),
    async *read(key, { start, length }, signal) {
      signal?.throwIfAborted();
      const stream = createReadStream(join(root, key), { start, end: start + length - 1, signal });
      yield* stream;
      if (stream.bytesRead < length) throw new Error(`The object ${key} ends before byte ${start + length}`);
    },
    delete: (key) => rm(join(root, key), { force: true }),
    removeUnfinished: () => rm(join(root, UNFINISHED), { recursive: true, force: true }),
    async *list(prefix) {
      await mkdir(join(root, prefix), { recursive: true, mode: 0o700 });
      const entries = await readdir(join(root, prefix), { recursive: true, withFileTypes: true });
      yield entries.filter((it) => it.isFile()).map((it) => relative(root, join(it.parentPath, it.name)));
    },
  };
}
