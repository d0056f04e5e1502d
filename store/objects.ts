import { randomUUID } from "node:crypto";
import { mkdir, open, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";

/** Whole objects by key. Keys are made by the server, of names and digests joined with `/`. */
export interface Objects {
  /** Durable when it resolves. A reader sees the object whole or not at all. */
  put(key: string, bytes: Uint8Array): Promise<void>;
  get(key: string): Promise<Uint8Array>;
  delete(key: string): Promise<void>;
  list(prefix: string): Promise<string[]>;
}

export function objectsInFolder(root: string): Objects {
  return {
    async put(key, bytes) {
      const path = join(root, key);
      const partial = `${path}.${randomUUID()}`;
      await mkdir(dirname(path), { recursive: true, mode: 0o700 });
      try {
        await writeFile(partial, bytes, { flush: true });
        await rename(partial, path);
      } finally {
        await rm(partial, { force: true });
      }
      const folder = await open(dirname(path));
      await folder.sync().finally(() => folder.close());
    },
    get: (key) => readFile(join(root, key)),
    delete: (key) => rm(join(root, key), { force: true }),
    async list(prefix) {
      await mkdir(join(root, prefix), { recursive: true, mode: 0o700 });
      const entries = await readdir(join(root, prefix), { recursive: true, withFileTypes: true });
      return entries.filter((it) => it.isFile()).map((it) => relative(root, join(it.parentPath, it.name)));
    },
  };
}
