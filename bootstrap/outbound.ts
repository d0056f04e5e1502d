import { UNREACHED_HEADER } from "../model/instance-protocol.ts";
import { currentCall, notify, ran, woken } from "./progress.ts";

/** Makes `fetch` a point of progress, and has it fail as on a network error when the door did not get through. */
export function watchFetch(onResponse: (response: Response) => void = () => {}): void {
  const original = globalThis.fetch.bind(globalThis);
  globalThis.fetch = async function fetch(...args): Promise<Response> {
    const call = currentCall.getStore();
    ran(call);
    const response = await original(...args).finally(woken);
    if (call) notify(["ran", call.id, 0]);
    if (response.headers.has(UNREACHED_HEADER)) throw new TypeError(`fetch failed: ${await response.text()}`);
    onResponse(response);
    return response;
  };
}
