/** KV namespaces and buckets: their limits, and the names in the protocol that workerd's own bindings speak. */
import { KIB, MIB } from "./limits.ts";

export const KV_LIMITS = {
  keyBytes: 512,
  valueBytes: 25 * MIB,
  metadataBytes: KIB,
  leastTtlSeconds: 60,
  leastCacheTtlSeconds: 30,
  keysPerGet: 100,
  keysPerList: 1000,
} as const;

export const BUCKET_LIMITS = {
  keyBytes: KIB,
  /** Of one `put` or one part. */
  bodyBytes: 5120 * MIB,
  /** Of the custom metadata, and again of the HTTP metadata. */
  metadataBytes: 8 * KIB,
  leastPartBytes: 5 * MIB,
  parts: 10_000,
  uploadDays: 7,
  keysPerDelete: 1000,
  keysPerList: 1000,
  keysPerListWithMetadata: 100,
} as const;

export const STORE_PATHS = { kv: "/kv", buckets: "/buckets" } as const;

/** workerd's bindings choose their own URLs, so this says which store they mean: its path. */
export const STORE_HEADER = "x-loams-store";

export const KV_METADATA_HEADER = "cf-kv-metadata";

/** Of a key that has no value. workerd takes 404 as that too, but a proxy that has lost its way says 404. */
export const KV_MISSING_STATUS = 410;

export const BUCKET_HEADERS = {
  /** The JSON of a GET. */
  request: "cf-r2-request",
  /** How much of the body of a PUT, or of the answer to a GET, is JSON. The object's bytes follow. */
  jsonBytes: "cf-r2-metadata-size",
  error: "cf-r2-error",
} as const;

/** The checksums, in the order of their numbers in the protocol. */
export const CHECKSUMS = ["md5", "sha1", "sha256", "sha384", "sha512"] as const;
export type Checksum = (typeof CHECKSUMS)[number];

/** The same JSON, fit for a header. */
export function asciiJson(json: string): string {
  return json.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
