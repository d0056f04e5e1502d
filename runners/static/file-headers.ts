/** The headers that follow from a file's name. */
import { extname } from "node:path/posix";
import mime from "mime";
import type { HeaderLines } from "../../model/headers.ts";

const TEXT = /^text\/|[/+]json$/;

/**
 * Names that a bundler gave for their content: `main.3f2a9c1d.js`, and Vite's `assets/index-B4x9_kQz.js`.
 * They are narrow, since a miss costs one revalidation, and a false match a year of a stale file.
 */
const FINGERPRINTS = [
  /[.-](?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{8,}(?:\.chunk)?\.(?:m?js|css|wasm|woff2?|png|jpe?g|svg|webp|avif)$/,
  /(?:^|\/)assets\/[^/]+-(?=[\w-]+[A-Z])(?=[\w-]*\d)\w{8}\.(?:js|css)$/,
];

export const REVALIDATE = "no-cache";

export function typeHeaders(path: string): HeaderLines {
  const type = mime.getType(extname(path)) ?? "application/octet-stream";
  return ["content-type", TEXT.test(type) ? `${type}; charset=utf-8` : type];
}

export function cacheControlOf(path: string): string {
  return FINGERPRINTS.some((it) => it.test(path)) ? "public, max-age=31536000, immutable" : REVALIDATE;
}
