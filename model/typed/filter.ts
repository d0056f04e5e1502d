/** Reads a collection query's `where`, holding each comparison to its field's type. */
import { LoamsError } from "../errors.ts";
import { isObject } from "../json.ts";
import { LIMITS } from "../limits.ts";
import { unknown } from "../problems.ts";
import { type Collection, type FieldType, noSuchField, typeOfField } from "./collection.ts";

const OPERATORS = ["eq", "ne", "lt", "lte", "gt", "gte", "in", "notIn", "startsWith", "contains"];

/** A field that is missing, or that has another type than its schema now gives it, is null. */
export type Scalar = string | number | boolean | null;

export type Comparison = { field: string; type: FieldType } & (
  | { is: "eq" | "lt" | "lte" | "gt" | "gte" | "startsWith" | "contains"; value: Scalar }
  | { is: "in"; values: Scalar[] }
);

export type Condition = Comparison | { is: "and" | "or" | "not"; parts: Condition[] };

export interface Filter {
  /** All must hold. */
  conditions: Condition[];
  /** How many there are at all depths, by which a scan is paced. */
  weight: number;
}

export function filterOf(collection: Pick<Collection, "fields">, where: unknown = {}): Filter {
  let weight = 0;
  const count = (): void => {
    if (++weight > LIMITS.conditions) refuse(`has more than ${LIMITS.conditions} conditions`);
  };
  const each = (list: unknown, key: string): { is: "and"; parts: Condition[] }[] =>
    (Array.isArray(list) ? list : refuse(`${key}: must be a list`)).map((part) => {
      count();
      return { is: "and", parts: read(part) };
    });

  function read(filter: unknown): Condition[] {
    if (!isObject(filter)) return refuse("must be an object");
    return Object.entries(filter).flatMap(([field, given]): Condition[] => {
      // An index serves only the conditions at the top.
      if (field === "$and") return each(given, field).flatMap(({ parts }) => parts);
      if (field === "$or") return [{ is: "or", parts: each(given, field) }];
      if (field === "$not") return [{ is: "not", parts: each([given], field) }];
      const type = typeOfField(collection, field) ?? refuse(noSuchField(collection, field));
      return Object.entries(isObject(given) ? given : { eq: given }).map(([operator, value]) => {
        count();
        return conditionOf(field, type, operator, value);
      });
    });
  }
  const conditions = read(where);
  return { conditions, weight };
}

function conditionOf(field: string, type: FieldType, operator: string, given: unknown): Condition {
  const scalar = (value: unknown, mayBeNull: boolean): Scalar => {
    if (value === null && mayBeNull) return null;
    const isScalar = typeof value === "string" || typeof value === "number" || typeof value === "boolean";
    if (!isScalar || (type !== "array" && typeof value !== type))
      return refuse(
        `${field}: must be compared with a ${type === "array" ? "string, number or boolean" : type}`,
      );
    if (typeof value === "string" && (value.length > LIMITS.indexKeyBytes || !isStorable(value)))
      refuse(
        `${field}: must be compared with at most ${LIMITS.indexKeyBytes} characters of Unicode text, with no NUL`,
      );
    return value;
  };
  if (!OPERATORS.includes(operator))
    refuse(`${field}.${operator.slice(0, 100)}: ${unknown("operator", operator, OPERATORS)}`);
  if (type === "array" && operator !== "contains") refuse(`${field}: is a list, and so takes only contains`);
  switch (operator) {
    case "ne":
    case "notIn":
      return { is: "not", parts: [conditionOf(field, type, operator === "ne" ? "eq" : "in", given)] };
    case "in":
      if (!Array.isArray(given) || given.length > LIMITS.conditions)
        return refuse(`${field}: must be compared with a list of at most ${LIMITS.conditions} values`);
      return { field, type, is: operator, values: given.map((value) => scalar(value, true)) };
    case "startsWith":
    case "contains":
      if (type !== "string" && type !== "array") refuse(`${field}: is no text, and so takes no ${operator}`);
      return { field, type, is: operator, value: scalar(given, false) };
    case "lt":
    case "lte":
    case "gt":
    case "gte":
      return { field, type, is: operator, value: scalar(given, false) };
    default:
      return { field, type, is: "eq", value: scalar(given, true) };
  }
}

/** What every database keeps and compares alike. */
export function isStorable(text: string): boolean {
  return text.isWellFormed() && !text.includes("\0");
}

function refuse(cause: string): never {
  throw new LoamsError("VALIDATION_ERROR", `where: ${cause}`);
}
