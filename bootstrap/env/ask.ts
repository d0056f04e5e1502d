import { PARENT_HEADER, REFUSED_HEADER } from "../../model/services-protocol.ts";
import type * as sdk from "../../sdk/index.ts";
import { currentCall, notify, ran, woken } from "../progress.ts";

/** A unix socket has no name, but a URL needs one. */
export const DOOR_ORIGIN = "http://services";

/** Sends a request to the services. It rejects with a `ServiceError` if they refuse it or are not reached. */
export type Ask = (path: string, init?: RequestInit) => Promise<Response>;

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

/** `send` is all that differs between runners: it knows where the services are, and adds any credential. */
export function askWith(
  send: (path: string, init: RequestInit & { headers: Headers }) => Promise<Response>,
): Ask {
  return async (path, init) => {
    const call = currentCall.getStore();
    const headers = new Headers(init?.headers);
    if (call) headers.set(PARENT_HEADER, call.id);
    ran(call);
    const response = await send(path, { ...init, headers, redirect: "manual" })
      .catch((error: unknown) => {
        if (error instanceof ServiceError || init?.signal?.aborted) throw error;
        const cause = error instanceof Error ? (error.cause ?? error) : error;
        throw new ServiceError("UNAVAILABLE", `The services were not reached: ${cause}`, false);
      })
      .finally(woken);
    if (call) notify(["ran", call.id, 0]);
    const code = response.headers.get(REFUSED_HEADER);
    if (code === null) return response;
    const { message = code, retryable }: { message?: string; retryable?: boolean } = JSON.parse(
      (await response.text()) || "{}",
    );
    throw new ServiceError(code, message, retryable);
  };
}
