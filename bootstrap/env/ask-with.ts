import { PARENT_HEADER, REFUSED_HEADER } from "../../model/services-protocol.ts";
import { currentCall, notify, ran, woken } from "../progress.ts";
import { type Ask, ServiceError } from "./ask.ts";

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
