import { pipeline } from "node:stream/promises";
import { crc32, createDeflateRaw, deflateRawSync } from "node:zlib";
import { Zip, type ZipInputFile } from "fflate";
import { KIB, MIB } from "../../model/limits.ts";
import type { TreeEntry } from "../../model/tree.ts";

const UNIX = 3;
const DEFLATED = 8;

/** Most of an app's files are this small, and a stream for one costs more than compressing it. */
export const SMALL_BYTES = 32 * KIB;

/** Lambda's user owns nothing, so all must be readable by all. */
export const ZIP_MODE = { folder: 0o040755, link: 0o120777, file: 0o100644, program: 0o100755 } as const;

/** Only the zip is held in memory, and Node's threads compress all but small files. */
export async function zipOf(
  entries: Iterable<TreeEntry> | AsyncIterable<TreeEntry>,
): Promise<Uint8Array<ArrayBuffer>> {
  const chunks: Uint8Array[] = [];
  const { promise: ended, resolve, reject } = Promise.withResolvers<void>();
  const zip = new Zip((error, chunk, isLast) => {
    if (error) return reject(error);
    chunks.push(chunk);
    if (isLast) resolve();
  });
  for await (const entry of entries) await add(zip, entry);
  zip.end();
  await ended;
  return Buffer.concat(chunks);
}

/** All is deflated, since some readers take no stored entry whose size follows its bytes. */
async function add(zip: Zip, entry: TreeEntry): Promise<void> {
  const mode = ZIP_MODE[entry.type === "file" && entry.isExecutable ? "program" : entry.type];
  const file: ZipInputFile = {
    filename: entry.type === "folder" ? `${entry.path}/` : entry.path,
    size: 0,
    crc: 0,
    compression: DEFLATED,
    os: UNIX,
    attrs: mode * 0x10000,
    mtime: new Date(2000, 0, 1, 12),
  };
  zip.add(file);

  async function* counted(): AsyncGenerator<Uint8Array> {
    const other = entry.type === "link" ? [Buffer.from(entry.target)] : [];
    for await (const chunk of entry.type === "file" ? entry.content : other) {
      for (let at = 0; at < chunk.length; at += MIB) {
        const part = chunk.subarray(at, at + MIB);
        file.size += part.length;
        file.crc = crc32(part, file.crc);
        yield part;
      }
    }
  }
  // A copy, since a small file's chunk would keep all of zlib's buffer alive.
  const put = (chunk: Uint8Array): void => file.ondata?.(null, new Uint8Array(chunk), false);
  if (entry.type === "file" && entry.size > SMALL_BYTES) {
    await pipeline(counted, createDeflateRaw(), async (deflated) => {
      for await (const chunk of deflated) put(chunk);
    });
  } else put(deflateRawSync(Buffer.concat(await Array.fromAsync(counted()))));
  file.ondata?.(null, new Uint8Array(), true);
}
