/** Filters and orders as SQL. Every name and value is a parameter. Each condition is true or false, never null. */
import { type RawBuilder, sql } from "kysely";
import type { FieldType, Ordering } from "../../model/typed/collection.ts";
import type { Comparison, Condition, Scalar } from "../../model/typed/filter.ts";
import type { Values } from "./keys.ts";

type Test = RawBuilder<boolean>;

const COLUMNS: Record<string, string> = { $id: "id", $createdAt: "created_at", $updatedAt: "updated_at" };
const SIGNS = { lt: "<", lte: "<=", gt: ">", gte: ">=" };
const JSON_TYPES: Record<string, string[]> = {
  string: ["text"],
  number: ["integer", "real"],
  boolean: ["true", "false"],
  array: ["array"],
};

export function allOf(conditions: readonly Condition[]): Test {
  return sql`(${sql.join([sql`true`, ...conditions.map(testOf)], sql` and `)})`;
}

export function orderBy(order: readonly Ordering[]): RawBuilder<unknown> {
  const terms = order.map(
    (step) => sql`${fieldOf(step)} ${step.isDescending ? sql`desc nulls last` : sql`nulls first`}`,
  );
  return sql.join(terms);
}

/** Holds for what comes after a position in an order. */
export function after(order: readonly Ordering[], valueIn: Values): Condition {
  const parts = order.map((step, i): Condition => {
    const ties = order.slice(0, i).map((it): Condition => ({ ...it, is: "eq", value: valueIn(it) }));
    const value = valueIn(step);
    const isNull: Condition = { ...step, is: "eq", value: null };
    const later: Condition[] =
      value === null ? [] : [{ ...step, is: step.isDescending ? "lt" : "gt", value }];
    if (step.isDescending && value !== null) later.push(isNull);
    if (!step.isDescending && value === null) later.push({ is: "not", parts: [isNull] });
    return { is: "and", parts: [...ties, { is: "or", parts: later }] };
  });
  return { is: "or", parts };
}

function testOf(condition: Condition): Test {
  if ("field" in condition) return sql`coalesce(${comparisonOf(condition)}, false)`;
  if (condition.is === "or")
    return sql`(${sql.join([sql`false`, ...condition.parts.map(testOf)], sql` or `)})`;
  return condition.is === "not" ? sql`(not ${allOf(condition.parts)})` : allOf(condition.parts);
}

function comparisonOf(comparison: Comparison): Test {
  const field = fieldOf(comparison);
  if (comparison.is === "in") {
    const listed = sql`${field} in (${sql.join([null, ...comparison.values].map(parameterOf))})`;
    return comparison.values.includes(null) ? sql`${listed} or ${field} is null` : sql`${listed}`;
  }
  const { is, value, type } = comparison;
  const given = parameterOf(value);
  if (is === "eq") return sql`${field} is not distinct from ${given}`;
  if (is === "startsWith") return sql`substr(${field}, 1, length(${given})) = ${given}`;
  if (is !== "contains") return sql`${field} ${sql.raw(SIGNS[is])} ${given}`;
  if (type !== "array") return sql`instr(${field}, ${given}) > 0`;
  const item = typeof value === "number" ? sql`cast(item.atom as real)` : sql`item.atom`;
  return sql`exists (select 1 from json_each(${field}) as item where item.type in ${typesOf(typeof value)} and ${item} = ${given})`;
}

function fieldOf({ field, type }: { field: string; type: FieldType }): RawBuilder<unknown> {
  if (field.startsWith("$")) return sql.ref(`records.${COLUMNS[field]}`);
  const path = `$."${field.replaceAll(".", '"."')}"`;
  const value = sql`json_extract(records.data, ${path})`;
  const typed = type === "number" ? sql`cast(${value} as real)` : value;
  return sql`(case when json_type(records.data, ${path}) in ${typesOf(type)} then ${typed} end)`;
}

function typesOf(type: string): RawBuilder<unknown> {
  return sql`(${sql.join((JSON_TYPES[type] ?? []).map((name) => sql.lit(name)))})`;
}

/** A number goes as text, so that the database reads it just as it reads the one in a record. */
function parameterOf(value: Scalar): RawBuilder<unknown> {
  if (typeof value === "number") return sql`cast(${JSON.stringify(value)} as real)`;
  return sql`${typeof value === "boolean" ? Number(value) : value}`;
}
