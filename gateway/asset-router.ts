/** Chooses between a Worker and the site of its assets. That comes before admission, so a request is one call. */
import { setTimeout as sleep } from "node:timers/promises";
import { LoamsError } from "../model/errors.ts";
import type { Revision } from "../model/revision.ts";
import type { SiteFunction } from "../model/site.ts";
import type { InvocationRequest } from "../runners/runner.ts";
import { notProvisioned, type Places } from "./attempts.ts";

type RequestHead = Pick<InvocationRequest, "method" | "target" | "headers">;

/** What the gateway needs of the place where assets are served. */
export interface AssetSites {
  /** Whether the site answers the request itself. Undefined if it is not deployed there. */
  takes(site: Revision, request: RequestHead): Promise<boolean> | undefined;
}

export class AssetRouter {
  readonly #sites: AssetSites;
  readonly #places: Pick<Places, "provision">;

  constructor(sites: AssetSites, places: Pick<Places, "provision">) {
    this.#sites = sites;
    this.#places = places;
  }

  /** Rejects if the site can't be asked, since a guess might show what the Worker guards. */
  async destinationOf(fn: SiteFunction, request: RequestHead): Promise<SiteFunction> {
    const { assets } = fn;
    if (!assets) return fn;
    const takes =
      this.#sites.takes(assets.revision, request) ?? this.#onceProvisioned(assets.revision, request);
    return (await takes) ? assets : fn;
  }

  async #onceProvisioned(site: Revision, request: RequestHead): Promise<boolean> {
    const done = new AbortController();
    const late = sleep(site.limits.wall_ms, undefined, { signal: done.signal }).then(() => {
      throw new LoamsError("TIMEOUT", "The Worker's assets were not ready within their wall_ms limit");
    });
    await Promise.race([this.#places.provision(site).catch(notProvisioned), late]).finally(() =>
      done.abort(),
    );
    return this.#sites.takes(site, request) ?? notProvisioned();
  }
}
