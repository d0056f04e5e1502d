/** What can be told of a JSON Schema without applying it. A tenant wrote it, so each walk has a bound. */
import { bounded, isObject, JsonObject } from "../json.ts";
import { LIMITS } from "../limits.ts";

const MOST_BRANCHES = 64;

export const JsonSchema = bounded(JsonObject, LIMITS.schemaBytes);
export type JsonSchema = JsonObject;

/** A place in a schema, with all the subschemas that may apply there. */
export class Shape {
  readonly #root: JsonSchema;
  readonly #starts: readonly unknown[];
  #found: JsonSchema[] | undefined;

  constructor(root: JsonSchema, starts: readonly unknown[] = [root]) {
    this.#root = root;
    this.#starts = starts;
  }

  /** Found when first needed, since most of a wide schema's properties never are. */
  get #branches(): JsonSchema[] {
    if (this.#found) return this.#found;
    const found = new Set<JsonSchema>();
    const add = (schemas: unknown): void => {
      if (!Array.isArray(schemas) || found.size === MOST_BRANCHES) return;
      for (const schema of schemas.slice(0, MOST_BRANCHES))
        if (isObject(schema) && found.size < MOST_BRANCHES) found.add(schema);
    };
    add(this.#starts);
    for (const { $ref, allOf, anyOf, oneOf } of found)
      for (const more of [[pointedAt(this.#root, $ref)], allOf, anyOf, oneOf]) add(more);
    this.#found = [...found];
    return this.#found;
  }

  /** JSON's own types, so an integer is a "number". None if the schema does not say. */
  types(): Set<string> {
    const types = this.#branches.flatMap(({ type, enum: choices, const: only, properties }) => {
      if (type !== undefined) return [type].flat().slice(0, MOST_BRANCHES);
      if (Array.isArray(choices)) return choices.slice(0, MOST_BRANCHES).map(typeOf);
      if (only !== undefined) return typeOf(only);
      return properties === undefined ? [] : "object";
    });
    return new Set(types.map((type) => (type === "integer" ? "number" : String(type))));
  }

  /** Those of the first `LIMITS.schemaFields` names. */
  properties(): Map<string, Shape> {
    const entries = this.#branches.flatMap(({ properties }) =>
      isObject(properties) ? Object.entries(properties) : [],
    );
    const byName = Map.groupBy(entries, ([name]) => name);
    return new Map(
      byName
        .entries()
        .take(LIMITS.schemaFields)
        .map(([name, its]) => [name, this.#at(its.map(([, schema]) => schema))]),
    );
  }

  /** The first subschema that was given for this place. */
  get declared(): JsonSchema | undefined {
    return this.#starts.find(isObject);
  }

  /** As the schema itself says, or the one that it only points at. */
  required(): Set<unknown> {
    const [own, next] = this.#branches;
    return new Set([own?.required ?? (own?.$ref === undefined ? [] : next?.required)].flat());
  }

  items(): Shape {
    return this.#at(this.#branches.map((schema) => schema.items));
  }

  #at(schemas: unknown[]): Shape {
    return new Shape(this.#root, schemas);
  }
}

function typeOf(value: unknown): string {
  if (value === null) return "null";
  return Array.isArray(value) ? "array" : typeof value;
}

/** Follows a JSON Pointer within the one document. */
function pointedAt(root: JsonSchema, reference: unknown): unknown {
  if (typeof reference !== "string" || !/^#(?:\/[^/]{0,256}){0,16}$/.test(reference)) return undefined;
  return reference
    .split("/")
    .slice(1)
    .map((part) => part.replaceAll("~1", "/").replaceAll("~0", "~"))
    .reduce<unknown>(
      (at, key) => (Object.hasOwn(Object(at), key) ? Reflect.get(Object(at), key) : undefined),
      root,
    );
}
