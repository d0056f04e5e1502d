/** What the Knative runner and the port server, which serves a `fetch` function in an image, agree on. */

/** Its file, among the bootstrap's. */
export const PORT_SERVER = "_port-server.mjs";

/** The file of the sidecar that offers an app the Dapr API. */
export const DAPR_SIDECAR = "_dapr-sidecar.mjs";

/** The environment variable that holds a `PortServerConfig` as JSON. No var may have this name. */
export const PORT_SERVER_ENV = "LOAMS";

/** On every response of the function's own, which tells it from one that Knative gives in its place. */
export const ANSWERED_HEADER = "x-loams-answered";

export interface PortServerConfig {
  /** Which of the environment's variables are the function's vars and secrets. */
  vars: string[];
  kv?: string[] | undefined;
  buckets?: string[] | undefined;
  /** The file that holds the services' URL and the pod's token. */
  access?: string | undefined;
  allow: string[];
  wallMs: number;
  /** The process ends if its thread is kept for longer. */
  cpuMs: number;
}

export interface SidecarConfig {
  access: string;
  ports: number[];
  appPort: number;
  /** After SIGTERM it ends once the app has neither listened nor been connected for this long. */
  quietMs: number;
}
