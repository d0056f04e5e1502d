/** Which bytes of a file a request gets: the encoding, the conditions and the range. */
import { allowsRange, fresh, preconditionFailed } from "fresh";
import Negotiator from "negotiator";
import { combineRanges, parse } from "range-parser";
import { type HeaderLines, pairsOf } from "../../model/headers.ts";
import { ENCODINGS, type Encoding, type SiteFile, type Span } from "../../model/static-site.ts";
import type { InvocationRequest } from "../runner.ts";

/** The bit of range-parser's `code` for a header that it could not read. */
const MALFORMED = 1;

/** By lower-case name. */
export type RequestHeaders = Record<string, string | undefined>;

export interface Found {
  file: SiteFile;
  status: 200 | 404;
  /** The headers that say what it is, and how it may be cached. */
  type: HeaderLines;
  caching: HeaderLines;
  /** The request's headers that chose it, other than by its encoding. */
  varies: string[];
}

export interface Representation {
  status: number;
  headers: HeaderLines;
  body?: { whole: Span; part: Span };
}

/** The published types lack `preferred`, without which a browser's own order would put gzip before brotli. */
interface EncodingNegotiator {
  encodings(available: readonly string[], options: { preferred: readonly string[] }): string[];
}

export function askedBy({ method, headers }: InvocationRequest): RequestHeaders {
  const asked: RequestHeaders = Object.create(null);
  for (const [name, value] of pairsOf(headers)) {
    const lower = name.toLowerCase();
    asked[lower] = lower in asked ? `${asked[lower]}, ${value}` : value;
  }
  // HTTP defines ranges for GET alone.
  if (method === "HEAD") asked.range = undefined;
  return asked;
}

export function represent(found: Found, asked: RequestHeaders): Representation {
  const { file, status, type, caching } = found;
  const offered = ENCODINGS.filter((it) => it === "identity" || file.spans[it].length > 0);
  const encoding = encodingFor(asked, offered);
  const whole = file.spans[encoding];
  const varies = [...(offered.length > 1 ? ["Accept-Encoding"] : []), ...found.varies];
  const vary = varies.length > 0 ? ["vary", varies.join(", ")] : [];
  const withBody = (status: number, headers: HeaderLines, part = { start: 0, length: whole.length }) => ({
    status,
    headers: [
      ...headers,
      ...type,
      ...(encoding === "identity" ? [] : ["content-encoding", encoding]),
      ...["content-length", String(part.length)],
    ],
    body: { whole, part },
  });
  if (status === 404) return withBody(status, [...caching, ...vary]);

  const etag = encoding === "identity" ? `"${file.tag}"` : `"${file.tag}-${encoding}"`;
  const validators = { getHeader: (name: string) => (name === "etag" ? etag : undefined) };
  const headers = ["etag", etag, ...caching, "accept-ranges", "bytes", ...vary];
  if (preconditionFailed(asked, validators)) return { status: 412, headers: ["content-length", "0"] };
  if (fresh(asked, validators)) return { status: 304, headers };

  const part = asked.range && allowsRange(asked, validators) ? partFor(asked.range, whole.length) : undefined;
  if (!part) return withBody(200, headers);
  if (part === "unsatisfiable")
    return { status: 416, headers: ["content-range", `bytes */${whole.length}`, "content-length", "0"] };
  const range = `bytes ${part.start}-${part.start + part.length - 1}/${whole.length}`;
  return withBody(206, [...headers, "content-range", range], part);
}

/** A part of a compressed file is of no use to most clients, so a range is of the plain bytes where that is allowed. */
function encodingFor(asked: RequestHeaders, offered: readonly Encoding[]): Encoding {
  const negotiator: EncodingNegotiator = new Negotiator({ headers: asked });
  const acceptable = negotiator.encodings(offered, { preferred: ENCODINGS });
  if (asked.range && acceptable.includes("identity")) return "identity";
  return offered.find((it) => it === acceptable[0]) ?? "identity";
}

/** Undefined where HTTP lets a server send the whole instead: for a malformed header, or ranges that lie apart. */
function partFor(header: string, size: number): Span | "unsatisfiable" | undefined {
  const { code, type, ranges } = parse(size, header);
  if (type !== "bytes" || code & MALFORMED) return undefined;
  const [first, second] = combineRanges(ranges);
  if (!first) return code === 0 ? undefined : "unsatisfiable";
  return second ? undefined : { start: first.start, length: first.end - first.start + 1 };
}
