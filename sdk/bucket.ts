type Value = string | ArrayBuffer | ArrayBufferView | Blob | ReadableStream;
type Algorithm = "md5" | "sha1" | "sha256" | "sha384" | "sha512";

export interface HttpMetadata {
  contentType?: string;
  contentLanguage?: string;
  contentDisposition?: string;
  contentEncoding?: string;
  cacheControl?: string;
  cacheExpiry?: Date;
}

/** ETags are without their quotes, and `"*"` is any. */
export interface Condition {
  etagMatches?: string;
  etagDoesNotMatch?: string;
  uploadedBefore?: Date;
  uploadedAfter?: Date;
  secondsGranularity?: boolean;
}

export type Range =
  { offset: number; length?: number } | { offset?: number; length: number } | { suffix: number };

export interface Attributes {
  httpMetadata?: HttpMetadata | Headers;
  customMetadata?: Record<string, string>;
  storageClass?: string;
}

/** One checksum at most, as bytes or in hexadecimal. The put fails if the value has another. */
export type PutOptions = Attributes & { [Name in Algorithm]?: string | ArrayBuffer | ArrayBufferView };

export interface ListOptions {
  prefix?: string;
  delimiter?: string;
  cursor?: string;
  startAfter?: string;
  limit?: number;
  include?: ("httpMetadata" | "customMetadata")[];
}

/**
 * A store that the manifest lists in `buckets`. It has the shape of an R2 bucket.
 *
 * @example
 * await env.FILES.put(name, request.body, { httpMetadata: request.headers });
 * const file = await env.FILES.get(name, { range: { offset: 0, length: 100 } });
 */
export interface R2Bucket {
  head(key: string): Promise<R2Object | null>;
  /** The object has no body if the condition does not hold. */
  get(
    key: string,
    options: { onlyIf: Condition | Headers; range?: Range | Headers },
  ): Promise<R2ObjectBody | R2Object | null>;
  get(key: string, options?: { range?: Range | Headers }): Promise<R2ObjectBody | null>;
  /** Null if the condition does not hold. */
  put(
    key: string,
    value: Value | null,
    options: PutOptions & { onlyIf: Condition | Headers },
  ): Promise<R2Object | null>;
  put(key: string, value: Value | null, options?: PutOptions): Promise<R2Object>;
  delete(keys: string | string[]): Promise<void>;
  list(
    options?: ListOptions,
  ): Promise<
    { objects: R2Object[]; delimitedPrefixes: string[] } & (
      | { truncated: false }
      | { truncated: true; cursor: string }
    )
  >;
  createMultipartUpload(key: string, options?: Attributes): Promise<R2MultipartUpload>;
  resumeMultipartUpload(key: string, uploadId: string): R2MultipartUpload;
}

/** An object without its bytes. */
export interface R2Object {
  readonly key: string;
  readonly version: string;
  readonly size: number;
  readonly etag: string;
  /** With quotes, for a header. */
  readonly httpEtag: string;
  readonly uploaded: Date;
  readonly checksums: { readonly [Name in Algorithm]?: ArrayBuffer } & {
    toJSON(): { [Name in Algorithm]?: string };
  };
  readonly httpMetadata?: HttpMetadata;
  readonly customMetadata?: Record<string, string>;
  readonly range?: Range;
  readonly storageClass: string;
  writeHttpMetadata(headers: Headers): void;
}

/** Its bytes can be read once. */
export interface R2ObjectBody extends R2Object {
  readonly body: ReadableStream;
  readonly bodyUsed: boolean;
  arrayBuffer(): Promise<ArrayBuffer>;
  bytes(): Promise<Uint8Array>;
  text(): Promise<string>;
  json<Json>(): Promise<Json>;
  blob(): Promise<Blob>;
}

/** All its parts but the last have one size, of at least 5 MiB. */
export interface R2MultipartUpload {
  readonly key: string;
  readonly uploadId: string;
  uploadPart(partNumber: number, value: Value): Promise<{ partNumber: number; etag: string }>;
  complete(parts: { partNumber: number; etag: string }[]): Promise<R2Object>;
  abort(): Promise<void>;
}
