type As<Type> = Type | { type: Type; cacheTtl?: number };
type AsText = "text" | { type?: "text"; cacheTtl?: number };
type WithMetadata<Value, Metadata> = { value: Value | null; metadata: Metadata | null };

/**
 * A store that the manifest lists in `kv`. It has the shape of Workers KV, but a write is seen at once.
 *
 * @example
 * await env.SESSIONS.put(id, JSON.stringify(session), { expirationTtl: 3600 });
 * const again = await env.SESSIONS.get<Session>(id, "json");
 */
export interface KVNamespace {
  get(key: string, as?: AsText): Promise<string | null>;
  get<Value = unknown>(key: string, as: As<"json">): Promise<Value | null>;
  get(key: string, as: As<"arrayBuffer">): Promise<ArrayBuffer | null>;
  get(key: string, as: As<"stream">): Promise<ReadableStream | null>;
  get(keys: string[], as?: AsText): Promise<Map<string, string | null>>;
  get<Value = unknown>(keys: string[], as: As<"json">): Promise<Map<string, Value | null>>;

  getWithMetadata<Metadata = unknown>(key: string, as?: AsText): Promise<WithMetadata<string, Metadata>>;
  getWithMetadata<Value = unknown, Metadata = unknown>(
    key: string,
    as: As<"json">,
  ): Promise<WithMetadata<Value, Metadata>>;
  getWithMetadata<Metadata = unknown>(
    key: string,
    as: As<"arrayBuffer">,
  ): Promise<WithMetadata<ArrayBuffer, Metadata>>;
  getWithMetadata<Metadata = unknown>(
    key: string,
    as: As<"stream">,
  ): Promise<WithMetadata<ReadableStream, Metadata>>;
  getWithMetadata<Metadata = unknown>(
    keys: string[],
    as?: AsText,
  ): Promise<Map<string, WithMetadata<string, Metadata> | null>>;
  getWithMetadata<Value = unknown, Metadata = unknown>(
    keys: string[],
    as: As<"json">,
  ): Promise<Map<string, WithMetadata<Value, Metadata> | null>>;

  /** `expiration` is in seconds since 1970, and `expirationTtl` in seconds from now. */
  put(
    key: string,
    value: string | ArrayBuffer | ArrayBufferView | ReadableStream,
    options?: { expiration?: number; expirationTtl?: number; metadata?: unknown },
  ): Promise<void>;

  delete(key: string): Promise<void>;

  /** In the order of the keys' UTF-8. */
  list<Metadata = unknown>(options?: {
    prefix?: string | null;
    limit?: number;
    cursor?: string | null;
  }): Promise<
    { keys: { name: string; expiration?: number; metadata?: Metadata }[] } & (
      | { list_complete: true }
      | { list_complete: false; cursor: string }
    )
  >;
}
