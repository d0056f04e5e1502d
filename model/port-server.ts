/** What the Knative runner and the port server, which serves a `fetch` function in an image, agree on. */

/** Its file, among the bootstrap's. */
export const PORT_SERVER = "_port-server.mjs";

/** The environment variable that holds a `PortServerConfig` as JSON. No var may have this name. */
export const PORT_SERVER_ENV = "LOAMS";

/** On every response of the function's own, which tells it from one that Knative gives in its place. */
export const ANSWERED_HEADER = "x-loams-answered";

export interface PortServerConfig {
  /** Which of the environment's variables are the function's vars. */
  vars: string[];
  allow: string[];
  wallMs: number;
  /** The process ends if its thread is kept for longer. */
  cpuMs: number;
}
