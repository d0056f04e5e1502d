import type { Principal, Source } from "../model/typed/protocol.ts";
import type { Collection } from "./collection.ts";
import type { Env } from "./env.ts";
import type { Secrets } from "./secrets.ts";

/** What a typed function can do. A capability rejects with a `ServiceError`, and works until the call is answered. */
export interface Context {
  readonly caller: Principal;
  /** The caller tenant, within which `storage`, `cache` and collections work. */
  readonly tenant: string | null;
  readonly execution: {
    readonly id: string;
    readonly source: Source;
    /** The same in all the calls that one request leads to. */
    readonly correlationId: string;
    readonly environment: "development" | "production";
    /** In milliseconds since 1970. */
    readonly deadline: number;
  };
  /** Fires when the caller has gone, or at the deadline. */
  readonly signal: AbortSignal;
  /** Its vars and all else that a `fetch` function has. None of that is kept apart by caller tenant. */
  readonly env: Env & Readonly<Record<string, unknown>>;
  readonly secrets: Secrets;
  /** Reaches what `network.allow` lists, and stops with `signal`. */
  readonly http: { fetch: typeof fetch };
  readonly storage: Storage;
  /** It is in the server's memory, so any value may be gone at any time. */
  readonly cache: KeyValues;
  /** Fields that are named like credentials are hidden, as are the values of secrets. */
  readonly logger: Record<"debug" | "info" | "warn" | "error", (message: string, fields?: object) => void>;
  /** Resolves once the entry is stored. Nothing changes or removes it before its time. */
  readonly audit: { write(action: string, details?: Record<string, unknown>): Promise<void> };
  readonly functions: {
    /** The name must be a literal, so that the build can find it. */
    call<Output = unknown>(name: string, input?: unknown): Promise<Output>;
  };
  readonly db: {
    /** Runs a `[queries.NAME]` of the manifest, which an admin has approved. */
    query<Row = Record<string, unknown>>(
      name: string,
      params?: Record<string, unknown>,
    ): Promise<{ rows: Row[]; rowCount: number }>;
  };
  collection<Data = Record<string, unknown>>(name: string): Collection<Data>;
}

/** JSON values that belong to one function, environment and caller tenant. */
interface KeyValues {
  get<Value = unknown>(key: string): Promise<Value | undefined>;
  set(key: string, value: unknown, options?: { ttlSeconds?: number }): Promise<void>;
  delete(key: string): Promise<void>;
}

/**
 * A pattern may hold one `*`. `limit` is 100 by default, and 1,000 at most.
 *
 * @example
 * const notes = await ctx.storage.list("note:*", { limit: 20 });
 */
export interface Storage extends KeyValues {
  /** In the order of their keys, from after the key `after` on. */
  list<Value = unknown>(
    pattern: string,
    options?: { limit?: number; after?: string },
  ): Promise<{ key: string; value: Value }[]>;
  /** Resolves with how many it deleted. */
  deleteMany(pattern: string, options?: { limit?: number }): Promise<number>;
}
