/** A pod's containers and volumes. */

import type { App } from "../../../model/app.ts";
import type { SidecarConfig } from "../../../model/port-server.ts";
import type { Revision } from "../../../model/revision.ts";
import { DAPR_PORTS } from "../../../model/services-protocol.ts";
import { varsOf } from "../../../model/workers/protocol.ts";
import { IMAGE_USER } from "../images/assemble.ts";
import { fetchEnvOf } from "../images/images.ts";
import { IMAGE_PORT } from "../images/recipe.ts";
import { CONTAINER, SIDECAR, serviceNameOf } from "../names.ts";
import { ACCESS_FILE, AUTHORITY_FILE, tokenSecretName, valuesSecretName } from "./secrets.ts";

export const SIDECAR_REQUEST_MB = 48;

const SIDECAR_RESOURCES = {
  requests: { cpu: "25m", memory: `${SIDECAR_REQUEST_MB}Mi` },
  limits: { memory: "256Mi" },
};

/** How long a sidecar that is told to end waits for a further sign of its app. */
const QUIET_MS = 10_000;

const TOKEN_FOLDER = "/var/run/loams";
const TOKEN_MOUNT = { name: "token", mountPath: TOKEN_FOLDER, readOnly: true };
const ACCESS_PATH = `${TOKEN_FOLDER}/${ACCESS_FILE}`;

const HARDENED = {
  runAsNonRoot: true,
  runAsUser: IMAGE_USER,
  runAsGroup: IMAGE_USER,
  readOnlyRootFilesystem: true,
  allowPrivilegeEscalation: false,
  capabilities: { drop: ["ALL"] },
  seccompProfile: { type: "RuntimeDefault" },
};

export interface Contents {
  image: string;
  app: App | undefined;
  /** Set if the pod has a token. An app's goes to a sidecar, which has an image of its own. */
  services: { sidecar: string | undefined; hasAuthority: boolean } | undefined;
  /** Names the values of the function's secrets, if it has any. */
  stamp: string | undefined;
}

export function containersFor(revision: Revision, contents: Contents) {
  const { app, services } = contents;
  const secretName = tokenSecretName(serviceNameOf(revision));
  const volumes = [
    { name: "tmp", emptyDir: { sizeLimit: "512Mi" } },
    ...(services ? [{ name: TOKEN_MOUNT.name, secret: { secretName } }] : []),
  ];
  const trust = services?.hasAuthority ? { NODE_EXTRA_CA_CERTS: `${TOKEN_FOLDER}/${AUTHORITY_FILE}` } : {};
  if (!app) {
    const env = { ...varsOf(revision), ...trust, ...fetchEnvOf(revision, services && ACCESS_PATH) };
    return { volumes, containers: [mainFor(revision, contents, env, services ? [TOKEN_MOUNT] : [])] };
  }
  const [DAPR_HTTP_PORT, DAPR_GRPC_PORT] = DAPR_PORTS;
  const forDapr = { DAPR_HTTP_PORT, DAPR_GRPC_PORT, APP_ID: revision.function, APP_PORT: IMAGE_PORT };
  // Someone's own image expects a home that it can write to.
  const env = { ...(app.image && { HOME: "/tmp" }), ...(services && forDapr), ...revision.vars };
  const main = mainFor(revision, contents, env, []);
  if (services?.sidecar === undefined) return { volumes, containers: [main] };
  // The kubelet starts them in this order. Knative allows no hook, nor by default a probe, that would do more.
  return {
    volumes,
    containers: [sidecarFor(services.sidecar, [env.DAPR_HTTP_PORT, env.DAPR_GRPC_PORT], trust), main],
  };
}

function mainFor(
  revision: Revision,
  { image, app, stamp }: Contents,
  env: object,
  mounts: (typeof TOKEN_MOUNT)[],
) {
  const memory = `${revision.limits.memory_mb}Mi`;
  const { secrets = [] } = revision;
  const plain = variablesOf(env).filter(({ name }) => !secrets.includes(name));
  const secret = valuesSecretName(serviceNameOf(revision), stamp ?? "");
  return {
    name: CONTAINER,
    image,
    ports: [{ name: app?.protocol ?? "http1", containerPort: IMAGE_PORT }],
    env: [
      ...plain,
      ...secrets.map((name) => ({ name, valueFrom: { secretKeyRef: { name: secret, key: name } } })),
    ],
    resources: { requests: { memory }, limits: { memory } },
    volumeMounts: [{ name: "tmp", mountPath: "/tmp" }, ...mounts],
    securityContext: HARDENED,
  };
}

/** It declares no port, which is how Knative knows the container that takes calls. */
function sidecarFor(image: string, asked: unknown[], env: object) {
  const isFree = (port: number): boolean =>
    Number.isInteger(port) && port > 0 && port < 65_536 && port !== IMAGE_PORT;
  const ports = [...new Set(asked.map(Number).filter(isFree))];
  const config: SidecarConfig = { access: ACCESS_PATH, ports, appPort: IMAGE_PORT, quietMs: QUIET_MS };
  return {
    name: SIDECAR,
    image,
    args: [JSON.stringify(config)],
    env: variablesOf(env),
    resources: SIDECAR_RESOURCES,
    volumeMounts: [TOKEN_MOUNT],
    securityContext: HARDENED,
  };
}

/** Kubernetes would fill in `$(NAME)`, and reads `$$` as one `$`. */
function variablesOf(env: object): { name: string; value: string }[] {
  return Object.entries(env).map(([name, value]) => ({
    name,
    value: String(value).replaceAll("$", () => "$$"),
  }));
}
