/** Makes a function's input of a request's path, query, headers and body. */
import type { IncomingHttpHeaders } from "node:http";
import { LoamsError } from "../../model/errors.ts";
import { isObject, valueAt } from "../../model/json.ts";
import type { HttpRoute } from "../../model/typed/endpoint.ts";
import { type JsonSchema, Shape } from "../../model/typed/json-schema.ts";

const NUMBER = /^-?\d+(?:\.\d+)?(?:e[+-]?\d+)?$/i;

export interface Sources {
  path: ReadonlyMap<string, string>;
  query: URLSearchParams;
  headers: IncomingHttpHeaders;
  body: unknown;
}

/** Turns the one or more texts that a field came as into what its schema asks for. */
type Coercion = (texts: string[]) => unknown;

/** What an input schema says of its own fields. */
export class Fields {
  readonly #properties: ReadonlyMap<string, Shape>;
  readonly #coercions = new Map<string, Coercion>();
  /** Only names with a dash: `priority` and `date` are headers too, and a browser sends them unasked. */
  readonly headerNames: readonly string[];

  constructor(schema: JsonSchema = {}) {
    this.#properties = new Shape(schema).properties();
    this.headerNames = [...this.#properties.keys()].filter((name) => name.includes("-"));
  }

  coerce(field: string, texts: string[]): unknown {
    const shape = this.#properties.get(field);
    if (!shape) return asGiven(texts);
    const coercion = this.#coercions.get(field) ?? coercionOf(shape);
    this.#coercions.set(field, coercion);
    return coercion(texts);
  }
}

/** `barred` are the headers that carry credentials. */
export function inputOf(
  route: HttpRoute,
  fields: Fields,
  sources: Sources,
  barred: ReadonlySet<string>,
): unknown {
  const { path, query, headers, body } = sources;
  const header = (given: string): string[] => {
    const name = given.toLowerCase();
    const isOpen = Object.hasOwn(headers, name) && !barred.has(name) && !name.startsWith("x-loams-");
    return isOpen ? [headers[name] ?? []].flat() : [];
  };
  const entry = (field: string, texts: string[]): [string, unknown][] =>
    texts.length > 0 ? [[field, fields.coerce(field, texts)]] : [];

  if (route.input) {
    const entries = Object.entries(route.input).flatMap(([field, source]): [string, unknown][] => {
      const name = source.slice(source.indexOf(".") + 1);
      if (source.startsWith("path.")) return entry(field, [path.get(name) ?? ""]);
      if (source.startsWith("query.")) return entry(field, query.getAll(name));
      if (source.startsWith("headers.")) return entry(field, header(name));
      return [[field, source === "body" ? body : valueAt(body, name)]];
    });
    return Object.fromEntries(entries);
  }
  if (body !== undefined && !isObject(body)) {
    if (path.size === 0) return body;
    throw new LoamsError("VALIDATION_ERROR", "The body must be a JSON object");
  }
  // The later win. The path says what is acted on, and nothing else may overrule it.
  const byName = Map.groupBy(query, ([name]) => name);
  const lesser = Object.fromEntries([
    ...fields.headerNames.flatMap((name) => entry(name, header(name))),
    ...[...byName].flatMap(([name, pairs]) =>
      entry(
        name,
        pairs.map(([, text]) => text),
      ),
    ),
  ]);
  return {
    ...lesser,
    ...body,
    ...Object.fromEntries([...path].flatMap(([name, text]) => entry(name, [text]))),
  };
}

/** Text that is not of the type stays text, and the schema then says what is wrong with it. */
function coercionOf(shape: Shape): Coercion {
  const types = shape.types();
  if (!types.has("array")) return (texts) => asGiven(texts.map((text) => scalarOf(text, types)));
  const items = shape.items().types();
  return (texts) => texts.map((text) => scalarOf(text, items));
}

function asGiven(values: unknown[]): unknown {
  return values.length === 1 ? values[0] : values;
}

function scalarOf(text: string, types: ReadonlySet<string>): unknown {
  if (types.has("string")) return text;
  if (types.has("boolean") && (text === "true" || text === "false")) return text === "true";
  if (types.has("null") && (text === "" || text === "null")) return null;
  // An id that is too long for a double must not become its neighbour.
  const number = types.has("number") && NUMBER.test(text) ? Number(text) : Number.NaN;
  return Number.isFinite(number) && (Number.isSafeInteger(number) || /\D/.test(text.slice(1)))
    ? number
    : text;
}
