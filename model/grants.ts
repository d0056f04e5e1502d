/** What a deployment lets a function ask of the services. All names are within its own project and environment. */
import { z } from "zod";
import { LIMITS } from "./limits.ts";
import { EnvName, Name } from "./names.ts";

/** The name of a topic, a state store or a broker. Dapr's clients put it in a path as it is. */
export const ResourceName = z
  .string()
  .max(128)
  .regex(/^\w[\w.-]*$/, 'must be letters, digits, "_", "-" and ".", starting with a letter or digit');

function names(name: z.ZodType<string, string>): z.ZodOptional<z.ZodArray<z.ZodType<string, string>>> {
  return z.array(name).max(LIMITS.namesPerGrant).optional();
}

/** A key that the manifest leaves out is left out here too, so that it is no part of a revision's id. */
export const GRANT_FIELDS = {
  secrets: names(EnvName).describe("The secrets that it reads, as env.NAME or env.SECRETS.get(NAME)"),
  kv: names(EnvName).describe("Stores shaped like Workers KV, as env.NAME"),
  buckets: names(EnvName).describe("Stores shaped like R2, as env.NAME"),
  bindings: names(Name).describe("The output bindings that it invokes"),
  state: names(ResourceName).describe("The state stores that it uses; by default, any"),
  calls: names(Name).describe("The functions that it calls; by default, any of its project"),
  publishes: names(ResourceName).describe("The topics that it publishes to; by default, any"),
};

/** Those that only a typed function can use, through its `ctx`. */
const TYPED_GRANT_FIELDS = {
  collections: z
    .record(Name, z.enum(["read", "write"]))
    .optional()
    .describe("The collections that it reads, or reads and writes"),
  queries: names(Name).describe("The named queries that it runs"),
};

export const Grants = z.object({ ...GRANT_FIELDS, ...TYPED_GRANT_FIELDS });
export type Grants = z.infer<typeof Grants>;

export const Operation = z.enum([
  "secret.read",
  "kv.read",
  "kv.write",
  "bucket.read",
  "bucket.write",
  "binding.invoke",
  "state.read",
  "state.write",
  "function.call",
  "topic.publish",
  "configuration.read",
  "durable.read",
  "durable.write",
  "storage.read",
  "storage.write",
  "cache.read",
  "cache.write",
  "collection.read",
  "collection.write",
  "query.call",
  "audit.write",
]);
export type Operation = z.infer<typeof Operation>;

/** What is a function's own needs no grant, nor do its project's durable runs and audit log. */
const GRANTED_BY: Record<Operation, keyof Grants | undefined> = {
  "secret.read": "secrets",
  "kv.read": "kv",
  "kv.write": "kv",
  "bucket.read": "buckets",
  "bucket.write": "buckets",
  "binding.invoke": "bindings",
  "state.read": "state",
  "state.write": "state",
  "function.call": "calls",
  "topic.publish": "publishes",
  "configuration.read": undefined,
  "durable.read": undefined,
  "durable.write": undefined,
  "storage.read": undefined,
  "storage.write": undefined,
  "cache.read": undefined,
  "cache.write": undefined,
  "collection.read": "collections",
  "collection.write": "collections",
  "query.call": "queries",
  "audit.write": undefined,
};

/** As in Dapr, these are open until they are narrowed. */
const OPEN_BY_DEFAULT: readonly (keyof Grants)[] = ["state", "calls", "publishes"];

/** The key of the manifest that would have to list the name, if the operation is not granted on it. */
export function missingGrant(grants: Grants, operation: Operation, name: string): keyof Grants | undefined {
  const key = GRANTED_BY[operation];
  return key === undefined || (namesFor(grants, operation)?.includes(name) ?? OPEN_BY_DEFAULT.includes(key))
    ? undefined
    : key;
}

function namesFor(grants: Grants, operation: Operation): string[] | undefined {
  const key = GRANTED_BY[operation];
  if (key !== "collections") return key && grants[key];
  return Object.entries(grants.collections ?? {})
    .filter(([, access]) => access === "write" || operation === "collection.read")
    .map(([name]) => name);
}

/** Those that are granted on any name at all. */
export function operationsOf(grants: Grants): Operation[] {
  return Operation.options.filter(
    (operation) => !missingGrant(grants, operation, namesFor(grants, operation)?.[0] ?? ""),
  );
}

/** Vars, secrets and stores share `env`, so a name may be only one of them. */
export function clashesIn(settings: Grants & { vars: object }): { key: keyof Grants; cause: string }[] {
  const owners = new Map(Object.keys(settings.vars).map((name) => [name, "vars"]));
  return (["secrets", "kv", "buckets"] as const).flatMap((key) =>
    (settings[key] ?? []).flatMap((name) => {
      const owner = owners.get(name);
      owners.set(name, key);
      return owner ? { key, cause: `${name} is ${owner === key ? "listed twice" : `also in ${owner}`}` } : [];
    }),
  );
}
