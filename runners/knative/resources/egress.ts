/** Works out what a pod may reach: what both its function's list and its org's policy name, short of the cluster's own. */
import type { V1NetworkPolicyEgressRule, V1NetworkPolicyPeer, V1Service } from "@kubernetes/client-node";
import {
  clusterServiceOf,
  type EgressPolicy,
  type HostRule,
  parseHostRule,
  Reach,
  reachOf,
} from "../../../model/host-rules.ts";
import type { Revision } from "../../../model/revision.ts";
import { isProjectNamespace } from "../names.ts";
import type { ClusterSettings } from "../settings.ts";
import { blockOf, GLOBAL, holds, NOT_PUBLIC, overlapOf, type Range, rangeIn, rangeOf } from "./ranges.ts";

export type EgressRule = V1NetworkPolicyEgressRule;
type Layout = Pick<ClusterSettings, "cluster_cidrs" | "ingress" | "ingress_namespace" | "serving_namespace">;

export interface ServicePort {
  name: string;
  namespace: string;
  port: number;
}

const LOOPBACK = ["127.0.0.0/8", "::1/128"].map(rangeOf);
const EVERYWHERE = ["0.0.0.0/0", "::/0"].map(rangeOf);

/** Says of each entry that a cluster can't honour why that is. */
export function egressRefusals({ network, knative }: Revision, layout: Layout): string[] {
  const byService = 'name the Service, as in "postgres.data.svc:5432"';
  return network.allow.flatMap((text) => {
    const rule = parseHostRule(text);
    if (!rule || isLoopback(rule) || rule.host === "*") return [];
    const refusal = (cause: string): string => `network.allow: "${text}" ${cause}`;
    const [service, range] = [clusterServiceOf(rule.host), rangeIn(rule)];
    if (service && isGuarded(service.namespace, layout))
      return refusal("belongs to Knative or to a function, and those are reached only through the gateway");
    if (service) return rule.port === undefined ? refusal("is a Service, and needs its port") : [];
    if (range && clusterRanges(layout).some((it) => holds(it, range)))
      return refusal(`is inside the cluster, where addresses change hands; ${byService}`);
    if (range || knative?.widen_hosts) return [];
    return refusal(
      `is a host name, which a NetworkPolicy can't match. Give its range or ${byService}, ` +
        "or set knative.widen_hosts = true to let it stand for any public address",
    );
  });
}

/** The rules for all but Services. A name in the function's list stands for any public address, and one in the policy for none. */
export function addressRules(allow: readonly string[], policy: EgressPolicy, layout: Layout): EgressRule[] {
  const cluster = clusterRanges(layout);
  const asked = parsed(allow).filter((rule) => !isLoopback(rule) && !clusterServiceOf(rule.host));
  const granted =
    policy === "open" ? undefined : parsed(policy).filter((it) => it.host === "*" || rangeIn(it));
  const rules = asked.flatMap((rule) =>
    (granted ?? [undefined]).flatMap((grant): EgressRule[] => {
      const port = rule.port ?? grant?.port;
      if ((grant?.port ?? port) !== port) return [];
      const shared = overlaps(rangesOf(rule), grant ? rangesOf(grant) : EVERYWHERE);
      const blocks =
        opensPrivate(rule) && (!grant || opensPrivate(grant))
          ? shared.flatMap((range) => blockOf(range, cluster))
          : overlaps(shared, GLOBAL).flatMap((range) => blockOf(range, [...NOT_PUBLIC, ...cluster]));
      // A rule with no peers would match every address.
      if (blocks.length === 0) return [];
      const to = blocks.map((ipBlock) => ({ ipBlock }));
      return [{ to, ports: [{ protocol: "TCP", ...(port !== undefined && { port }) }] }];
    }),
  );
  return [...new Map(rules.map((rule) => [JSON.stringify(rule), rule])).values()];
}

export function grantedServices(
  allow: readonly string[],
  policy: EgressPolicy,
  layout: Layout,
): ServicePort[] {
  return parsed(allow).flatMap(({ host, port }) => {
    const service = clusterServiceOf(host);
    if (!service || port === undefined || isGuarded(service.namespace, layout)) return [];
    return policy === "open" || reachOf(policy, host, port) === Reach.any ? { ...service, port } : [];
  });
}

/** A policy sees a connection after the Service has led it to a pod, so it names the pods and their own port. */
export function serviceRule(
  { namespace, port }: ServicePort,
  service: V1Service | undefined,
  protocols: readonly string[],
): EgressRule | { lack: string } {
  if (!service) return { lack: "does not exist" };
  const { selector = {}, ports: offered = [], type } = service.spec ?? {};
  if (type === "ExternalName" || Object.keys(selector).length === 0)
    return { lack: "selects no pods; give the range of its addresses instead" };
  const ports = offered
    .filter((it) => it.port === port && protocols.includes(it.protocol ?? "TCP"))
    .map(({ protocol, targetPort }) => ({ protocol, port: targetPort ?? port }));
  if (ports.length === 0) return { lack: `has no port ${port}` };
  return { to: [{ ...namespacePeer(namespace), podSelector: { matchLabels: selector } }], ports };
}

export function namespacePeer(name: string): V1NetworkPolicyPeer {
  return { namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": name } } };
}

/** The namespaces from which calls come, and to which no function may go. */
export function knativeNamespaces({ ingress, ingress_namespace, serving_namespace }: Layout): string[] {
  const ofIngress = clusterServiceOf(new URL(ingress).hostname)?.namespace ?? [];
  return [...new Set([serving_namespace, ingress_namespace, ofIngress].flat())];
}

function isGuarded(namespace: string, layout: Layout): boolean {
  return knativeNamespaces(layout).includes(namespace) || isProjectNamespace(namespace);
}

/** Some network plugins match pods by their addresses, so a wide range would let every one in. */
function clusterRanges({ cluster_cidrs, ingress }: Layout): Range[] {
  const ofIngress = rangeIn({ host: new URL(ingress).hostname });
  return [...cluster_cidrs.map(rangeOf), ...(ofIngress ? [ofIngress] : [])];
}

/** In a pod that is the pod itself. Such an entry is there for `loams dev`. */
export function isLoopback(rule: HostRule): boolean {
  const range = rangeIn(rule);
  return range ? LOOPBACK.some((it) => holds(it, range)) : rule.host === "localhost";
}

function opensPrivate(rule: HostRule): boolean {
  return rule.port !== undefined && rangeIn(rule) !== undefined;
}

function rangesOf(rule: HostRule): Range[] {
  const range = rangeIn(rule);
  return range ? [range] : EVERYWHERE;
}

function overlaps(some: readonly Range[], others: readonly Range[]): Range[] {
  return some.flatMap((one) => others.flatMap((other) => overlapOf(one, other)));
}

function parsed(rules: readonly string[]): HostRule[] {
  return rules.flatMap((text) => parseHostRule(text) ?? []);
}
