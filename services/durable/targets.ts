import { LRUCache } from "lru-cache";
import { nameOf } from "../../model/durable.ts";
import type { Gateway } from "../../model/internal-call.ts";
import { addressOf, type PromiseRecord, TAGS } from "../../model/resonate.ts";
import { type Placement, placementKey } from "../../model/revision.ts";
import { type SiteFunction, siteOf } from "../../model/site.ts";
import { type Deployments, snapshotOf } from "../../store/deployments.ts";

/** Where Resonate's SDK sends what names no target. */
const DEFAULT_GROUP = "default";
const KEPT_FUNCTIONS = 10_000;

/**
 * The function that works on a promise, unless that is for a worker that polls. A function's group is its name, and
 * it passes on what only another one exports.
 */
export function workerOf(
  functions: readonly SiteFunction[],
  promise: Pick<PromiseRecord, "param" | "tags">,
): SiteFunction | undefined {
  const address = addressOf(promise.tags[TAGS.target] ?? "");
  if (!address || address.pid !== undefined) return undefined;
  const named = functions.find(({ revision }) => revision.durable && revision.function === address.group);
  if (!named && address.group !== DEFAULT_GROUP) return undefined;
  return exporterOf(functions, nameOf(promise) ?? "", address.group) ?? named;
}

export function exporterOf(
  functions: readonly SiteFunction[],
  name: string,
  preferred?: string,
): SiteFunction | undefined {
  const exporters = functions.filter(({ revision }) => revision.durable?.includes(name));
  return exporters.find(({ revision }) => revision.function === preferred) ?? exporters[0];
}

/** The functions of the deployments that runs began on. */
export class Versions {
  readonly #deployments: Deployments;
  readonly #gateway: Gateway;
  readonly #known = new LRUCache<string, readonly SiteFunction[]>({
    maxSize: KEPT_FUNCTIONS,
    sizeCalculation: (functions) => functions.length + 1,
  });

  constructor(deployments: Deployments, gateway: Gateway) {
    this.#deployments = deployments;
    this.#gateway = gateway;
  }

  active(placement: Placement): SiteFunction[] {
    return this.#gateway.functionsIn(placement).filter((fn) => fn.revision.durable);
  }

  /** A run that began before the environment's first deployment has none of its own. */
  async of(placement: Placement, deployment: string | null): Promise<readonly SiteFunction[]> {
    if (deployment === null) return this.active(placement);
    const key = `${placementKey(placement)}/${deployment}`;
    const known = this.#known.get(key);
    if (known) return known;
    const row = await this.#deployments.find(placement.project, deployment);
    if (!row) return this.active(placement);
    const functions = siteOf(placement, snapshotOf(row), []).functions.filter((fn) => fn.revision.durable);
    this.#known.set(key, functions);
    return functions;
  }
}
