/** A site's files are compressed once, when it is built, so that no server spends CPU on that. */
import { extname } from "node:path";
import { promisify } from "node:util";
import { brotliCompress, constants } from "node:zlib";
import { gzipSync } from "fflate";
import { LRUCache } from "lru-cache";
import mime from "mime";
import { KIB, MIB } from "../model/limits.ts";

const COMPRESSIBLE =
  /^text\/|[/+](?:json|xml|javascript|wasm|toml|yaml)$|^font\/[ot]tf$|^image\/(?:bmp|.*icon)$/;
/** Below this, the header that names an encoding takes most of the gain. */
const LEAST_BYTES = 256;
const MOST_BYTES = 32 * MIB;
const LEAST_GAIN = 0.1;
/** The highest, 11, gains about a tenth more and takes some fifty times as long. */
const BROTLI_QUALITY = 6;

export interface Compressed {
  br?: Uint8Array;
  gzip?: Uint8Array;
}

/** By the content's digest, so that `loams dev` compresses only what has changed. */
const earlier = new LRUCache<string, Compressed>({
  maxSize: 128 * MIB,
  sizeCalculation: ({ br, gzip }) => KIB + (br?.length ?? 0) + (gzip?.length ?? 0),
});

export function isCompressible(path: string, size: number): boolean {
  return size >= LEAST_BYTES && size <= MOST_BYTES && COMPRESSIBLE.test(mime.getType(extname(path)) ?? "");
}

/** Gives only the encodings that help. Node's own gzip is faster, but its output varies with the processor. */
export async function compress(content: Uint8Array, digest: string): Promise<Compressed> {
  const known = earlier.get(digest);
  if (known) return known;
  const brotli = promisify(brotliCompress)(content, {
    params: {
      [constants.BROTLI_PARAM_QUALITY]: BROTLI_QUALITY,
      [constants.BROTLI_PARAM_SIZE_HINT]: content.length,
    },
  });
  const gzip = gzipSync(content, { level: 6, mtime: 0 });
  // A copy, since a small result is a view of a far larger buffer.
  const br = new Uint8Array(await brotli);
  const most = content.length * (1 - LEAST_GAIN);
  const compressed = {
    ...(gzip.length <= most && { gzip }),
    ...(br.length <= Math.min(most, gzip.length) && { br }),
  };
  earlier.set(digest, compressed);
  return compressed;
}
