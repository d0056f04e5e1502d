import { resolve } from "node:path";
import { Agent, Dispatcher1Wrapper, setGlobalDispatcher } from "undici";
import { INSTANCE_PATHS, SCHEME_HEADER } from "../../model/instance-protocol.ts";
import { ACCEPT_ENCODING } from "../encoding.ts";
import { type Ask, DOOR_ORIGIN } from "../env/ask.ts";
import { askWith } from "../env/ask-with.ts";

/** To be made before `fetch` is wrapped. */
export function askThroughDoor(): Ask {
  const { fetch } = globalThis;
  const socketPath = resolve(INSTANCE_PATHS.services);
  const dispatcher = new Dispatcher1Wrapper(
    new Agent({ connect: { socketPath }, headersTimeout: 0, bodyTimeout: 0 }),
  );
  return askWith((path, init) =>
    fetch(DOOR_ORIGIN + path, Object.assign(init, { dispatcher, duplex: "half" })),
  );
}

/** Sends every `fetch` through the instance's door, as workerd does. */
export function fetchThroughDoor(): void {
  const socketPath = resolve(INSTANCE_PATHS.door);
  const agent = new Agent({ connect: { socketPath }, headersTimeout: 0, bodyTimeout: 0 });
  setGlobalDispatcher(
    agent.compose((dispatch) => (options, handler) => {
      const { host, protocol } = new URL(String(options.origin));
      const own = { host, [SCHEME_HEADER]: protocol.slice(0, -1), "accept-encoding": ACCEPT_ENCODING };
      const given = Object.entries(options.headers ?? {}).filter(([name]) => !(name.toLowerCase() in own));
      const headers = { ...Object.fromEntries(given), ...own };
      return dispatch({ ...options, origin: "http://door", headers }, handler);
    }),
  );
}
