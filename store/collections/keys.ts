/** Keys whose bytes sort as their values do, so that one B-tree serves every index of every collection. */
import { valueAt } from "../../model/json.ts";
import type { Ordering } from "../../model/typed/collection.ts";
import type { Scalar } from "../../model/typed/filter.ts";
import type { CollectionTables } from "./tables.ts";

/** Inverted, neither is 0xff, so every key and every start of one has a successor. */
const [NULL, VALUE] = [1, 2];

export interface Index {
  id: string;
  /** It ends in `$id`. */
  order: readonly Ordering[];
}

/** From `low`, up to but without `high`. */
export interface Range {
  low: Buffer;
  high: Buffer;
}

export type Values = (step: Ordering) => Scalar;

/** Ties go by id, in the direction of the last field. */
export function total(order: readonly Ordering[]): Ordering[] {
  const end = order.findIndex(({ field }) => field === "$id");
  if (end >= 0) return order.slice(0, end + 1);
  return [...order, { field: "$id", type: "string", isDescending: order.at(-1)?.isDescending ?? false }];
}

export function valuesIn(
  row: Pick<CollectionTables["records"], "id" | "created_at" | "updated_at" | "data">,
): Values {
  const own: Record<string, string> = { $id: row.id, $createdAt: row.created_at, $updatedAt: row.updated_at };
  const data: unknown = JSON.parse(row.data);
  return ({ field, type }) => {
    const value = field.startsWith("$") ? own[field] : valueAt(data, field);
    const isScalar = typeof value === "string" || typeof value === "number" || typeof value === "boolean";
    return isScalar && typeof value === type ? value : null;
  };
}

export function keyOf(order: readonly Ordering[], valueIn: Values): Buffer {
  return Buffer.concat(order.map((step) => directed(step, bytesOf(valueIn(step)))));
}

/** What the key of any text that starts so starts with. With the empty text, that of any value but null. */
export function stemOf(step: Ordering, text: string): Buffer {
  return directed(step, Buffer.concat([Buffer.of(VALUE), Buffer.from(text)]));
}

export function startingWith(...parts: Buffer[]): Range {
  const low = Buffer.concat(parts);
  const last = low.findLastIndex((byte) => byte !== 0xff);
  if (last < 0) return { low, high: Buffer.of(0xff) };
  return { low, high: Buffer.concat([low.subarray(0, last), Buffer.of(low.readUInt8(last) + 1)]) };
}

export function narrowed(range: Range, { low = range.low, high = range.high }: Partial<Range>): Range {
  return {
    low: low.compare(range.low) > 0 ? low : range.low,
    high: high.compare(range.high) < 0 ? high : range.high,
  };
}

/** What is left of a range after a key, in the direction of a scan. */
export function beyond(range: Range, key: Buffer, isBackward: boolean): Range {
  return narrowed(range, isBackward ? { high: key } : { low: Buffer.concat([key, Buffer.of(0)]) });
}

function directed({ isDescending }: Ordering, bytes: Buffer): Buffer {
  return isDescending ? Buffer.from(bytes.map((byte) => ~byte)) : bytes;
}

/** No stored text holds a NUL, so one ends it. */
function bytesOf(value: Scalar): Buffer {
  if (value === null) return Buffer.of(NULL);
  if (typeof value === "boolean") return Buffer.of(VALUE, Number(value));
  if (typeof value === "string") return Buffer.concat([Buffer.of(VALUE), Buffer.from(value), Buffer.of(0)]);
  const bytes = Buffer.alloc(9, VALUE);
  bytes.writeDoubleBE(value === 0 ? 0 : value, 1);
  // A double's bits sort rightly once a positive one has its sign flipped, and a negative one all of them.
  const bits = bytes.readBigUInt64BE(1);
  bytes.writeBigUInt64BE(bits ^ (value < 0 ? 2n ** 64n - 1n : 2n ** 63n), 1);
  return bytes;
}
