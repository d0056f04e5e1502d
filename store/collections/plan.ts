/** Chooses the index, and the part of it, that a query reads. */
import type { Ordering } from "../../model/typed/collection.ts";
import type { Condition, Scalar } from "../../model/typed/filter.ts";
import { type Index, keyOf, narrowed, type Range, startingWith, stemOf, total } from "./keys.ts";

export interface Plan {
  index: Index;
  range: Range;
  /** What the range does not already make sure of. */
  rest: Condition[];
  /** The order of the results, without the fields that the filter fixes. */
  order: Ordering[];
  /** The values of those. */
  fixed: ReadonlyMap<string, Scalar>;
  /** How to read the index so as to get that order. With "unordered", all of the range has to be read. */
  direction: "forward" | "backward" | "unordered";
}

/** The index that the filter narrows most, and of those one that is in order. Any order will do if none is asked for. */
export function planOf(
  indexes: readonly [Index, ...Index[]],
  conditions: readonly Condition[],
  wanted: readonly Ordering[],
): Plan {
  const scoreOf = (plan: Plan): number => Number(plan.direction !== "unordered") - 2 * plan.rest.length;
  return indexes
    .map((index) => planOn(index, conditions, wanted))
    .reduce((best, plan) => (scoreOf(plan) > scoreOf(best) ? plan : best));
}

function planOn(index: Index, conditions: readonly Condition[], wanted: readonly Ordering[]): Plan {
  const fixed = new Map(conditions.flatMap((it) => (it.is === "eq" ? [[it.field, it.value] as const] : [])));
  const isFree = ({ field }: Ordering): boolean => !fixed.has(field);
  const next = index.order.find(isFree);
  const leading = next ? index.order.slice(0, index.order.indexOf(next)) : index.order;
  const prefix = keyOf(leading, ({ field }) => fixed.get(field) ?? null);

  let range = startingWith(prefix);
  const rest = conditions.filter((it) => {
    if (it.is === "eq")
      return fixed.get(it.field) !== it.value || !leading.some(({ field }) => field === it.field);
    const bounds = next && "field" in it && it.field === next.field && boundsOf(prefix, next, it);
    if (bounds) range = narrowed(range, bounds);
    return !bounds;
  });

  const own = index.order.filter(isFree);
  const order = wanted.length === 0 ? own : total(wanted).filter(isFree);
  const runs = (isFlipped: boolean): boolean =>
    order.length === own.length &&
    order.every(
      (step, i) => step.field === own[i]?.field && (step.isDescending !== own[i].isDescending) === isFlipped,
    );
  const direction = runs(false) ? "forward" : runs(true) ? "backward" : "unordered";
  return { index, range, rest, order, fixed, direction };
}

function boundsOf(prefix: Buffer, step: Ordering, condition: Condition): Range | undefined {
  if (!("value" in condition) || condition.is === "contains") return undefined;
  const { is, value } = condition;
  if (is === "startsWith") return startingWith(prefix, stemOf(step, String(value)));
  const notNull = startingWith(prefix, stemOf(step, ""));
  const equal = startingWith(
    prefix,
    keyOf([step], () => value),
  );
  const isInclusive = is === "lte" || is === "gte";
  return is.startsWith("g") === step.isDescending
    ? { ...notNull, high: isInclusive ? equal.high : equal.low }
    : { ...notNull, low: isInclusive ? equal.low : equal.high };
}
