/** Reads the files of an `http-port` app. Whoever uploads an artifact may have made its tree by hand. */
import { createGunzip } from "node:zlib";
import { extract, type Header } from "tar-stream";
import { TREE_ROOT, TreePath } from "./app.ts";
import { LoamsError, messageOf } from "./errors.ts";
import { LIMITS, MIB } from "./limits.ts";

/** Of a tar's heads and padding, with a path of full length. */
const MOST_BYTES_AROUND_A_FILE = 5120;

/** `path` is beneath the tree's root. An entry's folder has come before it, so nothing lies beneath a link. */
export type TreeEntry =
  | { type: "folder"; path: string }
  | { type: "link"; path: string; target: string }
  | { type: "file"; path: string; size: number; isExecutable: boolean; content: AsyncIterable<Uint8Array> };

/** A file's content must be read before the next entry is asked for, or not at all. `onTar` sees all the tar's bytes. */
export async function* readTree(
  tree: Uint8Array,
  onTar: (chunk: Uint8Array) => void = () => {},
): AsyncGenerator<TreeEntry> {
  const tar = extract();
  const seen = new Map<string, TreeEntry["type"]>();
  let fileBytes = 0;
  let tarBytes = 0;

  async function feed(): Promise<void> {
    for await (const chunk of createGunzip({ chunkSize: MIB / 4 }).end(tree)) {
      tarBytes += chunk.length;
      if (tarBytes > MIB + fileBytes + seen.size * MOST_BYTES_AROUND_A_FILE)
        throw new Error("it holds more than its files");
      onTar(chunk);
      if (!tar.write(chunk)) await new Promise<void>((drained) => tar.once("drain", drained));
    }
    tar.end(null);
  }

  feed().catch((error: Error) => tar.destroy(error));
  try {
    for await (const content of tar) {
      const entry = entryOf(content.header, bytesOf(content));
      const { path } = entry;
      const parent = path.slice(0, Math.max(0, path.lastIndexOf("/")));
      const isPlaced = path === "" ? entry.type === "folder" : seen.get(parent) === "folder";
      if (seen.has(path) || !isPlaced) throw new Error(`${JSON.stringify(path)} is out of place`);
      seen.set(path, entry.type);
      fileBytes += entry.type === "file" ? entry.size : 0;
      if (seen.size > LIMITS.appFiles) throw new Error(`it has more than ${LIMITS.appFiles} files`);
      if (fileBytes > LIMITS.appBytes) throw new Error(`it unpacks to over ${LIMITS.appBytes / MIB} MiB`);
      if (path !== "") yield entry;
      content.resume();
    }
  } catch (error) {
    throw unreadable(error);
  } finally {
    tar.destroy();
  }
}

function entryOf(header: Header, content: AsyncIterable<Uint8Array>): TreeEntry {
  const { name, type, size = 0, mode = 0, linkname } = header;
  const [root, ...parts] = name.replace(/\/$/, "").split("/");
  const path = parts.join("/");
  if (root === TREE_ROOT && TreePath.safeParse(path).success) {
    if (type === "directory" && size === 0) return { type: "folder", path };
    if (type === "symlink" && size === 0 && linkname) return { type: "link", path, target: linkname };
    // tar-stream gives null for a size that it can't read, and then never ends the file.
    if (type === "file" && Number.isSafeInteger(size) && size >= 0)
      return { type: "file", path, size, isExecutable: (mode & 0o111) !== 0, content };
  }
  throw new Error(`${JSON.stringify(name.slice(0, 100))} is no file, folder or link of the app`);
}

async function* bytesOf(chunks: AsyncIterable<unknown>): AsyncGenerator<Uint8Array> {
  try {
    for await (const chunk of chunks) if (chunk instanceof Uint8Array) yield chunk;
  } catch (error) {
    throw unreadable(error);
  }
}

function unreadable(error: unknown): LoamsError {
  return new LoamsError("VALIDATION_ERROR", `the app's files can't be read: ${messageOf(error)}`);
}
