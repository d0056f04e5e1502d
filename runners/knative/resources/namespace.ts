/** What a project's namespace holds beside its Services. Each object comes with its path in the API. */
import type {
  KubernetesObject,
  V1LimitRange,
  V1NetworkPolicy,
  V1ResourceQuota,
  V1Secret,
} from "@kubernetes/client-node";
import { ANNOTATION, LABEL, namespaceOf, type Owner, ownerLabels, PULL_SECRET } from "../names.ts";
import type { ClusterSettings } from "../settings.ts";
import { type EgressRule, knativeNamespaces, namespacePeer } from "./egress.ts";

const NAME = "loams";

/** What a container gets that asks for nothing, as Knative's queue-proxy does. */
export const DEFAULT_REQUEST_MB = 64;

export type Placed<Kind = KubernetesObject> = [path: string, object: Kind];

export const NETWORKING = "/apis/networking.k8s.io/v1";

export function namespacePath(namespace: string): string {
  return `/api/v1/namespaces/${namespace}`;
}

export function policiesPath(namespace: string): string {
  return `${NETWORKING}/namespaces/${namespace}/networkpolicies`;
}

export function quotaPath(namespace: string): string {
  return `${namespacePath(namespace)}/resourcequotas/${NAME}`;
}

export function namespaceFor({ installation }: ClusterSettings, owner: Owner): Placed {
  const name = namespaceOf(installation, owner);
  const metadata = { name, labels: ownerLabels(installation, owner) };
  return [namespacePath(name), { apiVersion: "v1", kind: "Namespace", metadata }];
}

/** What is the same in every namespace. */
export interface Commons {
  /** To DNS and the services listener. */
  egress: EgressRule[];
  /** A Docker configuration, in base64. */
  pullSecret: string | undefined;
}

export function fixturesFor(
  settings: ClusterSettings,
  owner: Owner,
  { egress, pullSecret }: Commons,
): Placed[] {
  const { installation, quota } = settings;
  const namespace = namespaceOf(installation, owner);
  const metadata = { name: NAME, namespace, labels: ownerLabels(installation, owner) };
  // The library's own type spells `from` in a way that only its serializer undoes.
  const denial = {
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata,
    spec: {
      podSelector: {},
      policyTypes: ["Ingress", "Egress"],
      ingress: [{ from: knativeNamespaces(settings).map(namespacePeer) }],
      egress,
    },
  };
  const resourceQuota: V1ResourceQuota = {
    apiVersion: "v1",
    kind: "ResourceQuota",
    metadata,
    spec: { hard: { pods: String(quota.pods), "requests.memory": `${quota.memory_mb}Mi` } },
  };
  const limits = {
    type: "Container",
    defaultRequest: { cpu: "100m", memory: `${DEFAULT_REQUEST_MB}Mi`, "ephemeral-storage": "64Mi" },
    default: { cpu: String(quota.cpus_per_container), memory: "800Mi", "ephemeral-storage": "1Gi" },
  };
  const limitRange: V1LimitRange = {
    apiVersion: "v1",
    kind: "LimitRange",
    metadata,
    spec: { limits: [limits] },
  };
  const fixtures: Placed[] = [
    [`${policiesPath(namespace)}/${NAME}`, denial],
    [quotaPath(namespace), resourceQuota],
    [`${namespacePath(namespace)}/limitranges/${NAME}`, limitRange],
  ];
  if (pullSecret === undefined) return fixtures;
  const secret: V1Secret = {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { ...metadata, name: PULL_SECRET },
    type: "kubernetes.io/dockerconfigjson",
    data: { ".dockerconfigjson": pullSecret },
  };
  return [...fixtures, [`${namespacePath(namespace)}/secrets/${PULL_SECRET}`, secret]];
}

/** It selects one revision's pods, so an old version keeps its own list and gains nothing from a new one's. */
export function policyFor(
  { installation }: ClusterSettings,
  owner: Owner,
  name: string,
  allow: readonly string[],
  egress: EgressRule[],
): Placed<V1NetworkPolicy> {
  const namespace = namespaceOf(installation, owner);
  const matchLabels = { [LABEL.revision]: name };
  const labels = { ...ownerLabels(installation, owner), ...matchLabels };
  const policy = {
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { name, namespace, labels, annotations: { [ANNOTATION.allow]: allow.join(" ") } },
    spec: { podSelector: { matchLabels }, policyTypes: ["Egress"], ...(egress.length > 0 && { egress }) },
  };
  return [`${policiesPath(namespace)}/${name}`, policy];
}
