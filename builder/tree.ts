import { readFileSync } from "node:fs";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { createGzip } from "node:zlib";
import { pack } from "tar-stream";
import { TREE_ROOT } from "../model/app.ts";

/** Not zero, which some programs take for a file that is missing. */
const MTIME = new Date(Date.UTC(2000, 0, 1));

const CHUNK_BYTES = 1 << 20;

/** What lies at one path of a tree. A file's `from` is its path on this machine, or its bytes. */
export type Item =
  | { type: "folder" }
  | { type: "link"; target: string }
  | { type: "file"; from: string | Uint8Array; isExecutable: boolean };

/** The bytes depend on the items and on Node's zlib alone. A gzip in JavaScript would be ten times slower. */
export async function packTree(items: ReadonlyMap<string, Item>): Promise<Uint8Array> {
  const all = new Map(items).set("", { type: "folder" });
  for (const path of items.keys())
    for (let at = path.indexOf("/"); at > 0; at = path.indexOf("/", at + 1))
      all.set(path.slice(0, at), { type: "folder" });

  const tar = pack({ highWaterMark: CHUNK_BYTES });
  const zipped = buffer(Readable.from(tar).pipe(createGzip({ level: 1, chunkSize: CHUNK_BYTES })));
  for (const [path, item] of [...all].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const header = { name: `${TREE_ROOT}/${path}`, mtime: MTIME, mode: 0o755 };
    if (item.type === "folder") tar.entry({ ...header, type: "directory" });
    else if (item.type === "link") tar.entry({ ...header, type: "symlink", linkname: item.target });
    else {
      const content = typeof item.from === "string" ? readFileSync(item.from) : item.from;
      const mode = item.isExecutable ? 0o755 : 0o644;
      await new Promise((written) => tar.entry({ ...header, mode }, content, written));
    }
  }
  tar.finalize();
  return zipped;
}
