/** What Knative's webhook would refuse, found before anything is pushed or applied. */
import type { V1ConfigMap } from "@kubernetes/client-node";
import { KIB } from "../../model/limits.ts";
import type { Revision } from "../../model/revision.ts";
import { type Api, ApiError } from "./api.ts";
import { egressRefusals } from "./resources/egress.ts";
import { namespacePath } from "./resources/namespace.ts";
import { timeoutSecondsOf } from "./resources/service.ts";
import type { ClusterSettings } from "./settings.ts";

const RESERVED_VARS = ["PORT", "K_SERVICE", "K_CONFIGURATION", "K_REVISION"];

/** A third of what etcd takes for one object. */
const MOST_VARS_BYTES = 512 * KIB;

const VERSION = "app.kubernetes.io/version";

/** The keys and labels of the ConfigMaps from which the webhook takes its rules. */
export type ServingConfig = Record<string, string>;

export async function readServingConfig(api: Api, namespace: string): Promise<ServingConfig> {
  const read = (name: string): Promise<V1ConfigMap> =>
    api.get<V1ConfigMap>(`${namespacePath(namespace)}/configmaps/${name}`).catch((error: ApiError) => {
      if (error.status !== 404) throw error;
      const remedy = "install it, or set knative.serving_namespace";
      throw new ApiError(`Knative Serving is not in the namespace ${namespace}; ${remedy}`, 404);
    });
  const maps = await Promise.all(["config-features", "config-defaults", "config-autoscaler"].map(read));
  return Object.fromEntries(maps.flatMap((map) => Object.entries({ ...map.metadata?.labels, ...map.data })));
}

/** The feature flags that a Service needs, and that the cluster has off. */
export function missingFlags(
  { runtime_class, serving_namespace }: ClusterSettings,
  config: ServingConfig,
  hasSidecar = false,
): string[] {
  const lack = (flag: string, byDefault: string, alternative = ""): string[] =>
    /^(?:enabled|allowed)$/i.test(config[flag]?.trim() ?? byDefault)
      ? []
      : [
          `Knative's feature flag ${flag} is off; the operator sets it to "enabled" in ${serving_namespace}/config-features${alternative}`,
        ];
  const unsandboxed = ", or accepts pods without a sandbox by setting knative.runtime_class = false";
  return [
    ...(runtime_class ? lack("kubernetes.podspec-runtimeclassname", "disabled", unsandboxed) : []),
    ...lack("kubernetes.podspec-volumes-emptydir", "enabled"),
    ...(hasSidecar ? lack("multi-container", "enabled") : []),
  ];
}

export function* refusalsOf(
  revision: Revision,
  settings: ClusterSettings,
  config: ServingConfig,
  hasSidecar = false,
): Generator<string> {
  yield* missingFlags(settings, config, hasSidecar);
  for (const name of RESERVED_VARS) {
    if (Object.hasOwn(revision.vars, name)) yield `vars.${name} is set by Knative; remove it`;
    if (revision.secrets?.includes(name))
      yield `secrets: ${name} is set by Knative; give the secret another name`;
  }
  if (Buffer.byteLength(JSON.stringify(revision.vars)) > MOST_VARS_BYTES)
    yield `vars come to more than the ${MOST_VARS_BYTES / KIB} KiB that a Service may hold`;

  const {
    min_instances = 0,
    max_instances = Number.POSITIVE_INFINITY,
    concurrency = 0,
  } = revision.knative ?? {};
  const mostSeconds = Number(config["max-revision-timeout-seconds"] ?? 600);
  if (timeoutSecondsOf(revision) > mostSeconds)
    yield `limits.wall_ms is over the cluster's max-revision-timeout-seconds; lower it to ${mostSeconds * 1000}`;
  const mostCalls = Number(config["container-concurrency-max-limit"] ?? 1000);
  if (concurrency > mostCalls)
    yield `knative.concurrency is over the cluster's container-concurrency-max-limit of ${mostCalls}`;
  const mostPods = Number(config["max-scale-limit"] ?? 0);
  if (mostPods > 0 && (revision.knative?.max_instances ?? 0) > mostPods)
    yield `knative.max_instances is over the cluster's max-scale-limit of ${mostPods}`;
  if (min_instances > max_instances) yield "knative.min_instances is over knative.max_instances";
  const [, minor] = /^v?1\.(\d+)\./.exec(config[VERSION] ?? "") ?? [];
  if (min_instances > 0 && Number(minor) < 21)
    yield `knative.min_instances needs Knative 1.21 or later to let a version's pods go, and the cluster has 1.${minor}`;
  yield* egressRefusals(revision, settings);
}
