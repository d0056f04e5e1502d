import { z } from "zod";
import { LIMITS } from "../limits.ts";
import { type Environment, Name } from "../names.ts";
import { table } from "../problems.ts";
import { AuthPolicy } from "./auth-policy.ts";

export const OPENAPI_PATH = "/openapi.json";

/** Before an endpoint's prefix, where its metadata of RFC 9728 is. */
export const METADATA_PATH = "/.well-known/oauth-protected-resource";

const Origin = z
  .string()
  .max(256)
  .toLowerCase()
  .refine(
    (text) => text === "*" || /^[a-z][a-z0-9+.-]*:\/\/[^\s/?#*@]+$/.test(text),
    'must be "*", or an origin with no path, such as "https://app.example.com"',
  );

const Cors = table({
  origins: z.array(Origin).min(1).max(LIMITS.hosts).describe("The sites whose pages may call it"),
});

const InputSource = z
  .string()
  .max(256)
  .regex(
    /^(?:body(?:\.[^.]+)*|(?:path|query)\..+|headers\.[\w-]+)$/,
    'must be "path.NAME", "query.NAME", "headers.NAME", "body" or "body.FIELD"',
  );

export const HttpRoute = table({
  method: z.preprocess(
    (method) => (typeof method === "string" ? method.toUpperCase() : method),
    z.enum(["GET", "POST", "PUT", "PATCH", "DELETE"]),
  ),
  path: z
    .string()
    .max(512)
    .regex(
      /^\/$|^(?:\/(?::[A-Za-z_]\w*|(?!\.+(?:\/|$))[\w.~-]+))+$/,
      'must be a path such as "/tickets/:id", with no "/" at its end',
    ),
  function: Name,
  input: z
    .record(z.string().min(1).max(256), InputSource)
    .refine((fields) => Object.keys(fields).length <= LIMITS.schemaFields, "has too many fields")
    .optional()
    .describe("Where each field of the input comes from; by default path, query and body are merged"),
  status: z.int().min(200).max(204).optional().describe("The status of a success; by default 200"),
}).superRefine(({ path, input = {} }, context) => {
  const names = parametersOf(path);
  const report = (message: string, ...at: string[]): void =>
    context.addIssue({ code: "custom", path: at, message });
  if (new Set(names).size < names.length) report("names a parameter twice", "path");
  if (path === OPENAPI_PATH) report("is where the endpoint's OpenAPI document is", "path");
  for (const [field, source] of Object.entries(input))
    if (source.startsWith("path.") && !names.includes(source.slice("path.".length)))
      report(`${path} has no such parameter`, "input", field);
});
export type HttpRoute = z.infer<typeof HttpRoute>;

export function parametersOf(path: string): string[] {
  return path.match(/(?<=\/:)\w+/g) ?? [];
}

const COMMON = {
  description: z.string().max(8192).optional().describe("For the OpenAPI document, or for the model"),
  auth: z
    .array(AuthPolicy)
    .max(LIMITS.policiesPerEndpoint)
    .default([])
    .describe("Tried in order; with none, nobody gets in"),
  cors: Cors.optional(),
};

function distinct<Item>(keyOf: (item: Item) => string) {
  return (items: Item[], context: z.RefinementCtx): void => {
    const seen = new Set<string>();
    for (const [i, key] of items.map(keyOf).entries()) {
      if (seen.has(key)) context.addIssue({ code: "custom", path: [i], message: `${key} is listed twice` });
      seen.add(key);
    }
  };
}

export const Endpoint = z.discriminatedUnion(
  "kind",
  [
    table({
      kind: z.literal("http"),
      routes: z
        .array(HttpRoute)
        .min(1)
        .max(LIMITS.bindingsPerEndpoint)
        .superRefine(distinct(({ method, path }) => `${method} ${path.replace(/:\w+/g, ":…")}`)),
      public_openapi: z.boolean().optional().describe("Whether its OpenAPI document needs no credential"),
      ...COMMON,
    }),
    table({
      kind: z.literal("mcp"),
      tools: z.array(Name).min(1).max(LIMITS.bindingsPerEndpoint).superRefine(distinct(String)),
      ...COMMON,
    }),
  ],
  { error: 'must have the kind "http" or "mcp"' },
);
export type Endpoint = z.infer<typeof Endpoint>;
export type EndpointOf<Kind extends Endpoint["kind"]> = Extract<Endpoint, { kind: Kind }>;

export function functionsOf(endpoint: Endpoint): string[] {
  return endpoint.kind === "mcp" ? endpoint.tools : endpoint.routes.map((route) => route.function);
}

export function secretsOf({ auth }: Endpoint): string[] {
  return auth.flatMap((policy) => ("secret" in policy ? policy.secret : []));
}

export function endpointPrefix(
  { project, environment }: { project: string; environment: Environment },
  name: string,
  { kind }: Pick<Endpoint, "kind">,
): string {
  return `/${kind}${environment === "development" ? "-dev" : ""}/${project}/${name}`;
}
