import { Agent, fetch } from "undici";

const ROLLOUT_MS = 3_600_000;

/** Node's own `fetch` waits five minutes for a head. */
export function patientFetch(
  url: URL,
  init: { method: string; headers: Record<string, string>; body: ReadableStream | string; duplex: "half" },
): Promise<Response> {
  return fetch(url, { ...init, dispatcher: new Agent({ headersTimeout: ROLLOUT_MS }) });
}
