/** Stands in for Knative's admission webhook. The API server really calls it. */
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { upstream } from "../http.ts";

const RESERVED_ENV = ["PORT", "K_SERVICE", "K_CONFIGURATION", "K_REVISION"];
const RESERVED_PORTS = [8008, 8012, 8013, 8022, 9090, 9091];
const FLAG_OF_FIELD = {
  runtimeClassName: "runtimeclassname",
  securityContext: "securitycontext",
  initContainers: "init-containers",
  nodeSelector: "nodeselector",
  tolerations: "tolerations",
  affinity: "affinity",
};

const CONFIG_MAPS = "/api/v1/namespaces/knative-serving/configmaps";

function* refusalsOf({ metadata, spec: { template } }, features, mostSeconds) {
  const { spec } = template;
  const isOff = (flag) => features[`kubernetes.${flag}`] !== "enabled";
  const barred = (field) => `must not set the field(s): spec.template.spec.${field}`;
  if (!/^[a-z](?:[a-z0-9-]{0,61}[a-z0-9])?$/.test(metadata.name)) yield "not a DNS 1035 label: metadata.name";
  for (const [field, flag] of Object.entries(FLAG_OF_FIELD))
    if (spec[field] !== undefined && isOff(`podspec-${flag}`)) yield barred(field);
  if (spec.automountServiceAccountToken) yield barred("automountServiceAccountToken");
  if (spec.timeoutSeconds > mostSeconds)
    yield `expected 0 <= ${spec.timeoutSeconds} <= ${mostSeconds}: timeoutSeconds`;
  if (spec.containerConcurrency > 1000) yield "expected at most 1000: containerConcurrency";
  const [min, max] = ["min", "max"].map((it) =>
    Number(template.metadata?.annotations?.[`autoscaling.knative.dev/${it}-scale`]),
  );
  if (max > 0 && max < min) yield `max-scale=${max} is less than min-scale=${min}`;
  for (const { hostPath, persistentVolumeClaim } of spec.volumes ?? []) {
    if (hostPath && isOff("podspec-volumes-hostpath")) yield barred("volumes.hostPath");
    if (persistentVolumeClaim && isOff("podspec-persistent-volume-claim"))
      yield barred("volumes.persistentVolumeClaim");
  }
  if (spec.containers.length > 1) {
    if ((features["multi-container"] ?? "enabled") !== "enabled") yield "multi-container is off";
    if (spec.containers.flatMap((it) => it.ports ?? []).length !== 1) yield "Only a single port is allowed";
  }
  for (const { name, secret } of spec.volumes ?? []) {
    const mounts = spec.containers.flatMap((it) => it.volumeMounts ?? []).filter((it) => it.name === name);
    if (mounts.length === 0) yield `volume with name "${name}" not mounted`;
    if (secret && mounts.some((it) => !it.readOnly)) yield "volume mount should be readOnly";
  }
  for (const { image, env = [], ports = [], securityContext, ...rest } of spec.containers) {
    const isProbed = rest.livenessProbe ?? rest.readinessProbe ?? rest.startupProbe;
    if (isProbed && ports.length === 0 && features["multi-container-probing"] !== "enabled")
      yield barred("probes");
    if (rest.lifecycle) yield barred("lifecycle");
    if (!image) yield "missing field(s): image";
    if (securityContext?.capabilities?.add && isOff("containerspec-addcapabilities"))
      yield barred("capabilities.add");
    for (const { name, valueFrom } of env) {
      if (RESERVED_ENV.includes(name)) yield `"${name}" is a reserved environment variable`;
      if (valueFrom?.fieldRef && isOff("podspec-fieldref")) yield barred("env.valueFrom.fieldRef");
    }
    for (const { name = "http1", containerPort } of ports) {
      if (RESERVED_PORTS.includes(containerPort)) yield `${containerPort} is a reserved port`;
      if (name !== "http1" && name !== "h2c") yield `Port name ${name} is not allowed`;
    }
  }
}

/** An HTTPS server with the cluster's certificate. Returns its `host:port`. */
export function secureUpstream({ keys, ca }, handler) {
  return upstream(handler, (it) => createServer({ cert: ca, key: readFileSync(keys.key) }, it));
}

export async function startWebhook(kube) {
  const host = await secureUpstream(kube, async (request, response) => {
    const { apiVersion, kind, request: asked } = await json(request);
    const { data } = await kube.get(`${CONFIG_MAPS}/config-features`);
    const defaults = await kube.get(`${CONFIG_MAPS}/config-defaults`);
    // It goes by its own 600 where the ConfigMap gives more, as one that has not yet seen the change.
    const seconds = Math.min(600, defaults.data?.["max-revision-timeout-seconds"] ?? 600);
    const refusals = [...refusalsOf(asked.object, data ?? {}, seconds)];
    const status = { code: 400, message: `validation failed: ${refusals.join("\n")}` };
    response.setHeader("content-type", "application/json");
    response.end(
      JSON.stringify({
        apiVersion,
        kind,
        response: { uid: asked.uid, allowed: refusals.length === 0, status },
      }),
    );
  });
  const rule = { apiGroups: ["serving.knative.dev"], apiVersions: ["v1"], resources: ["services"] };
  const name = "validation.webhook.serving.knative.dev";
  await kube.apply({
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "ValidatingWebhookConfiguration",
    metadata: { name },
    webhooks: [
      {
        name,
        admissionReviewVersions: ["v1"],
        sideEffects: "None",
        timeoutSeconds: 30,
        clientConfig: { url: `https://${host}`, caBundle: kube.ca.toString("base64") },
        rules: [{ ...rule, operations: ["CREATE", "UPDATE"] }],
      },
    ],
  });
}
