/** A function's state: values by key, each with an ETag that changes when it is written. */
import type { LogSource } from "./revision.ts";

/** One function's keys under one store's name. */
export interface StateSpace extends Omit<LogSource, "version"> {
  store: string;
}

export interface StateEntry {
  value: Uint8Array;
  etag: string;
  /** In ISO 8601. */
  expiresAt: string | null;
}

export interface StateChange {
  key: string;
  /** Null deletes the key. */
  value: Uint8Array | null;
  /** The ETag that the key must have, or with null, that it must have no value. */
  etag?: string | null | undefined;
  ttlSeconds?: number | undefined;
}

/** The first change whose condition does not hold. Each sees those before it, whose ETags nobody can know yet. */
export function firstConflict(
  etags: ReadonlyMap<string, string>,
  changes: readonly StateChange[],
): StateChange | undefined {
  const now = new Map<string, string | symbol>(etags);
  return changes.find(({ key, value, etag }) => {
    if (etag !== undefined && etag !== (now.get(key) ?? null)) return true;
    if (value === null) now.delete(key);
    else now.set(key, Symbol());
    return false;
  });
}
