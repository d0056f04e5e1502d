import type * as sdk from "../../sdk/index.ts";

/** A unix socket has no name, but a URL needs one. */
export const DOOR_ORIGIN = "http://services";

/** Sends a request to the services. It rejects with a `ServiceError` if they refuse it or are not reached. */
export type Ask = (path: string, init?: RequestInit) => Promise<Response>;

export const ASK = Symbol.for("loams.ask");

/** The way to the services that an `env` was made with. */
export function askOf(env: unknown): Ask {
  return Reflect.get(Object(env), ASK);
}

export class ServiceError extends Error implements sdk.ServiceError {
  override readonly name = "ServiceError";
  readonly code: string;
  readonly retryable: boolean;

  constructor(code: string, message: string, retryable = true) {
    super(message);
    this.code = code;
    this.retryable = retryable;
  }
}
