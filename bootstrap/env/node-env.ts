import type { Grants } from "../../model/grants.ts";
import { ENV_KEY } from "../../model/instance-protocol.ts";
import type { Ask } from "./ask.ts";
import { addServices } from "./services.ts";
import { Bucket } from "./stores/bucket.ts";
import { KvNamespace } from "./stores/kv.ts";

export interface Declared extends Pick<Grants, "kv" | "buckets"> {
  /** With the values of the secrets. */
  vars: Record<string, string | undefined>;
}

/** A function's `env` wherever it runs on Node. */
export function envOf({ vars, kv = [], buckets = [] }: Declared, ask: Ask): Record<string, unknown> {
  const stores = [
    ...kv.map((name) => [name, new KvNamespace(ask, name)]),
    ...buckets.map((name) => [name, new Bucket(ask, name)]),
  ];
  const env = addServices({ ...vars, ...Object.fromEntries(stores) }, ask);
  Reflect.set(globalThis, Symbol.for(ENV_KEY), env);
  return env;
}
