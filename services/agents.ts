import type { Dispatcher } from "undici";
import { destinationOf, mayBePrivate } from "../model/host-rules.ts";
import type { DoorOptions } from "./door.ts";
import { upstreams } from "./upstreams.ts";

/** Connections that the server makes on an org's word. They go only where the org's functions could. */
export class Agents {
  readonly #egress: DoorOptions;
  /** At most two for each org. */
  readonly #agents = new Map<string, Dispatcher>();

  constructor(egress: DoorOptions) {
    this.#egress = egress;
  }

  /** Throws an `EgressRefusal` unless both `allow` and the org's policy let the URL through. */
  to(url: URL, org: string, allow: readonly string[]): Dispatcher {
    const { policyOf, resolverOf, sockets } = this.#egress;
    const isPrivate = mayBePrivate(allow, policyOf(org), destinationOf(url));
    const key = `${org}/${isPrivate}`;
    const agent =
      this.#agents.get(key) ??
      upstreams({
        resolve: resolverOf(org),
        sockets: { take: () => sockets.take(org), give: () => sockets.give(org) },
        mayBePrivate: isPrivate,
      });
    this.#agents.set(key, agent);
    return agent;
  }

  async close(): Promise<void> {
    await Promise.all(this.#agents.values().map((agent) => agent.destroy()));
  }
}
