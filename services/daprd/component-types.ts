/**
 * What an org may run in the shared daprd. A type is here with only the metadata that names no file of the
 * host, and with its credentials required, so that it never falls back on the host's own identity.
 */
import { z } from "zod";
import { MetadataKey } from "../../model/components.ts";
import { HostName } from "../../model/network.ts";
import { table } from "../../model/problems.ts";

const Keys = z.array(MetadataKey).default([]);

const Pattern = z.string().transform((source, context) => {
  try {
    return new RegExp(`^(?:${source})$`);
  } catch {
    context.issues.push({ code: "custom", message: "must be a regular expression", input: source });
    return z.NEVER;
  }
});

export const ComponentType = table({
  required: Keys,
  optional: Keys,
  /** Keys that hold URLs, with commas between them. The org's egress policy must allow each. */
  addresses: Keys,
  /** Where a type connects that has no such key. The org's egress policy must allow all of it, on port 443. */
  domain: HostName.optional(),
  /** For keys that become part of a host name, or that could do harm. */
  patterns: z.record(MetadataKey, Pattern).default({}),
  /** An org can change only those that are optional. */
  defaults: z.record(MetadataKey, z.string()).default({}),
  /** The key that names a consumer to its broker. Loams sets it, so that no two share messages. */
  consumer: MetadataKey.default("consumerID"),
  /** The metadata that a function may send with a call. */
  request: z.array(z.string()).default([]),
});
export type ComponentType = z.infer<typeof ComponentType>;
export type ComponentTypes = ReadonlyMap<string, ComponentType>;

type Entry = z.input<typeof ComponentType>;

const LABEL = "[A-Za-z0-9-]{1,63}";
const TLS = ["caCert", "clientCert", "clientKey"];

function inAws({ required = [], optional = [], request }: Entry): Entry {
  return {
    required: ["region", "accessKey", "secretKey", ...required],
    optional: ["sessionToken", ...optional],
    domain: "amazonaws.com",
    patterns: { region: LABEL, bucket: "[a-z0-9.-]{3,63}" },
    request,
  };
}

const BUILT_IN: Record<string, Entry> = {
  "secretstores.hashicorp.vault": {
    required: ["vaultAddr", "vaultToken"],
    optional: ["enginePath", "vaultKVPrefix", "vaultKVUsePrefix", "vaultValueType", "caPem", "tlsServerName"],
    addresses: ["vaultAddr"],
    patterns: { enginePath: "[\\w/-]+", vaultKVPrefix: "[\\w/-]+" },
  },
  "secretstores.aws.secretmanager": inAws({}),
  "secretstores.aws.parameterstore": inAws({ optional: ["prefix"] }),
  "secretstores.azure.keyvault": {
    required: ["vaultName", "azureTenantId", "azureClientId", "azureClientSecret"],
    domain: "vault.azure.net",
    patterns: { vaultName: LABEL, azureTenantId: LABEL },
    defaults: { azureAuthMethods: "clientcredentials" },
  },
  "secretstores.gcp.secretmanager": {
    required: ["project_id", "client_email", "private_key"],
    optional: ["private_key_id", "client_id"],
    domain: "googleapis.com",
    defaults: { type: "service_account", token_uri: "https://oauth2.googleapis.com/token" },
  },

  "pubsub.jetstream": {
    required: ["natsURL"],
    optional: [
      "token",
      "jwt",
      "seedKey",
      "streamName",
      "deliverPolicy",
      "maxDeliver",
      "ackWait",
      "domain",
      "apiPrefix",
    ],
    addresses: ["natsURL"],
    // With no wait, a message that can't be stored would come back at once, again and again.
    defaults: { ackWait: "10s" },
    patterns: { ackWait: "[1-9]\\d*[smh]" },
    consumer: "durableName",
    request: ["ttlInSeconds"],
  },
  "pubsub.mqtt3": {
    required: ["url"],
    optional: ["qos", "retain", "cleanSession", ...TLS],
    addresses: ["url"],
    request: ["retain", "ttlInSeconds"],
  },
  "pubsub.rabbitmq": {
    required: ["connectionString"],
    optional: ["exchangeKind", "durable", "deliveryMode", "prefetchCount", ...TLS],
    addresses: ["connectionString"],
    defaults: {
      requeueInFailure: "true",
      deletedWhenUnused: "false",
      publisherConfirm: "true",
      deliveryMode: "2",
      prefetchCount: "16",
    },
    request: ["routingKey", "priority", "ttlInSeconds"],
  },

  "bindings.cron": {
    required: ["schedule"],
    patterns: { schedule: "@every (?:[1-9]\\d*[hms])+|@[a-z]+|[\\w*/,? -]+" },
  },
  "bindings.mqtt3": {
    required: ["url", "topic"],
    optional: ["retain", "cleanSession", ...TLS],
    addresses: ["url"],
    request: ["topic"],
  },
  "bindings.rabbitmq": {
    required: ["host", "queueName"],
    optional: ["durable", "maxPriority", "prefetchCount", ...TLS],
    addresses: ["host"],
    request: ["contentType", "priority", "ttlInSeconds"],
  },
  "bindings.aws.sqs": inAws({ required: ["queueName"] }),
  "bindings.aws.s3": inAws({
    required: ["bucket"],
    optional: ["decodeBase64", "encodeBase64", "storageClass"],
    request: ["key", "Content-Type", "presignTTL", "decodeBase64", "encodeBase64", "storageClass"],
  }),
};

/** The operator's entries add to those built in, replace them, or with no value take them away. */
export function componentTypes(operators: Record<string, ComponentType | undefined> = {}): ComponentTypes {
  const types = new Map(Object.entries(BUILT_IN).map(([name, entry]) => [name, ComponentType.parse(entry)]));
  for (const [name, type] of Object.entries(operators)) {
    if (type) types.set(name, type);
    else types.delete(name);
  }
  return types;
}
