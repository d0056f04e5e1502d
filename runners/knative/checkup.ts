/** Looks for what would make deploys or calls fail. Each check rejects with what the operator should do. */
import { ApiError } from "./api.ts";
import { reachIngress } from "./ingress.ts";
import type { Cluster } from "./publish.ts";
import { missingFlags, readServingConfig } from "./refusals.ts";
import { namespacePath } from "./resources/namespace.ts";

export function checksOf({ api, settings, images }: Cluster, signal: AbortSignal): Promise<unknown>[] {
  const { runtime_class, ingress_namespace, serving_namespace } = settings;
  const exists = (path: string, lack: string): Promise<unknown> =>
    api.get(path).catch((error) => {
      throw error instanceof ApiError && error.status === 404 ? new ApiError(lack, 404) : error;
    });
  const checks = [
    readServingConfig(api, serving_namespace).then((config) => {
      const [flag] = missingFlags(settings, config);
      if (flag) throw new Error(flag);
    }),
    exists(
      namespacePath(ingress_namespace),
      `it has no namespace ${ingress_namespace}; set knative.ingress_namespace to that of the ingress's pods`,
    ),
    reachIngress(settings),
    images.reachRegistry(signal),
  ];
  if (!runtime_class) return checks;
  const lack = `it has no RuntimeClass ${runtime_class}; install it, or set knative.runtime_class`;
  return [...checks, exists(`/apis/node.k8s.io/v1/runtimeclasses/${runtime_class}`, lack)];
}
