/**
 * Each revision is a Knative Service of its own. So it has a host that nothing else answers at, no change of
 * Knative's routes is part of a release, and Knative's collector, which spares a Service's latest revision, leaves it be.
 */

import type { App } from "../../../model/app.ts";
import type { Revision } from "../../../model/revision.ts";
import { TIER } from "../../../model/settings.ts";
import type { Service } from "../api.ts";
import { IMAGE_USER } from "../images/assemble.ts";
import { fetchEnvOf } from "../images/images.ts";
import { IMAGE_PORT } from "../images/recipe.ts";
import {
  ANNOTATION,
  CONTAINER,
  LABEL,
  namespaceOf,
  ownerLabels,
  PULL_SECRET,
  serviceNameOf,
} from "../names.ts";
import type { ClusterSettings } from "../settings.ts";

export const MIN_SCALE = "autoscaling.knative.dev/min-scale";
export const PROGRESS_DEADLINE = "serving.knative.dev/progress-deadline";

const LABEL_LENGTH = 63;

export interface Build {
  image: string;
  app: App | undefined;
  attempt: string;
  /** How long Knative waits for a pod, such as "300s". */
  deadline: string;
}

export function serviceFor(settings: ClusterSettings, revision: Revision, build: Build): Service {
  const { installation, runtime_class, pull_secret } = settings;
  const { min_instances = 0, max_instances, concurrency } = revision.knative ?? {};
  const name = serviceNameOf(revision);
  const labels = {
    ...ownerLabels(installation, revision),
    [LABEL.environment]: revision.environment,
    [LABEL.function]: revision.function,
    [LABEL.version]: revision.version.slice(0, LABEL_LENGTH),
    [LABEL.tier]: TIER[revision.contract],
    [LABEL.runner]: "knative",
    [LABEL.revision]: name,
  };
  const annotations = {
    [ANNOTATION.version]: revision.version,
    [ANNOTATION.attempt]: build.attempt,
    [PROGRESS_DEADLINE]: build.deadline,
    [MIN_SCALE]: String(min_instances),
    ...(max_instances !== undefined && { "autoscaling.knative.dev/max-scale": String(max_instances) }),
    // A cluster may start revisions with no pod, and would then call one ready whose code does not load.
    "autoscaling.knative.dev/initial-scale": "1",
    // Without it Go's proxies drop the rest of an upload once the response has begun.
    "features.knative.dev/http-full-duplex": "Enabled",
  };
  const timeoutSeconds = timeoutSecondsOf(revision);
  return {
    apiVersion: "serving.knative.dev/v1",
    kind: "Service",
    metadata: {
      name,
      namespace: namespaceOf(installation, revision),
      labels: { ...labels, "networking.knative.dev/visibility": "cluster-local" },
    },
    spec: {
      template: {
        metadata: { labels, annotations },
        spec: {
          timeoutSeconds,
          responseStartTimeoutSeconds: timeoutSeconds,
          ...(concurrency !== undefined && { containerConcurrency: concurrency }),
          ...(runtime_class && { runtimeClassName: runtime_class }),
          ...(pull_secret !== undefined && { imagePullSecrets: [{ name: PULL_SECRET }] }),
          automountServiceAccountToken: false,
          enableServiceLinks: false,
          containers: [containerFor(revision, build)],
          volumes: [{ name: "tmp", emptyDir: { sizeLimit: "512Mi" } }],
        },
      },
    },
  };
}

export function timeoutSecondsOf({ limits }: Revision): number {
  return Math.ceil(limits.wall_ms / 1000);
}

function containerFor(revision: Revision, { image, app }: Build) {
  const memory = `${revision.limits.memory_mb}Mi`;
  // Someone's own image expects a home that it can write to.
  const env = { ...(app?.image && { HOME: "/tmp" }), ...revision.vars, ...(!app && fetchEnvOf(revision)) };
  return {
    name: CONTAINER,
    image,
    ports: [{ name: app?.protocol ?? "http1", containerPort: IMAGE_PORT }],
    // Kubernetes would fill in `$(NAME)`, and reads `$$` as one `$`.
    env: Object.entries(env).map(([name, value]) => ({ name, value: value.replaceAll("$", () => "$$") })),
    resources: { requests: { memory }, limits: { memory } },
    volumeMounts: [{ name: "tmp", mountPath: "/tmp" }],
    securityContext: {
      runAsNonRoot: true,
      runAsUser: IMAGE_USER,
      runAsGroup: IMAGE_USER,
      readOnlyRootFilesystem: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ["ALL"] },
      seccompProfile: { type: "RuntimeDefault" },
    },
  };
}
