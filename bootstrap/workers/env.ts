/** Turns a function's `env` into the one that its Wrangler config describes. */
import { PLAN_VAR, type Plan, RPC_HEADER, URL_HEADER, WORKER_PATHS } from "../../model/workers/protocol.ts";
import { type Ask, askOf } from "../env/ask.ts";
import { memberOf } from "./rpc.ts";

const MOST_REDIRECTS = 20;

/** Awaiting or printing a binding must not be taken for a call. */
const NO_METHODS = new Set(["then", "toJSON", "constructor", "connect"]);

export function applyPlan(env: object): Plan {
  const plan: Plan = JSON.parse(Reflect.get(env, PLAN_VAR));
  const { json_vars = [], stores = {}, services, assets, version_binding, version } = plan;
  const ask = askOf(env);
  const bindings = [
    ...json_vars.map((name) => [name, parsed(Reflect.get(env, name))]),
    ...Object.entries(stores).map(([name, store]) => [name, Reflect.get(env, store)]),
    ...services.map((name) => [name, serviceOf(ask, name)]),
    ...(assets?.binding ? [[assets.binding, { fetch: fetcherOf(ask, assets.binding) }]] : []),
    ...(version_binding ? [[version_binding, { id: version, tag: "", timestamp: "" }]] : []),
  ];
  for (const name of [PLAN_VAR, ...Object.values(stores)]) Reflect.deleteProperty(env, name);
  if ("process" in globalThis) Reflect.deleteProperty(process.env, PLAN_VAR);
  Object.assign(env, Object.fromEntries(bindings));
  return plan;
}

/** A secret, or a var of `loams.toml`, may have taken its place. */
function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function serviceOf(ask: Ask, binding: string): object {
  const post = (body: string): Promise<Response> =>
    ask(`${WORKER_PATHS.bindings}/${binding}`, { method: "POST", headers: { [RPC_HEADER]: "1" }, body });
  return new Proxy(
    { fetch: fetcherOf(ask, binding) },
    {
      get(target, name) {
        if (typeof name === "symbol" || name in target || NO_METHODS.has(name))
          return Reflect.get(target, name);
        return memberOf(post, [name]);
      },
    },
  );
}

function fetcherOf(ask: Ask, binding: string): typeof fetch {
  const send = async (request: Request, redirects: number): Promise<Response> => {
    const { url, method, body, signal } = request;
    if (request.headers.get("upgrade")?.toLowerCase() === "websocket")
      throw new TypeError(`Loams carries no WebSocket through a binding such as ${binding}`);
    const headers = new Headers(request.headers);
    headers.set(URL_HEADER, url);
    // Node would ask for an encoding by itself, which the client that gets the answer may not know.
    if (!headers.has("accept-encoding")) headers.set("accept-encoding", "identity");
    const response = await ask(`${WORKER_PATHS.bindings}/${binding}`, { method, headers, body, signal });
    const next = request.redirect === "follow" && redirectOf(request, response);
    if (!next) return Object.defineProperty(response, "url", { value: url });
    await response.body?.cancel();
    if (redirects === MOST_REDIRECTS) throw new TypeError("Too many redirects");
    return send(next, redirects + 1);
  };
  return async (input, init) => send(new Request(input, init), 0);
}

/** A body that has been streamed can't be sent again, so such a redirect is the answer. */
function redirectOf(
  { url, method, headers, body, signal }: Request,
  response: Response,
): Request | undefined {
  const location = response.headers.get("location");
  const becomesGet = response.status === 303 || (method === "POST" && [301, 302].includes(response.status));
  const isFollowed = becomesGet || ([301, 302, 307, 308].includes(response.status) && body === null);
  if (location === null || !isFollowed) return undefined;
  // Under a path URL a redirect is written for the client, with a prefix that a binding's paths lack.
  const prefix = headers.get("x-forwarded-prefix") ?? "";
  const to = new URL(location.startsWith(`${prefix}/`) ? location.slice(prefix.length) : location, url);
  const next = new Request(to, { method: becomesGet ? "GET" : method, headers, signal });
  next.headers.delete("content-length");
  return next;
}
