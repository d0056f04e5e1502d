import { z } from "zod";
import { LIMITS } from "../limits.ts";
import { Digest } from "../names.ts";
import { table, unknown } from "../problems.ts";
import { JsonSchema, Shape } from "./json-schema.ts";

const FIELD_DEPTH = 4;

export const FieldType = z.enum(["string", "number", "boolean", "array"]);
export type FieldType = z.infer<typeof FieldType>;

/** What every record has beside its data. */
const OWN_FIELDS = ["$id", "$createdAt", "$updatedAt"] as const;

/** A step of an index, or of a query's order. */
export interface Ordering {
  field: string;
  type: FieldType;
  isDescending: boolean;
}

export const Indexes = z
  .array(z.array(z.string().max(256)).min(1).max(LIMITS.orderFields))
  .max(LIMITS.indexesPerCollection)
  .default([])
  .describe('Each lists its fields; "-" before one is for descending');

export const Collection = table({
  /** The digest of the schema. Each record keeps the one that it was written under. */
  version: Digest,
  schema: JsonSchema,
  /** Those that filters and orders may name, by their path. */
  fields: z
    .record(
      z
        .string()
        .max(256)
        .regex(/^[\w-]+(?:\.[\w-]+)*$/),
      FieldType,
    )
    .refine((fields) => Object.keys(fields).length <= LIMITS.schemaFields, "has too many fields"),
  indexes: Indexes,
}).superRefine((collection, context) => {
  for (const [i, index] of collection.indexes.entries()) {
    const order = orderOf(collection, index);
    if (typeof order === "string") context.addIssue({ code: "custom", path: ["indexes", i], message: order });
  }
});
export type Collection = z.infer<typeof Collection>;

/** The fields to which a schema gives one type, or that and null. */
export function fieldsOf(schema: JsonSchema): Record<string, FieldType> {
  const fields = new Map<string, FieldType>();
  const objects = [{ shape: new Shape(schema), prefix: "", depth: 1 }];
  for (const { shape, prefix, depth } of objects) {
    for (const [name, part] of shape.properties()) {
      const [type, other] = [...part.types()].filter((it) => it !== "null");
      const scalar = FieldType.safeParse(type).data;
      if (other || !/^\w[\w-]{0,62}$/.test(name) || fields.size + objects.length > LIMITS.schemaFields)
        continue;
      if (scalar) fields.set(prefix + name, scalar);
      else if (type === "object" && depth < FIELD_DEPTH)
        objects.push({ shape: part, prefix: `${prefix}${name}.`, depth: depth + 1 });
    }
  }
  return Object.fromEntries(fields);
}

export function typeOfField({ fields }: Pick<Collection, "fields">, field: string): FieldType | undefined {
  if (OWN_FIELDS.some((own) => own === field)) return "string";
  return Object.hasOwn(fields, field) ? fields[field] : undefined;
}

export function noSuchField({ fields }: Pick<Collection, "fields">, field: string): string {
  return `${field.slice(0, 100)}: ${unknown("field", field, [...Object.keys(fields), ...OWN_FIELDS])}`;
}

/** The order that a list such as `["status", "-$createdAt"]` stands for, or what is wrong with it. */
export function orderOf(
  collection: Pick<Collection, "fields">,
  names: readonly string[],
): Ordering[] | string {
  const order: Ordering[] = [];
  for (const name of names) {
    const field = name.replace(/^-/, "");
    const type = typeOfField(collection, field);
    if (!type) return noSuchField(collection, field);
    if (type === "array") return `${field} is a list, and so has no order`;
    if (order.some((it) => it.field === field)) return `${field} is listed twice`;
    order.push({ field, type, isDescending: field !== name });
  }
  return order;
}
