/** An org's secret stores, bindings and brokers, in the terms of Dapr's components. */
import { z } from "zod";
import { KIB } from "./limits.ts";
import { Environment, Name } from "./names.ts";
import { table, tables } from "./problems.ts";

export const COMPONENT_LIMITS = {
  perOrg: 100,
  /** Topics and input bindings that the shared daprd listens to for one org. Each is a connection. */
  feedsPerOrg: 100,
  /** As JSON. daprd never finishes reading a resource of over 64 KiB, and YAML can double this. */
  metadataBytes: 24 * KIB,
  metadataKeys: 64,
  keysPerStore: 100,
} as const;

export const ComponentKind = z.enum(["secret-store", "binding", "broker"]);
export type ComponentKind = z.infer<typeof ComponentKind>;

/** What Dapr's name for a type starts with. */
export const CATEGORY_BY_KIND: Record<ComponentKind, string> = {
  "secret-store": "secretstores",
  binding: "bindings",
  broker: "pubsub",
};

/** The one type that Loams runs itself. */
export const HTTP_BINDING = "bindings.http";

/** Stores put a key into a path or a URL as it is. `bulk` is the path of daprd's bulk read. */
export const SecretKey = z
  .string()
  .max(256)
  .regex(
    /^\/?[\w@=:,.-]+(?:\/[\w@=:,.-]+)*$/,
    'must be letters, digits and "_@=:,.-", with single "/" between',
  )
  .refine((key) => !/(?:^|\/)\.+(?:\/|$)/.test(key), "must have no part that is only dots")
  .refine((key) => key.toLowerCase() !== "bulk", "is a name that daprd keeps for itself");

export const AllowedKeys = z.array(SecretKey).min(1).max(COMPONENT_LIMITS.keysPerStore);

export const MetadataKey = z.string().regex(/^[A-Za-z]\w{0,63}$/, 'must be letters, digits and "_"');

const MetadataValue = z.string().regex(/^(?:[^\p{Cc}\p{Cs}]|[\t\r\n])*$/u, "must hold no control character");

export const Metadata = tables(MetadataKey, MetadataValue, COMPONENT_LIMITS.metadataKeys).refine(
  (metadata) => Buffer.byteLength(JSON.stringify(metadata)) <= COMPONENT_LIMITS.metadataBytes,
  `is over the limit of ${COMPONENT_LIMITS.metadataBytes / KIB} KiB`,
);
export type Metadata = z.infer<typeof Metadata>;

export const NewComponent = table({
  kind: ComponentKind,
  name: Name,
  environment: Environment.optional().describe("Of a binding or a broker; by default development"),
  type: z
    .string()
    .max(128)
    .regex(/^[a-z0-9]+(?:[.-][a-z0-9]+)*$/i, "must be a Dapr type, such as hashicorp.vault")
    .describe("With or without its category, such as `secretstores.`"),
  metadata: Metadata.default({}).describe("Write-only"),
  keys: AllowedKeys.optional().describe("Of a secret store: the only keys that may be read"),
});
export type NewComponent = z.infer<typeof NewComponent>;

/** All that may be shown of one. A secret store serves both environments. */
export const Component = z.object({
  org: Name,
  kind: ComponentKind,
  name: Name,
  environment: Environment.nullable(),
  type: z.string(),
  runs_in: z.enum(["loams", "shared", "own"]).describe("Loams itself, the shared daprd or the org's own"),
  keys: z.array(z.string()),
  created_at: z.string(),
});
export type Component = z.infer<typeof Component>;

export const ComponentState = z
  .enum(["ready", "not loaded", "refused", "unknown"])
  .describe("Refused is by the org's egress policy or its suspension; unknown, when daprd does not answer");
export type ComponentState = z.infer<typeof ComponentState>;

export const ComponentStatus = Component.extend({
  state: ComponentState,
  daprd_name: z.string().describe("What daprd's log calls it"),
});
export type ComponentStatus = z.infer<typeof ComponentStatus>;

export const AddedComponent = ComponentStatus.extend({
  yaml: z.string().optional().describe("For an org's own daprd. Loams keeps no copy"),
});
export type AddedComponent = z.infer<typeof AddedComponent>;

/** A place that a component connects to, as it was found when the component was added. */
export const Endpoint = z.object({ host: z.string(), port: z.int(), isPrivate: z.boolean() });
export type Endpoint = z.infer<typeof Endpoint>;

/** It travels in a header. */
export const DaprdToken = z
  .string()
  .regex(/^[!-~]{16,4096}$/, "must be 16 to 4,096 characters of ASCII, with no space");

export const AppId = z.string().regex(/^[a-z][a-z0-9-]{0,62}$/, 'must be lower-case letters, digits and "-"');

export const Origin = z
  .string()
  .max(2048)
  .regex(/^https?:\/\/[^/\\?#@]+\/?$/i, "must be an http or https URL with no path, query or password")
  .refine(URL.canParse, "must be a URL");

export const NewOwnDaprd = table({
  url: Origin,
  api_token: DaprdToken.describe("Its DAPR_API_TOKEN. Write-only"),
  app_id: AppId.default("loams"),
});
export type NewOwnDaprd = z.infer<typeof NewOwnDaprd>;

export const OwnDaprd = z.object({ org: Name, url: z.string(), app_id: z.string() });
export type OwnDaprd = z.infer<typeof OwnDaprd>;

export const AttachedDaprd = OwnDaprd.extend({
  app_token: z.string().describe("Its APP_API_TOKEN, shown once"),
});
export type AttachedDaprd = z.infer<typeof AttachedDaprd>;

export const OwnDaprdFiles = OwnDaprd.extend({ configuration: z.string(), subscriptions: z.string() });
export type OwnDaprdFiles = z.infer<typeof OwnDaprdFiles>;
