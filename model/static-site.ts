/**
 * The artifact of a `static` site: the bytes of all its files end to end, and a catalogue of where each lies.
 * The catalogue is records of one size, sorted by a hash of the path, so a server searches it where it is stored and
 * keeps no list of files. It holds only hashes and numbers, so a hand-made one has no text to put in a header.
 */
import { z } from "zod";
import { sha256 } from "./digest.ts";
import { LoamsError } from "./errors.ts";
import { LIMITS } from "./limits.ts";
import { table } from "./problems.ts";

export const CATALOGUE_FILE = "catalogue.bin";
export const CONTENTS_FILE = "contents.bin";

export const INDEX_PAGE = "index.html";
export const NOT_FOUND_PAGE = "404.html";

export const StaticSite = table({
  /** Whether a page that the site lacks gets its index page. */
  spa: z.boolean(),
  /** It holds a Worker's assets, and has a file of the rules that they are served by. */
  rules: z.literal(true).optional(),
});

/** The best first. */
export const ENCODINGS = ["br", "gzip", "identity"] as const;
export type Encoding = (typeof ENCODINGS)[number];

/** A record is the path's hash, the tag, then a start and a length of 32 bits for each encoding. */
const HASH_BYTES = 16;
const SPAN_BYTES = 8;
const SPANS_AT = 2 * HASH_BYTES;
export const RECORD_BYTES = SPANS_AT + ENCODINGS.length * SPAN_BYTES;

export interface Span {
  start: number;
  length: number;
}

export const NO_SPAN: Span = { start: 0, length: 0 };

export interface SiteFile {
  /** In hexadecimal. It changes when the bytes of any encoding do. */
  tag: string;
  /** Within the contents. A compressed one of no length means that the file lacks that encoding. */
  spans: Record<Encoding, Span>;
}

/** No file's name is longer, and composing a long run of accents takes quadratic time. */
const LONGEST_NAME = 255;

/** Systems differ in how they compose an accented letter, so both forms of a name are one path. */
export function composed(path: string): string {
  if (path.length <= LONGEST_NAME) return path.normalize("NFC");
  return path.replace(/[^/]+/g, (name) => (name.length > LONGEST_NAME ? name : name.normalize("NFC")));
}

export function keyOf(path: string): string {
  return sha256(composed(path)).slice(0, 2 * HASH_BYTES);
}

export function packCatalogue(files: ReadonlyMap<string, SiteFile>): Uint8Array {
  const keyed = [...files].map(([path, file]) => ({ key: keyOf(path), ...file }));
  const catalogue = Buffer.alloc(files.size * RECORD_BYTES);
  let at = 0;
  for (const { key, tag, spans } of keyed.sort((a, b) => (a.key < b.key ? -1 : 1))) {
    at += catalogue.write(key, at, HASH_BYTES, "hex");
    at += catalogue.write(tag, at, HASH_BYTES, "hex");
    for (const encoding of ENCODINGS) {
      at = catalogue.writeUInt32LE(spans[encoding].start, at);
      at = catalogue.writeUInt32LE(spans[encoding].length, at);
    }
  }
  return catalogue;
}

export function keyAt(records: Buffer, position: number): string {
  const at = position * RECORD_BYTES;
  return records.toString("hex", at, at + HASH_BYTES);
}

/** Throws if the record leads outside contents of that length. */
export function fileAt(records: Buffer, position: number, contentsLength: number): SiteFile {
  const at = position * RECORD_BYTES;
  const spanOf = (encoding: Encoding): Span => {
    const from = at + SPANS_AT + ENCODINGS.indexOf(encoding) * SPAN_BYTES;
    const span = { start: records.readUInt32LE(from), length: records.readUInt32LE(from + 4) };
    if (span.start + span.length > contentsLength) throw damaged(`leads outside ${CONTENTS_FILE}`);
    return span;
  };
  return {
    tag: records.toString("hex", at + HASH_BYTES, at + SPANS_AT),
    spans: { br: spanOf("br"), gzip: spanOf("gzip"), identity: spanOf("identity") },
  };
}

export function checkCatalogue({ buffer, byteOffset, length }: Uint8Array, contentsLength: number): void {
  const records = Buffer.from(buffer, byteOffset, length);
  const count = length / RECORD_BYTES;
  if (!Number.isInteger(count)) throw damaged("ends within a record");
  if (count > LIMITS.appFiles) throw damaged(`has more than ${LIMITS.appFiles} files`);
  for (let position = 0; position < count; position++) {
    fileAt(records, position, contentsLength);
    if (position > 0 && keyAt(records, position - 1) >= keyAt(records, position))
      throw damaged("is out of order");
  }
}

function damaged(cause: string): LoamsError {
  return new LoamsError(
    "VALIDATION_ERROR",
    `the site's ${CATALOGUE_FILE} ${cause}; build it with \`loams deploy\``,
  );
}
