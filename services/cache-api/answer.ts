/** What a request gets of a kept response: all of it, a range, or word that its own copy is still good. */
import { allowsRange, fresh } from "fresh";
import { combineRanges, parse } from "range-parser";
import type { RequestHeaders } from "./freshness.ts";
import type { Message } from "./message.ts";

/** The bit of range-parser's `code` for a header that it could not read. */
const MALFORMED = 1;

const NOTHING = Buffer.alloc(0);

export function answerOf(kept: Message, asked: RequestHeaders): Message {
  const { status, headers, body } = kept;
  const validators = { getHeader: (name: string) => headers.get(name) ?? undefined };
  if (status < 300 && fresh(asked, validators))
    return { status: 304, reason: "Not Modified", headers, body: NOTHING };

  // workerd could not decode a part of a compressed body.
  const isDivisible = status === 200 && !headers.has("content-encoding");
  if (typeof asked.range !== "string" || !isDivisible || !allowsRange(asked, validators)) return kept;
  const { code, type, ranges } = parse(body.length, asked.range);
  const [range, ...others] = combineRanges(ranges);
  if (type !== "bytes" || code & MALFORMED || others.length > 0) return kept;
  if (!range) {
    const unsatisfied = new Headers({ "content-range": `bytes */${body.length}` });
    return { status: 416, reason: "Range Not Satisfiable", headers: unsatisfied, body: NOTHING };
  }
  const ranged = new Headers(headers);
  ranged.set("content-range", `bytes ${range.start}-${range.end}/${body.length}`);
  return {
    status: 206,
    reason: "Partial Content",
    headers: ranged,
    body: body.subarray(range.start, range.end + 1),
  };
}
