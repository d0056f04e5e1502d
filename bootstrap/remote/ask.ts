import { TOKEN_HEADER } from "../../model/services-protocol.ts";
import type { Ask } from "../env/ask.ts";
import { askWith } from "../env/ask-with.ts";
import { destinationOf, type FindAccess } from "./access.ts";
import { Turns } from "./turns.ts";

/** What the server answers by itself. A call, or a body that streams, may wait for further requests. */
const STORAGE = /^\/(?:kv|buckets|v1\.0\/(?:state|publish))\//;

/** To be made before `fetch` is wrapped, since `network.allow` has no say in it. */
export function askRemotely(find: FindAccess): Ask {
  const { fetch } = globalThis;
  const turns = new Turns();
  async function send(asked: string, init: RequestInit & { headers: Headers }): Promise<Response> {
    const { origin, path, token } = await destinationOf(find, asked);
    init.headers.set(TOKEN_HEADER, token);
    return fetch(origin.origin + path, Object.assign(init, { duplex: "half" }));
  }
  return askWith((asked, init) =>
    STORAGE.test(asked) && !(init.body instanceof ReadableStream)
      ? turns.take(() => send(asked, init))
      : send(asked, init),
  );
}
