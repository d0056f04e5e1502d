/** What a bucket accepts, and what a condition, a range or a list of parts comes to. */
import { hash } from "node:crypto";
import { parse as parseRanges } from "range-parser";
import type { ErrorCode } from "../../model/errors.ts";
import { KIB, MIB } from "../../model/limits.ts";
import type { Span } from "../../model/static-site.ts";
import { BUCKET_LIMITS } from "../../model/stores.ts";
import type { Part } from "../../store/entry-rows.ts";
import { StoreError } from "../stores/errors.ts";
import type { Asked, Attributes, Condition } from "./requests.ts";

/** R2's codes, which Workers code looks for at the end of a message. */
export const CODES = {
  noSuchKey: 10_007,
  partTooSmall: 10_011,
  metadataTooLarge: 10_012,
  badKey: 10_020,
  badLimit: 10_022,
  noSuchUpload: 10_024,
  badPart: 10_025,
  badArgument: 10_029,
  conditionFailed: 10_031,
  badChecksum: 10_037,
  badRange: 10_039,
  unevenParts: 10_048,
  tooLarge: 100_100,
} as const;

const STORAGE_CLASSES = ["Standard", "InfrequentAccess"];

export function refusal(
  kind: keyof typeof CODES,
  message: string,
  code: ErrorCode = "VALIDATION_ERROR",
): StoreError {
  return new StoreError(code, CODES[kind], message);
}

export function checkKey(key: string): void {
  const bytes = Buffer.byteLength(key);
  if (bytes > BUCKET_LIMITS.keyBytes)
    throw refusal("badKey", `The key has ${bytes} bytes, and may have ${BUCKET_LIMITS.keyBytes}`);
}

export function attributesOf({
  customFields,
  httpFields,
  storageClass = "Standard",
}: Attributes): Attributes {
  const texts = {
    custom: customFields.flatMap(({ k, v }) => [k || " ", v]),
    HTTP: Object.values(httpFields),
  };
  for (const [kind, all] of Object.entries(texts)) {
    if (Buffer.byteLength(all.join("")) > BUCKET_LIMITS.metadataBytes)
      throw refusal(
        "metadataTooLarge",
        `The ${kind} metadata is over the limit of ${BUCKET_LIMITS.metadataBytes / KIB} KiB`,
      );
  }
  if (!STORAGE_CLASSES.includes(storageClass))
    throw refusal("badArgument", `storageClass must be ${STORAGE_CLASSES.join(" or ")}`);
  return { customFields, httpFields, storageClass };
}

/** As in HTTP, a test of the ETag that passes makes the matching test of the date needless. */
export function holds(condition: Condition, object: { etag: string; uploaded: number } | undefined): boolean {
  const { etagMatches, etagDoesNotMatch, uploadedAfter, uploadedBefore, secondsGranularity } = condition;
  if (!object) return etagMatches === undefined && uploadedAfter === undefined;
  const time = (ms: number): number => (secondsGranularity ? Math.floor(ms / 1000) : ms);
  const isWanted = etagMatches
    ? etagMatches.some(
        ({ type, value }) => type === "wildcard" || (type === "strong" && value === object.etag),
      )
    : uploadedBefore === undefined || time(object.uploaded) < time(uploadedBefore);
  const isNew = etagDoesNotMatch
    ? !etagDoesNotMatch.some(({ type, value }) => type === "wildcard" || value === object.etag)
    : uploadedAfter === undefined || time(object.uploaded) > time(uploadedAfter);
  return isWanted && isNew;
}

/** A `Range` header that is not one range within the object is ignored. */
export function spanOf(
  { range, rangeHeader }: Pick<Asked<"get">, "range" | "rangeHeader">,
  size: number,
): Span {
  const asked = rangeHeader === undefined ? undefined : parseRanges(size, rangeHeader);
  const [only, other] = asked?.code === 0 && asked.type === "bytes" ? asked.ranges : [];
  if (only && !other) return { start: only.start, length: only.end - only.start + 1 };
  if (!range) return { start: 0, length: size };
  const { suffix, offset = Math.max(size - (suffix ?? size), 0), length = size - offset } = range;
  if (suffix === 0 || offset > size || length <= 0)
    throw refusal("badRange", `The range has none of the object's ${size} bytes`);
  return { start: offset, length: Math.min(length, size - offset) };
}

/** What the named parts of an upload make. They are joined in the order of their numbers. */
export function assembled(
  named: Asked<"completeMultipartUpload">["parts"],
  uploaded: Part[],
): { size: number; etag: string; unused: number[] } {
  const left = new Map(uploaded.map((part) => [part.position, part]));
  const parts = named
    .toSorted((a, b) => a.part - b.part)
    .map(({ part: number, etag }) => {
      const part = left.get(number);
      if (part?.etag !== etag)
        throw refusal("badPart", `Part ${number} was not uploaded with that ETag, or is named twice`);
      left.delete(number);
      return part;
    });
  const small = parts.slice(0, -1).find(({ size }) => size < BUCKET_LIMITS.leastPartBytes);
  if (small) {
    const least = BUCKET_LIMITS.leastPartBytes / MIB;
    throw refusal("partTooSmall", `Part ${small.position} is under ${least} MiB, which only the last may be`);
  }
  const usual = parts[0]?.size ?? 0;
  if (parts.some(({ size }, at) => (at === parts.length - 1 ? size > usual : size !== usual)))
    throw refusal("unevenParts", "All parts must have one size, except that the last may be smaller");
  return {
    size: parts.reduce((sum, part) => sum + part.size, 0),
    etag: `${hash("md5", Buffer.from(parts.map((part) => part.etag).join(""), "hex"), "hex")}-${parts.length}`,
    unused: [...left.keys()],
  };
}
