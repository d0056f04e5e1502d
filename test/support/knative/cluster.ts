/** A real control plane and a real registry, joined by stand-ins for Knative and for a node. */
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { Images } from "../../../runners/knative/images/images.ts";
import { imageOptionsOf } from "../../../runners/knative/images/settings.ts";
import { KnativeRunner } from "../../../runners/knative/knative.ts";
import { loadKubeconfig } from "../../../runners/knative/kubeconfig.ts";
import { namespaceOf, serviceNameOf } from "../../../runners/knative/names.ts";
import { ClusterSettings } from "../../../runners/knative/settings.ts";
import { UNSHARED } from "../../../runners/sharing.ts";
import { atEnd, scratch } from "../cleanup.ts";
import { startRegistry } from "../registry.ts";
import { startController } from "./controller.ts";
import { startIngress } from "./ingress.ts";
import { startKubernetes } from "./kubernetes.ts";
import { startNode } from "./node.ts";
import { startWebhook } from "./webhook.ts";

export const FEATURES = { "kubernetes.podspec-runtimeclassname": "enabled" };

export async function startCluster() {
  const registry = await startRegistry();
  const [kube, nodeBase] = await Promise.all([startKubernetes(), registry.nodeBase()]);
  const core = (kind, metadata, rest) => kube.apply({ apiVersion: "v1", kind, metadata, ...rest });
  const addService = async (name, namespace, spec) => {
    await core("Namespace", { name: namespace });
    await core("Service", { name, namespace }, { spec });
  };
  const configure = (name, data) => core("ConfigMap", { name, namespace: "knative-serving" }, { data });

  for (const name of ["knative-serving", "kourier-system"]) await core("Namespace", { name });
  for (const name of ["config-defaults", "config-autoscaler"]) await configure(name, {});
  await configure("config-features", FEATURES);
  await kube.apply({
    apiVersion: "node.k8s.io/v1",
    kind: "RuntimeClass",
    metadata: { name: "gvisor" },
    handler: "runsc",
  });
  await addService("kube-dns", "kube-system", {
    selector: { "k8s-app": "kube-dns" },
    ports: ["UDP", "TCP"].map((protocol) => ({ name: protocol.toLowerCase(), protocol, port: 53 })),
  });
  await startWebhook(kube);
  const controller = await startController(kube, await startNode(kube, () => cluster.isFenced));
  const ingress = await startIngress(controller);

  const table = {
    kubeconfig: kube.kubeconfigOf(kube.token),
    ingress: ingress.url,
    cluster_cidrs: ["10.96.0.0/16", "10.244.0.0/16"],
    repository: `${registry.host}/loams`,
    base_images: { node: nodeBase },
    pull_secret: registry.authFile,
  };
  const cluster = {
    kube,
    registry,
    nodeBase,
    controller,
    ingress,
    addService,
    configure,
    isFenced: false,
    /** What `serve` is given, with `more` in its `[knative]` table. */
    serving: (more) => ({
      args: [
        "--config",
        join(scratch({ "server.toml": stringify({ knative: { ...table, ...more } }) }), "server.toml"),
      ],
      env: registry.env,
    }),
    /** A runner of an installation of its own, unless `more` names one. `logs` grows with what its pods print. */
    runner(more, lent) {
      const installation = `i${randomBytes(8).toString("hex")}`;
      const settings = ClusterSettings.parse({ ...table, installation, ...more });
      const logs = [];
      const images = new Images({ ...imageOptionsOf(settings), env: registry.env });
      const runner = new KnativeRunner({
        settings,
        images,
        sharing: UNSHARED,
        egressOf: () => ["*"],
        isSuspended: () => false,
        kubeconfig: loadKubeconfig(settings.kubeconfig),
        ingressCa: settings.ingress_ca && readFileSync(settings.ingress_ca),
        log: (_source, entry) => logs.push(entry.message),
        services: { url: undefined, onRevoked: () => () => {} },
        secrets: { onChange: () => () => {} },
        logger: { info() {}, warn() {}, error: console.error },
        ...lent,
      });
      atEnd(() => runner.close());
      const placeOf = (revision) => {
        const [namespace, name] = [namespaceOf(settings.installation, revision), serviceNameOf(revision)];
        const policies = `/apis/networking.k8s.io/v1/namespaces/${namespace}/networkpolicies`;
        return {
          name,
          policies,
          policy: `${policies}/${name}`,
          namespace: `/api/v1/namespaces/${namespace}`,
          service: `/apis/serving.knative.dev/v1/namespaces/${namespace}/services/${name}`,
          pods: `/api/v1/namespaces/${namespace}/pods?labelSelector=loams.dev/revision=${name}`,
        };
      };
      return Object.assign(runner, { settings, images, logs, placeOf });
    },
  };
  return cluster;
}
