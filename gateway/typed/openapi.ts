/** An HTTP endpoint's OpenAPI 3.1 document. */
import { setImmediate as nextTurn } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { tooLarge } from "../../model/body.ts";
import { STATUS_BY_CODE } from "../../model/errors.ts";
import { LIMITS, MIB } from "../../model/limits.ts";
import { functionOf, type SiteEndpoint } from "../../model/site.ts";
import type { AuthPolicy } from "../../model/typed/auth-policy.ts";
import { type EndpointOf, type HttpRoute, parametersOf } from "../../model/typed/endpoint.ts";
import { type JsonSchema, Shape } from "../../model/typed/json-schema.ts";
import type { Signature } from "../../model/typed/signature.ts";

const SCHEMAS = "#/components/schemas";
const PLACES: Record<string, string> = { path: "path", query: "query", headers: "header" };

const ERROR = objectOf({
  error: objectOf({
    code: { enum: Object.keys(STATUS_BY_CODE) },
    message: { type: "string" },
    requestId: { type: "string" },
    retryable: { type: "boolean" },
  }),
});

/** Many endpoints may each repeat the same large schemas, so not all documents are kept. */
const documents = new LRUCache<string, string, () => Promise<string>>({
  max: 10_000,
  maxSize: 32 * MIB,
  sizeCalculation: (document) => document.length,
  ignoreFetchAbort: true,
  fetchMethod: (_key, _stale, { context: make }) => make(),
});

export function openApiOf(at: SiteEndpoint, endpoint: EndpointOf<"http">): Promise<string> {
  return documents.forceFetch(`${at.site.deployment} ${at.prefix}`, {
    context: () => documentOf(at, endpoint),
  });
}

/** A schema can be slow to walk, so each is walked once, and other requests have their turn between routes. */
async function documentOf(
  { site, name, prefix }: SiteEndpoint,
  endpoint: EndpointOf<"http">,
): Promise<string> {
  const schemas = new Map<string, JsonSchema>([["Error", ERROR]]);
  const paths: Record<string, Record<string, object>> = {};
  const uses = new Map<string, number>();
  const inputs = new Map<string, Input>();
  const templates = new Map<string, string>();
  let room = LIMITS.controlBodyBytes;
  for (const route of endpoint.routes) {
    await nextTurn();
    const signature = functionOf(site, route.function)?.typed ?? {};
    const count = (uses.get(route.function) ?? 0) + 1;
    uses.set(route.function, count);
    for (const side of count === 1 ? (["input", "output"] as const) : []) {
      const key = `${route.function}.${side}`;
      if (signature[side]) schemas.set(key, movedTo(key, signature[side]));
    }
    const input = inputs.get(route.function) ?? inputOf(signature);
    inputs.set(route.function, input);
    // OpenAPI allows no two paths that differ only in their parameters' names, so the first names stand for all.
    const form = route.path.replace(/:\w+/g, ":");
    const template = templates.get(form) ?? route.path;
    templates.set(form, template);
    const operation = {
      operationId: count === 1 ? route.function : `${route.function}.${count}`,
      ...operationOf(route, signature, input, parametersOf(template)),
    };
    room -= JSON.stringify(operation).length;
    if (room < 0) throw tooLarge("The OpenAPI document", LIMITS.controlBodyBytes);
    const path = template.replace(/:(\w+)/g, "{$1}");
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: operation };
  }
  const schemes = endpoint.auth.map(schemeOf);
  return JSON.stringify({
    openapi: "3.1.0",
    info: { title: `${site.project}/${name}`, description: endpoint.description, version: site.deployment },
    servers: [{ url: prefix }],
    security: schemes.map((scheme) => (scheme ? { [scheme[0]]: [] } : {})),
    paths,
    components: {
      schemas: Object.fromEntries(schemas),
      securitySchemes: Object.fromEntries(schemes.filter((scheme) => scheme !== undefined)),
    },
  });
}

interface Input {
  properties: ReadonlyMap<string, JsonSchema | undefined>;
  required: ReadonlySet<unknown>;
}

function inputOf({ input = {} }: Signature): Input {
  const shape = new Shape(input);
  const properties = new Map([...shape.properties()].map(([name, it]) => [name, it.declared]));
  return { properties, required: shape.required() };
}

