/** A bucket's options as the protocol has them. What workerd refuses before it asks is refused here too. */
import { CHECKSUMS } from "../../../model/stores.ts";
import type {
  Attributes,
  Condition,
  HttpMetadata,
  ListOptions,
  PutOptions,
  Range,
} from "../../../sdk/bucket.ts";
import { bytesOf, integerOf } from "./values.ts";

const CHECKSUM_BYTES = { md5: 16, sha1: 20, sha256: 32, sha384: 48, sha512: 64 };
const INCLUDES = ["httpMetadata", "customMetadata"];

/** The metadata that is text, each with its header. */
export const HTTP_FIELDS = [
  ["contentType", "content-type"],
  ["contentLanguage", "content-language"],
  ["contentDisposition", "content-disposition"],
  ["contentEncoding", "content-encoding"],
  ["cacheControl", "cache-control"],
] as const;

export function attributesOf({ httpMetadata, customMetadata = {}, storageClass }: Attributes): object {
  const given: HttpMetadata =
    httpMetadata instanceof Headers ? httpMetadataIn(httpMetadata) : (httpMetadata ?? {});
  const texts = HTTP_FIELDS.flatMap(([name]) =>
    given[name] === undefined ? [] : [[name, String(given[name])]],
  );
  return {
    httpFields: { ...Object.fromEntries(texts), cacheExpiry: timeOf(given.cacheExpiry) },
    customFields: Object.entries(customMetadata).map(([k, v]) => ({ k, v: String(v) })),
    storageClass,
  };
}

function httpMetadataIn(headers: Headers): HttpMetadata {
  const texts = HTTP_FIELDS.map(([name, header]) => [name, headers.get(header) ?? undefined]);
  return { ...Object.fromEntries(texts), cacheExpiry: dateIn(headers, "expires") };
}

export function checksumOf(options: PutOptions): object {
  const [name, other] = CHECKSUMS.filter((it) => options[it] !== undefined);
  if (!name) return {};
  if (other) throw new TypeError(`Give one checksum, not both ${name} and ${other}`);
  const given = options[name];
  const hex = typeof given === "string" ? given : Buffer.from(bytesOf(given) ?? []).toString("hex");
  if (hex.length !== 2 * CHECKSUM_BYTES[name] || /[^\da-f]/i.test(hex))
    throw new TypeError(`${name} must be ${CHECKSUM_BYTES[name]} bytes, or twice as many hexadecimal digits`);
  return { [name]: Buffer.from(hex, "hex").toString(name === "md5" ? "base64" : "hex") };
}

export function conditionOf(onlyIf: Condition | Headers | undefined): object | undefined {
  if (!onlyIf) return undefined;
  if (onlyIf instanceof Headers) {
    return {
      etagMatches: etagsIn(onlyIf, "if-match"),
      etagDoesNotMatch: etagsIn(onlyIf, "if-none-match"),
      uploadedAfter: timeOf(dateIn(onlyIf, "if-modified-since")),
      uploadedBefore: timeOf(dateIn(onlyIf, "if-unmodified-since")),
      secondsGranularity: true,
    };
  }
  return {
    etagMatches: etagAlone(onlyIf.etagMatches),
    etagDoesNotMatch: etagAlone(onlyIf.etagDoesNotMatch),
    uploadedAfter: timeOf(onlyIf.uploadedAfter),
    uploadedBefore: timeOf(onlyIf.uploadedBefore),
    secondsGranularity: Boolean(onlyIf.secondsGranularity),
  };
}

function etagAlone(value: string | undefined): object[] | undefined {
  if (value === undefined) return undefined;
  if (value.startsWith('"') && value.endsWith('"'))
    throw new TypeError(`The ETag ${value} must be without its quotes`);
  return [{ type: value === "*" ? "wildcard" : "strong", value }];
}

function etagsIn(headers: Headers, name: string): object[] | undefined {
  const list = headers.get(name);
  if (list === null) return undefined;
  const etags = [...list.matchAll(/[\s,]*(?:\*|(W\/)?"([^"]*)")\s*(?=,|$)/gy)].map(([, weak, value]) =>
    value === undefined ? { type: "wildcard" } : { type: weak ? "weak" : "strong", value },
  );
  if (etags.length === 0) throw new Error(`The ${name} header is not a list of quoted ETags`);
  return etags;
}

/** Clients send these. As in workerd, what is no date is the start of 1970; so is what is earlier. */
function dateIn(headers: Headers, name: string): Date | undefined {
  const text = headers.get(name);
  return text === null ? undefined : new Date(Math.max(Date.parse(text) || 0, 0));
}

function timeOf(date: Date | undefined): string | undefined {
  if (date === undefined) return undefined;
  const ms = Number(date);
  if (Number.isNaN(ms)) throw new TypeError("A date in the options is not valid");
  return String(ms);
}

export function rangeOf(range: Range | Headers | undefined): object {
  if (range instanceof Headers) return { rangeHeader: range.get("range") ?? undefined };
  if (!range) return {};
  const { offset, length, suffix }: { offset?: number; length?: number; suffix?: number } = range;
  for (const [name, value] of Object.entries({ offset, length, suffix })) {
    if (value !== undefined && !(Number.isInteger(Number(value)) && value >= 0))
      throw new RangeError(`A range's ${name} must be a whole number that is not negative, not ${value}`);
  }
  if (suffix !== undefined && (offset ?? length) !== undefined)
    throw new TypeError("A range with a suffix has no offset or length");
  return { range: { offset, length, suffix } };
}

export function listingOf({
  prefix,
  delimiter,
  cursor,
  startAfter,
  limit,
  include = [],
}: ListOptions): object {
  const unknown = include.find((name) => !INCLUDES.includes(name));
  if (unknown !== undefined)
    throw new RangeError(`A list can include ${INCLUDES.join(" and ")}, not ${unknown}`);
  const texts = { prefix, delimiter, cursor, startAfter };
  for (const [name, value] of Object.entries(texts))
    if (value !== undefined && typeof value !== "string") throw new TypeError(`${name} must be a string`);
  return { ...texts, limit: integerOf(limit), include: include.map((name) => INCLUDES.indexOf(name)) };
}

/** The key itself stays here: the services refuse the option by its name. */
export function ssecOf(options: object | undefined): object {
  return options && "ssecKey" in options && options.ssecKey !== undefined ? { ssec: {} } : {};
}
