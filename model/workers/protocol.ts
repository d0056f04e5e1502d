/** What the adapter in a Worker's artifact and the server say to each other. Stored artifacts rely on all of it. */
import type { Revision } from "../revision.ts";
import type { Worker } from "./worker.ts";

export const WORKER_PATHS = {
  /** Followed by the name of a service binding, or of the assets' binding. */
  bindings: "/workers/bindings",
  cache: "/workers/cache",
} as const;

/** A var that the adapter takes out of `env`. Its value is a `Plan` in JSON. */
export const PLAN_VAR = "LOAMS_WORKER";

/** How the adapter turns a function's `env` into the one that the Wrangler config describes. */
export interface Plan extends Pick<Worker, "json_vars" | "stores" | "assets" | "version_binding"> {
  services: string[];
  version: string;
}

/** The vars that an instance is given. */
export function varsOf({
  vars,
  worker,
  version,
}: Pick<Revision, "vars" | "worker" | "version">): Record<string, string> {
  if (!worker) return vars;
  const { json_vars, stores, assets, version_binding, services = {} } = worker;
  const plan: Plan = { json_vars, stores, assets, version_binding, services: Object.keys(services), version };
  return { ...vars, [PLAN_VAR]: JSON.stringify(plan) };
}
