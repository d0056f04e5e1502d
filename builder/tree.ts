import { createReadStream, readFileSync, statSync } from "node:fs";
import { Readable } from "node:stream";
import { createGzip } from "node:zlib";
import { type Pack, pack } from "tar-stream";
import { TREE_ROOT } from "../model/app.ts";
import { LoamsError } from "../model/errors.ts";
import { LIMITS, MIB } from "../model/limits.ts";

/** Not zero, which some programs take for a file that is missing. */
const MTIME = new Date(Date.UTC(2000, 0, 1));

const CHUNK_BYTES = MIB;
/** A larger file is read in chunks. For the many small ones that would be slow. */
const MOST_READ_WHOLE = 32 * MIB;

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
  const gzip = Readable.from(tar).pipe(createGzip({ level: 1, chunkSize: CHUNK_BYTES }));
  const sorted = [...all].sort(([a], [b]) => (a < b ? -1 : 1));
  const [zipped] = await Promise.all([gathered(gzip), fill(tar, sorted)]);
  return zipped;
}

async function fill(tar: Pack, items: [string, Item][]): Promise<void> {
  for (const [path, item] of items) {
    const header = { name: `${TREE_ROOT}/${path}`, mtime: MTIME, mode: 0o755 };
    if (item.type === "folder") tar.entry({ ...header, type: "directory" });
    else if (item.type === "link") tar.entry({ ...header, type: "symlink", linkname: item.target });
    else await addFile(tar, { ...header, mode: item.isExecutable ? 0o755 : 0o644 }, item.from);
  }
  tar.finalize();
}

async function addFile(
  tar: Pack,
  header: Parameters<Pack["entry"]>[0],
  from: string | Uint8Array,
): Promise<void> {
  const size = typeof from === "string" ? statSync(from).size : from.length;
  if (typeof from !== "string" || size <= MOST_READ_WHOLE) {
    const content = typeof from === "string" ? readFileSync(from) : from;
    await new Promise((written) => tar.entry(header, content, written));
    return;
  }
  const entry = tar.entry({ ...header, size });
  for await (const chunk of createReadStream(from, { highWaterMark: CHUNK_BYTES, end: size - 1 }))
    if (!entry.write(chunk)) await new Promise<void>((drained) => entry.once("drain", drained));
  entry.end(null);
}

/** Stops at the limit, as all of an app's files could come to four times that. Pages that it never fills take no memory. */
async function gathered(chunks: AsyncIterable<Buffer>): Promise<Uint8Array> {
  const room = Buffer.allocUnsafe(LIMITS.appArtifactBytes);
  let length = 0;
  for await (const chunk of chunks) {
    if (length + chunk.length > room.length)
      throw new LoamsError("PAYLOAD_TOO_LARGE", `the artifact is over the limit of ${room.length / MIB} MiB`);
    length += chunk.copy(room, length);
  }
  return room.subarray(0, length);
}
