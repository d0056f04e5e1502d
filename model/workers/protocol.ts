/** What the adapter in a Worker's artifact and the server say to each other. Stored artifacts rely on all of it. */
import type { Revision } from "../revision.ts";
import type { ServiceBinding, Worker } from "./worker.ts";

export const WORKER_PATHS = {
  /** Followed by the name of a service binding, or of the assets' binding. */
  bindings: "/workers/bindings",
  cache: "/workers/cache",
} as const;

/** On a call through a binding: the URL that the Worker has asked for, or else that the body is RPC. */
export const URL_HEADER = "x-loams-url";
export const RPC_HEADER = "x-loams-rpc";

/** On the request that such a call becomes: a `Bound` in JSON. */
export const BOUND_HEADER = "x-loams-bound";

export interface Bound extends Omit<ServiceBinding, "service"> {
  isRpc?: boolean;
}

/** On a client's request: those fields of `request.cf` that only the gateway knows, in JSON. */
export const CONNECTION_HEADER = "x-loams-connection";

/** A var that the adapter takes out of `env`. Its value is a `Plan` in JSON. */
export const PLAN_VAR = "LOAMS_WORKER";

/** How the adapter turns a function's `env` into the one that the Wrangler config describes. */
export interface Plan extends Pick<Worker, "json_vars" | "stores" | "assets" | "version_binding"> {
  services: string[];
  /** Of Durable Objects. */
  classes: string[];
  isTicked: boolean;
  version: string;
}

/** The vars that an instance is given. */
export function varsOf({
  vars,
  worker,
  version,
}: Pick<Revision, "vars" | "worker" | "version">): Record<string, string> {
  if (!worker) return vars;
  const { json_vars, stores, assets, version_binding, services = {}, objects, ticked = false } = worker;
  const plan: Plan = {
    json_vars,
    stores,
    assets,
    version_binding,
    services: Object.keys(services),
    classes: Object.keys(objects?.classes ?? {}),
    isTicked: ticked,
    version,
  };
  return { ...vars, [PLAN_VAR]: JSON.stringify(plan) };
}
