/** Reads parts of stored artifacts. Small ones go through one cache, which all sites share. */
import { buffer } from "node:stream/consumers";
import { LRUCache } from "lru-cache";
import { KIB } from "../../model/limits.ts";
import type { Span } from "../../model/static-site.ts";

/** A larger file is streamed past the cache, so that one download does not push out many pages. */
export const MOST_CACHED_BYTES = 512 * KIB;
/** About what an entry costs beside its bytes. */
const ENTRY_BYTES = 512;
export const READ_MS = 30_000;

export interface Stored {
  org: string;
  digest: string;
}

/** Gives exactly the span's bytes, or throws. */
export type ReadArtifact = (artifact: Stored, span: Span, signal: AbortSignal) => AsyncIterable<Uint8Array>;

export class Pieces {
  readonly stream: ReadArtifact;
  readonly #cache: LRUCache<string, Buffer>;
  /** No more than there are calls. */
  readonly #reads = new Map<string, Promise<Buffer>>();

  constructor(read: ReadArtifact, cacheBytes: number) {
    this.stream = read;
    this.#cache = new LRUCache({ maxSize: cacheBytes, sizeCalculation: (it) => it.length + ENTRY_BYTES });
  }

  get cachedBytes(): number {
    return this.#cache.calculatedSize;
  }

  /** Calls that miss the same piece share one read, so it outlives any one of them. */
  async get(artifact: Stored, span: Span): Promise<Buffer> {
    const key = `${artifact.org}/${artifact.digest}/${span.start}/${span.length}`;
    const known = this.#cache.get(key) ?? this.#reads.get(key);
    if (known) return known;
    const read = buffer(this.stream(artifact, span, AbortSignal.timeout(READ_MS)));
    this.#reads.set(key, read);
    try {
      const piece = await read;
      this.#cache.set(key, piece);
      return piece;
    } finally {
      this.#reads.delete(key);
    }
  }
}
