import { destinationOf, type EgressPolicy, mayBePrivate } from "../../model/host-rules.ts";
import { ACCEPT_ENCODING } from "../encoding.ts";

/**
 * Has `fetch` refuse what it would refuse on a node, so that a function behaves the same in both places.
 * This is advice and no wall: in Lambda, code can open sockets of its own.
 */
export function checkFetch(
  allow: readonly string[],
  policy: () => EgressPolicy,
  isOwn?: (url: URL) => boolean,
): void {
  const original = globalThis.fetch;
  globalThis.fetch = async function fetch(input, init): Promise<Response> {
    const request = new Request(input, init);
    const url = new URL(request.url);
    try {
      if (url.protocol.startsWith("http") && !isOwn?.(url)) mayBePrivate(allow, policy(), destinationOf(url));
    } catch (refusal) {
      throw new TypeError(`fetch failed: ${refusal instanceof Error ? refusal.message : refusal}`);
    }
    request.headers.set("accept-encoding", ACCEPT_ENCODING);
    return original(request);
  };
}
