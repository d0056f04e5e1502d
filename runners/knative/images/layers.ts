import { createHash } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { type AsyncGzipOptions, gzip } from "fflate";
import { pack } from "tar-stream";
import { readTree } from "../../../model/tree.ts";
import { type Content, contentOf, digestOf, MEDIA_TYPE } from "./oci.ts";

/** The time of every file, and of the image itself. */
export const MADE_AT = new Date(Date.UTC(2000, 0, 1));

export interface Layer extends Content {
  /** The digest of its tar, unzipped. */
  diffId: string;
}

/** One folder at the root, with these files. Its bytes are the same on any machine, which Node's gzip can't promise. */
export async function flatLayer(folder: string, files: [name: string, bytes: Uint8Array][]): Promise<Layer> {
  const archive = pack();
  archive.entry({ name: `${folder}/`, type: "directory", mode: 0o755, mtime: MADE_AT });
  for (const [name, bytes] of files.toSorted(([a], [b]) => (a < b ? -1 : 1)))
    archive.entry({ name: `${folder}/${name}`, mode: 0o644, mtime: MADE_AT }, bytes);
  archive.finalize();
  const tar = await buffer(archive);
  const zipped = await promisify<Uint8Array, AsyncGzipOptions, Uint8Array>(gzip)(tar, { mtime: 0 });
  return { ...contentOf(MEDIA_TYPE.layer, zipped), diffId: digestOf(tar) };
}

/** Rejects a tree that has anything but an app's files in it. */
export async function treeLayer(tree: Uint8Array, signal: AbortSignal): Promise<Layer> {
  const hash = createHash("sha256");
  for await (const _ of readTree(tree, (chunk) => hash.update(chunk))) signal.throwIfAborted();
  return { ...contentOf(MEDIA_TYPE.layer, tree), diffId: `sha256:${hash.digest("hex")}` };
}
