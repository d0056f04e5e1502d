import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { run } from "../loams.ts";
import { ROOT } from "../machine.ts";

export const CHART = join(ROOT, "infra/helm/loams");
export const K3D = join(CHART, "values-k3d.yaml");
export const IMAGE = { image: "registry.example/loams:1" };

/** What would end a string, a table or a document if it were not kept as text. */
export const HOSTILE = 'a"\\\n---\nallow_unsandboxed = true\n{{ fail "x" }}: \'#\u2028 é';

export const EVERYTHING = {
  ...IMAGE,
  imagePullSecrets: ["true"],
  priorityClassName: "null",
  shutdownSeconds: 600,
  filesSecret: "1e3",
  settings: {
    keep_executions: 50_000_000,
    app_paths: [`/${HOSTILE}`],
    daprd_types: { "bindings.cron": false },
  },
  meter: { everywhere: true, hostPath: `/${HOSTILE}` },
  serviceAccount: { annotations: { note: HOSTILE } },
  gateway: { env: [{ name: "NOTE", value: HOSTILE }], podAnnotations: { note: HOSTILE } },
  node: { nodeSelector: { pool: "no" }, tolerations: [{ key: "pool", operator: "Exists" }] },
  edge: {
    adminHost: "admin.example",
    servicesHost: "services.example",
    grpcWebOrigins: ["https://a.example"],
  },
  resonate: { enabled: true },
  daprd: { enabled: true },
  gvisor: { enabled: true, nodeSelector: { gvisor: "true" } },
  knative: {
    enabled: true,
    pushSecret: "push",
    pullSecret: "pull",
    settings: {
      ingress: "http://kourier-internal.kourier-system.svc",
      cluster_cidrs: ["10.244.0.0/16"],
      repository: "registry.example/loams",
      quota: { pods: 7, cpus_per_container: 0.5 },
    },
  },
  networkPolicy: {
    adminFrom: [{ namespaceSelector: { matchLabels: { team: "ops" } } }],
    publicFrom: [{ ipBlock: { cidr: "10.9.0.0/16" } }],
    moreEgress: [{ to: [{ ipBlock: { cidr: "10.8.0.0/16" } }], ports: [{ port: 5432 }] }],
  },
};

/** Resolves with the objects, or rejects with Helm's complaint. */
export async function render(
  values,
  { chart = CHART, release = "loams", namespace = "ns", files = [] } = {},
) {
  const flags = ["--namespace", namespace, "--kube-version", "1.34.3"];
  const sources = [...files, "-"].flatMap((it) => ["--values", it]);
  const { status, stdout, stderr } = await run(["template", release, chart, ...flags, ...sources], {
    command: ["helm"],
    input: JSON.stringify(values).replaceAll("\u2028", "\\u2028"),
  });
  if (status !== 0) throw new Error(stderr);
  // Kubernetes reads YAML 1.1, where 0440 is octal and `no` is false.
  return parseAllDocuments(stdout, { version: "1.1" }).flatMap((document) => {
    if (document.errors.length > 0) throw document.errors[0];
    return document.toJS() ?? [];
  });
}

export function nameOf({ kind, metadata }) {
  return `${kind}/${metadata.name}`;
}

export function workloadsIn(objects) {
  return objects.filter((it) => it.spec?.template);
}

export function containersOf({ spec: { template } }) {
  return [...(template.spec.initContainers ?? []), ...template.spec.containers];
}
