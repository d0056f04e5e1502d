import { SCHEME_HEADER } from "../../model/instance-protocol.ts";
import { CACHE_NAME_HEADER } from "../../model/workers/cache.ts";
import { keepAsFetched, withEncodedBody } from "../encoding.ts";
import { waitingFor } from "./stores.ts";

interface Cache {
  match(key: unknown, options?: unknown): Promise<Response | undefined>;
  put(key: unknown, response: unknown): Promise<void>;
  delete(key: unknown, options?: unknown): Promise<boolean>;
}

declare const caches: { default: Cache };

/** Makes the calls of every cache points of progress, and holds them to the platform's rule for compressed bodies. */
export function watchCaches(): void {
  const prototype: Cache = Object.getPrototypeOf(caches.default);
  const { match, put, delete: remove } = prototype;
  prototype.match = async function (key, options) {
    const response = await waitingFor(() => match.call(this, asSent(key), options));
    if (response) keepAsFetched(response);
    return response;
  };
  prototype.put = function (key, response) {
    // workerd would compress again what a framework has gzipped. Brotli can't be told by its bytes, and is left to it.
    const isGzip = response instanceof Response && response.headers.get("content-encoding") === "gzip";
    return waitingFor(() => put.call(this, asSent(key), isGzip ? withEncodedBody(response) : response));
  };
  prototype.delete = function (key, options) {
    return waitingFor(() => remove.call(this, asSent(key), options));
  };
}

/** workerd sends a key's URL without its scheme, and a redirect that is kept for `http:` must not answer `https:`. */
function asSent(key: unknown): Request {
  const { url, method, headers } = key instanceof Request ? key : new Request(String(key));
  const sent = new Request(url, { method, headers });
  sent.headers.set(SCHEME_HEADER, /^https:/i.test(url) ? "https" : "http");
  // A key is often a visitor's own request, which could otherwise lead `caches.default` into a named cache.
  sent.headers.delete(CACHE_NAME_HEADER);
  return sent;
}
