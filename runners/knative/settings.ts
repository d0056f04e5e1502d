/** The server's `[knative]` table. Every server reads this file, so it imports no client. */
import ipaddr from "ipaddr.js";
import { z } from "zod";
import { clusterServiceOf, parseHostRule, unbracketed } from "../../model/host-rules.ts";
import { Name } from "../../model/names.ts";
import { BaseUrl, HostName } from "../../model/network.ts";
import { table } from "../../model/problems.ts";
import { IMAGE_FIELDS } from "./images/settings.ts";

const Path = z.string().min(1).max(4096);

const NamespaceName = z
  .string()
  .max(63)
  .regex(/^[a-z0-9](?:[a-z0-9-]*[a-z0-9])?$/, 'must be the name of a namespace, such as "kourier-system"');

const Range = z
  .string()
  .refine(
    (text) => ipaddr.IPv4.isValidCIDRFourPartDecimal(text) || ipaddr.IPv6.isValidCIDR(text),
    'must be a range such as "10.244.0.0/16" or "fd00:10::/56"',
  );

const Endpoint = z
  .string()
  .max(260)
  .toLowerCase()
  .refine((text) => {
    const { host = "", port } = parseHostRule(text) ?? {};
    return port !== undefined && (clusterServiceOf(host) !== undefined || ipaddr.isValid(unbracketed(host)));
  }, 'must be a Service ("name.namespace.svc:port") or an address with its port');

const Origin = z.string().refine((text) => {
  const url = URL.parse(text);
  return url !== null && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/`;
}, 'must be an http or https URL with no path, such as "http://kourier-internal.kourier-system.svc"');

export const ClusterSettings = table({
  ...IMAGE_FIELDS,
  ingress: Origin,
  ingress_ca: Path.optional(),
  ingress_server_name: HostName.optional(),
  ingress_namespace: NamespaceName.default("kourier-system"),
  serving_namespace: NamespaceName.default("knative-serving"),
  cluster_cidrs: z.array(Range).min(1).max(64),
  kubeconfig: Path.optional(),
  context: z.string().min(1).max(512).optional(),
  installation: Name.optional(),
  pull_secret: Path.optional(),
  runtime_class: z
    .union([HostName, z.literal(false)], 'must be the name of a RuntimeClass, such as "gvisor", or false')
    .default("gvisor"),
  dns: z.array(Endpoint).max(8).default(["kube-dns.kube-system.svc:53"]),
  services_url: BaseUrl.optional(),
  services_ca: Path.optional(),
  services_listener: Endpoint.optional(),
  quota: table({
    pods: z.int().min(1).default(100),
    memory_mb: z.int().min(256).default(65_536),
    min_instances_per_org: z.int().min(0).default(100),
    cpus_per_container: z.number().min(0.1).max(256).default(2),
  }).prefault({}),
  ready_seconds: z.int().min(1).max(1800).default(300),
  pod_logs: z.boolean().default(true),
}).superRefine((settings, context) => {
  for (const key of ["ingress_ca", "ingress_server_name"] as const) {
    if (settings[key] !== undefined && URL.parse(settings.ingress)?.protocol === "http:")
      context.addIssue({
        code: "custom",
        path: [key],
        message: "needs an ingress that starts with https://",
      });
  }
});

/** `installation` tells this server's objects from those of others in the same cluster. */
export type ClusterSettings = z.infer<typeof ClusterSettings> & { installation: string };
