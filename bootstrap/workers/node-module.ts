/** As much of `cloudflare:workers` as means something on Node. */
import { ENV_KEY } from "../../model/instance-protocol.ts";

export { RpcTarget } from "capnweb";

export const env: object = Reflect.get(globalThis, Symbol.for(ENV_KEY));

export class WorkerEntrypoint {
  readonly ctx: unknown;
  readonly env: unknown;

  constructor(ctx: unknown, env: unknown) {
    this.ctx = ctx;
    this.env = env;
  }
}

/** Adapters export such classes whether or not the config binds them. Only the supervisor runs one. */
export class DurableObject extends WorkerEntrypoint {}
