/** Dapr's resources as YAML. */
import { stringify } from "yaml";
import type { Metadata } from "../../model/components.ts";
import type { StoredComponent } from "../../store/components.ts";
import type { ComponentType } from "./component-types.ts";
import type { Feed } from "./feeds.ts";
import { consumerOf, daprdNameOf } from "./names.ts";

/** Where daprd delivers a feed's messages. Its consumer follows. */
export const INBOUND_PATH = "/daprd/in";

/** Each value is one quoted line: daprd cuts a file at any line that starts with `---`, and reads `no` as false. */
function yamlOf(resource: object): string {
  return stringify(resource, {
    defaultStringType: "QUOTE_DOUBLE",
    defaultKeyType: "PLAIN",
    doubleQuotedAsJSON: true,
    lineWidth: 0,
  }).replace(
    // Go's parser takes some of these for line breaks, and refuses a file with the others.
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function componentYaml(name: string, type: string, metadata: Metadata, appId: string): string {
  const items = Object.entries(metadata).map(([name, value]) => ({ name, value }));
  return yamlOf({
    apiVersion: "dapr.io/v1alpha1",
    kind: "Component",
    metadata: { name },
    // daprd would otherwise exit when one org's component fails.
    spec: { type, version: "v1", ignoreErrors: true, initTimeout: "5s", metadata: items },
    scopes: [appId],
  });
}

/**
 * What Loams sets around an org's metadata in the shared daprd. There a component only sends, and each feed has
 * a copy that only listens: so nothing is consumed that nobody reads, and a topic that fails stops no other.
 */
export function sharedMetadata(
  component: StoredComponent,
  given: Metadata,
  { defaults, consumer }: ComponentType,
  appId: string,
  feed?: Feed,
): Metadata {
  const metadata = { ...defaults, ...given };
  if (component.kind === "secret-store") return metadata;
  metadata[consumer] = feed?.consumer ?? consumerOf(component, "");
  if (component.kind === "binding")
    return {
      ...metadata,
      direction: feed ? "input" : "output",
      route: `${INBOUND_PATH}/${metadata[consumer]}`,
    };
  const subscriptionScopes = `${appId}=${feed?.topic ?? ""}`;
  return { ...metadata, subscriptionScopes, ...(feed && { publishingScopes: `${appId}=` }) };
}

/** daprd's own choice of a consumer is its app id, so development would take production's messages. */
export function ownMetadata(component: StoredComponent, given: Metadata): Metadata {
  if (component.kind === "secret-store") return given;
  const consumer = consumerOf(component, null);
  if (component.kind === "binding") return { ...given, route: `${INBOUND_PATH}/${consumer}` };
  const namesOne = Object.keys(given).some((key) => key.toLowerCase() === "consumerid");
  return namesOne ? given : { ...given, consumerID: consumer };
}

/**
 * daprd is told to read nothing of a message. One that is no CloudEvent would otherwise be retried for good,
 * and one whose `traceparent` is no string would crash it.
 */
export function subscriptionYaml(pubsubname: string, { consumer, topic }: Feed, appId: string): string {
  return yamlOf({
    apiVersion: "dapr.io/v2alpha1",
    kind: "Subscription",
    metadata: { name: `${pubsubname}.${consumer}` },
    spec: {
      pubsubname,
      topic,
      routes: { default: `${INBOUND_PATH}/${consumer}` },
      metadata: { rawPayload: "true" },
    },
    scopes: [appId],
  });
}

export function configurationYaml(components: readonly StoredComponent[]): string {
  const scopes = components
    .filter((it) => it.kind === "secret-store")
    .map((it) => ({ storeName: daprdNameOf(it), defaultAccess: "deny", allowedSecrets: it.keys }));
  const apis = ["secrets", "bindings", "publish", "metadata", "healthz"];
  return yamlOf({
    apiVersion: "dapr.io/v1alpha1",
    kind: "Configuration",
    metadata: { name: "loams" },
    spec: {
      features: [{ name: "HotReload", enabled: true }],
      secrets: { scopes },
      // With none for a protocol, all of that protocol would be open.
      api: {
        allowed: [
          ...apis.map((name) => ({ name, version: "v1.0", protocol: "http" })),
          { name: "metadata", version: "v1", protocol: "grpc" },
        ],
      },
      // The default is mDNS, which would announce daprd to its network.
      nameResolution: { component: "sqlite", configuration: { connectionString: ":memory:" } },
    },
  });
}
