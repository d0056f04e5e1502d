import { TOKEN_HEADER } from "../../model/services-protocol.ts";
import { type Ask, askWith } from "../env/ask.ts";
import { destinationOf, type FindAccess } from "./access.ts";

/** To be made before `fetch` is wrapped, since `network.allow` has no say in it. */
export function askRemotely(find: FindAccess): Ask {
  const { fetch } = globalThis;
  return askWith(async (asked, init) => {
    const { origin, path, token } = await destinationOf(find, asked);
    init.headers.set(TOKEN_HEADER, token);
    return fetch(origin.origin + path, Object.assign(init, { duplex: "half" }));
  });
}
