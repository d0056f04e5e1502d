import { readFile } from "node:fs/promises";
import { Gzip } from "fflate";
import { pack } from "tar-stream";
import { TREE_ROOT } from "../model/app.ts";

/** Not zero, which some programs take for a file that is missing. */
const MTIME = new Date(Date.UTC(2000, 0, 1));

/** What lies at one path of a tree. A file's `from` is its path on this machine, or its bytes. */
export type Item =
  | { type: "folder" }
  | { type: "link"; target: string }
  | { type: "file"; from: string | Uint8Array; isExecutable: boolean };

/** The bytes depend on the items alone. Node's own gzip is faster, but its output varies with the processor. */
export async function packTree(items: ReadonlyMap<string, Item>): Promise<Uint8Array> {
  const all = new Map(items).set("", { type: "folder" });
  for (const path of items.keys())
    for (let at = path.indexOf("/"); at > 0; at = path.indexOf("/", at + 1))
      all.set(path.slice(0, at), { type: "folder" });

  const chunks: Uint8Array[] = [];
  const gzip = new Gzip({ level: 1, mtime: 0 }, (chunk) => chunks.push(chunk));
  const tar = pack().on("data", (chunk) => chunk instanceof Uint8Array && gzip.push(chunk));
  const ended = new Promise<void>((resolve) => tar.once("end", resolve));
  for (const [path, item] of [...all].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const header = { name: `${TREE_ROOT}/${path}`, mtime: MTIME, mode: 0o755 };
    if (item.type === "folder") tar.entry({ ...header, type: "directory" });
    else if (item.type === "link") tar.entry({ ...header, type: "symlink", linkname: item.target });
    else {
      const content = typeof item.from === "string" ? await readFile(item.from) : item.from;
      const mode = item.isExecutable ? 0o755 : 0o644;
      await new Promise((written) => tar.entry({ ...header, mode }, content, written));
    }
  }
  tar.finalize();
  await ended;
  gzip.push(new Uint8Array(), true);
  return Buffer.concat(chunks);
}