/** `shown` are the names that the path's parameters have in the document. */
function operationOf(
  route: HttpRoute,
  signature: Signature,
  { properties, required }: Input,
  shown: readonly string[],
): object {
  const { input } = signature;
  const key = `${route.function}.input`;
  const inPath = parametersOf(route.path);
  const hasBody = route.method !== "GET" && route.method !== "DELETE";
  const placeOf = (field: string): string => (inPath.includes(field) ? "path" : hasBody ? "body" : "query");
  const merged = [...new Set([...inPath, ...properties.keys()])].map(
    (field) => [field, `${placeOf(field)}.${field}`] as const,
  );

  const parameters = new Map<string, object>(
    inPath.map((name, i) => [
      `path.${name}`,
      { name: shown[i], in: "path", required: true, schema: { type: "string" } },
    ]),
  );
  let body: Body | undefined;
  for (const [field, source] of route.input ? Object.entries(route.input) : merged) {
    const [place = "", ...rest] = source.split(".");
    const declared = properties.get(field);
    const schema = declared ? movedTo(key, declared) : place === "body" ? {} : { type: "string" };
    const isRequired = place === "path" || required.has(field);
    const name = place === "path" ? shown[inPath.indexOf(rest.join("."))] : rest.join(".");
    if (place === "body") body = placed(body, route.input ? rest : [field], schema, isRequired);
    else parameters.set(source, { name, in: PLACES[place], required: isRequired, schema });
  }
  const isWhole = hasBody && !route.input && inPath.length === 0;
  const bodySchema = isWhole ? (input ? { $ref: `${SCHEMAS}/${key}` } : {}) : body;
  const output = signature.output ? { $ref: `${SCHEMAS}/${route.function}.output` } : {};
  return {
    summary: signature.title,
    description: signature.description,
    "x-permissions": signature.permissions,
    parameters: [...parameters.values()],
    requestBody: bodySchema && { required: Boolean(body?.required?.length), ...asJson(bodySchema) },
    responses: {
      [route.status ?? 200]: { description: "Success", ...(route.status !== 204 && asJson(output)) },
      default: { description: "An error", ...asJson({ $ref: `${SCHEMAS}/Error` }) },
    },
  };
}

interface Body {
  [keyword: string]: unknown;
  properties?: Record<string, Body>;
  required?: string[];
}

/** A body's schema with one more field, at a path. */
function placed(body: Body | undefined, [name, ...rest]: string[], schema: Body, isRequired: boolean): Body {
  if (name === undefined) return schema;
  const { properties = {}, required = [] } = body?.type === "object" ? body : {};
  Object.defineProperty(properties, name, {
    value: placed(Object.hasOwn(properties, name) ? properties[name] : undefined, rest, schema, isRequired),
    enumerable: true,
    configurable: true,
  });
  return {
    type: "object",
    properties,
    required: isRequired && !required.includes(name) ? [...required, name] : required,
  };
}

/** A schema's own pointers count from the document, once it is a part of one. */
function movedTo(key: string, { $schema: _, $id: __, ...schema }: JsonSchema): JsonSchema {
  return JSON.parse(JSON.stringify(schema), (name, value) =>
    name === "$ref" && typeof value === "string" ? value.replace(/^#(?=\/|$)/, `${SCHEMAS}/${key}`) : value,
  );
}

function schemeOf(policy: AuthPolicy): [name: string, scheme: object] | undefined {
  const inHeader = (name: string): [string, object] => [name, { type: "apiKey", in: "header", name }];
  switch (policy.type) {
    case "public":
      return undefined;
    case "api_key":
      return inHeader(policy.header ?? "x-api-key");
    case "webhook":
      return inHeader(policy.scheme === "stripe" ? "stripe-signature" : "webhook-signature");
    case "jwt":
      return ["jwt", { type: "http", scheme: "bearer", bearerFormat: "JWT" }];
    default:
      return [policy.type, { type: "http", scheme: policy.type }];
  }
}

function asJson(schema: object): object {
  return { content: { "application/json": { schema } } };
}

function objectOf(properties: Record<string, object>): JsonSchema {
  return { type: "object", properties, required: Object.keys(properties) };
}
