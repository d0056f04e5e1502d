import type { Dispatcher } from "undici";

/** A client certificate or an authority that has been rotated is in use after this long at the latest. */
const KEPT_MS = 60_000;

/**
 * Kubernetes' client makes a dispatcher for each request, from the credentials of that moment, and each would have a TLS
 * handshake of its own. This keeps one for a while. Those that are passed over have not connected, and need no closing.
 */
export class ApiConnections {
  #kept: { dispatcher: Dispatcher; until: number } | undefined;

  choose(fresh: Dispatcher | undefined): Dispatcher | undefined {
    if (this.#kept && this.#kept.until <= performance.now()) this.drop();
    this.#kept ??= fresh && { dispatcher: fresh, until: performance.now() + KEPT_MS };
    return this.#kept?.dispatcher;
  }

  /** The next request connects anew. Those under way finish. */
  drop(): void {
    this.#kept?.dispatcher.close().catch(() => {});
    this.#kept = undefined;
  }
}
