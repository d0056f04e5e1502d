import { KIB } from "../../model/limits.ts";
import { BUCKET_LIMITS } from "../../model/stores.ts";
import type { Entry, KeyRange } from "../../store/entry-rows.ts";
import { cursorAt, justAfter, pastAll, rangeOf } from "../stores/shelf.ts";
import { headOf } from "./object.ts";
import type { Asked } from "./requests.ts";
import { refusal } from "./rules.ts";

const ROWS_PER_QUERY = 100;

/** workerd refuses a page over 1 MiB, and one more object must fit. */
const FULL_PAGE_BYTES = 512 * KIB;

export interface Page {
  objects: object[];
  delimitedPrefixes: string[];
  truncated: boolean;
  cursor?: string;
}

/** The keys under a delimited prefix are stepped over, not read, so a page costs the same however many there are. */
export async function pageOf(
  request: Asked<"list">,
  entriesIn: (range: KeyRange, limit: number) => Promise<Entry[]>,
): Promise<Page> {
  const { prefix, delimiter, include, limit } = request;
  if (limit < 1 || limit > BUCKET_LIMITS.keysPerList)
    throw refusal("badLimit", `limit must be from 1 to ${BUCKET_LIMITS.keysPerList}`);
  const page: Page = { objects: [], delimitedPrefixes: [], truncated: false };
  const range = rangeOf(request);
  let room = include.length > 0 ? Math.min(limit, BUCKET_LIMITS.keysPerListWithMetadata) : limit;
  let bytes = 0;
  for (;;) {
    const wanted = Math.min(room + 1, ROWS_PER_QUERY);
    const entries = await entriesIn({ ...range }, wanted);
    for (const entry of entries) {
      if (Buffer.from(entry.key).compare(range.from) < 0) continue;
      if (room === 0 || bytes > FULL_PAGE_BYTES)
        return { ...page, truncated: true, cursor: cursorAt(range.from) };
      const at = delimiter ? entry.key.indexOf(delimiter, prefix.length) : -1;
      const group = delimiter && at >= 0 ? entry.key.slice(0, at + delimiter.length) : undefined;
      const item = group ?? listed(entry, include);
      if (typeof item === "string") page.delimitedPrefixes.push(item);
      else page.objects.push(item);
      range.from = group === undefined ? justAfter(entry.key) : pastAll(group);
      bytes += Buffer.byteLength(JSON.stringify(item));
      room -= 1;
    }
    if (entries.length < wanted) return page;
  }
}

function listed(entry: Entry, include: number[]): object {
  const { httpFields, customFields, ...head } = headOf(entry);
  return {
    ...head,
    httpFields: include.includes(0) ? httpFields : {},
    customFields: include.includes(1) ? customFields : [],
  };
}
