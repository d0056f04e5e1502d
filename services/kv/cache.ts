import { LRUCache } from "lru-cache";
import type { FoundEntry, Shelf } from "../../store/entry-rows.ts";

/** What the maps and objects of one key come to. */
const OVERHEAD_BYTES = 512;

type Found = FoundEntry | undefined;

interface OrgCache {
  known: LRUCache<string, { entry: Found }>;
  loading: Map<string, Promise<Found>>;
}

/** What keys were last found to hold, or not to. When it is full, it is the org with the most that gives some up. */
export class KvCache {
  readonly #mostBytes: number;
  readonly #orgs = new Map<string, OrgCache>();
  #bytes = 0;

  constructor(mostBytes: number) {
    this.#mostBytes = mostBytes;
  }

  async get(shelf: Shelf, key: string, load: () => Promise<Found>): Promise<Found> {
    const cache = this.#cacheOf(shelf.org);
    const name = nameOf(shelf, key);
    const known = cache.known.get(name);
    if (known) return known.entry;
    const earlier = cache.loading.get(name);
    if (earlier) return earlier;
    const loading = load();
    cache.loading.set(name, loading);
    try {
      const entry = await loading;
      // Otherwise the key was written meanwhile, and this may be what it held before.
      if (cache.loading.get(name) === loading) this.#keep(cache, name, entry);
      return entry;
    } finally {
      if (cache.loading.get(name) === loading) cache.loading.delete(name);
    }
  }

  /** To be called after a write, and before it is acknowledged. */
  invalidate(shelf: Shelf, key: string): void {
    const cache = this.#orgs.get(shelf.org);
    cache?.known.delete(nameOf(shelf, key));
    cache?.loading.delete(nameOf(shelf, key));
  }

  forget(org: string): void {
    const cache = this.#orgs.get(org);
    this.#orgs.delete(org);
    cache?.known.clear();
    cache?.loading.clear();
  }

  #cacheOf(org: string): OrgCache {
    const cache = this.#orgs.get(org) ?? {
      known: new LRUCache<string, { entry: Found }>({
        maxSize: Number.MAX_SAFE_INTEGER,
        sizeCalculation: ({ entry }, name) => bytesOf(name, entry),
        dispose: ({ entry }, name) => {
          this.#bytes -= bytesOf(name, entry);
        },
      }),
      loading: new Map(),
    };
    this.#orgs.set(org, cache);
    return cache;
  }

  #keep({ known }: OrgCache, name: string, entry: Found): void {
    known.set(name, { entry });
    this.#bytes += bytesOf(name, entry);
    while (this.#bytes > this.#mostBytes) {
      const caches = this.#orgs.values().map((cache) => cache.known);
      caches.reduce((a, b) => (a.calculatedSize < b.calculatedSize ? b : a)).pop();
    }
  }
}

function nameOf({ project, environment, store }: Shelf, key: string): string {
  return `${project}/${environment}/${store}/${key}`;
}

function bytesOf(name: string, entry: Found): number {
  return OVERHEAD_BYTES + 2 * (2 * name.length + (entry?.details.length ?? 0)) + (entry?.value?.length ?? 0);
}
