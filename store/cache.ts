import { LRUCache } from "lru-cache";
import { LIMITS } from "../model/limits.ts";
import { ENTRY_BYTES } from "./data-quota.ts";

/** Texts that may be gone at any time. Each org has its own room, so none can push out another's. */
export interface Cache {
  get(org: string, key: string): Promise<string | undefined>;
  set(org: string, key: string, value: string, ttlSeconds: number | undefined): Promise<void>;
  delete(org: string, key: string): Promise<void>;
  forget(org: string): void;
}

export function cacheInMemory(): Cache {
  const byOrg = new Map<string, LRUCache<string, string>>();
  return {
    get: async (org, key) => byOrg.get(org)?.get(key),
    async set(org, key, value, ttlSeconds = 0) {
      const entries = byOrg.get(org) ?? new LRUCache({ maxSize: LIMITS.cacheBytes });
      byOrg.set(org, entries);
      entries.set(key, value, { ttl: ttlSeconds * 1000, size: ENTRY_BYTES + Buffer.byteLength(key + value) });
    },
    delete: async (org, key) => void byOrg.get(org)?.delete(key),
    forget: (org) => void byOrg.delete(org),
  };
}
