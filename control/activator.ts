/**
 * Puts a snapshot in service. It goes one way: check it, make every revision ready, move one pointer in one
 * transaction, switch the routes, then clear away what is left over.
 * Until the pointer has moved nothing has changed, whatever fails and wherever the server dies.
 */
import type { Placement, Revision } from "../model/revision.ts";
import { type Site, siteOf } from "../model/site.ts";
import type { Snapshot } from "../model/snapshot.ts";
import type { Authorizer } from "../services/identity/guard.ts";
import type { Secrets } from "../services/secrets/secrets.ts";
import type { QueryMode } from "../services/typed/queries.ts";
import type { Store } from "../store/store.ts";
import { checkCallbacks } from "./callback-checks.ts";
import { checkSite } from "./checks.ts";
import { checkSecretsAllowed } from "./policy-checks.ts";
import type { Provisioner } from "./provisioner.ts";
import { checkQueries } from "./query-checks.ts";
import type { Routing } from "./routing.ts";
import { checkSecrets } from "./secret-checks.ts";
import { revisionsOf, type Sites } from "./sites.ts";
import type { Tidier } from "./tidier.ts";
import { bindingWarnings, checkRenamings } from "./worker-checks.ts";

export interface ActivatorParts {
  store: Store;
  provisioner: Provisioner;
  secrets: Secrets;
  authorizer: Authorizer;
  sites: Sites;
  routing: Routing;
  tidier: Tidier;
  /** Lets revisions call the services before a route leads to them. Returns the way to end that. */
  readying(revisions: readonly Revision[]): () => void;
  servicesUrlOf(runner: string): string | undefined;
  queryMode: QueryMode;
}

export interface Activated {
  id: string;
  site: Site;
  warnings: string[];
}

export class Activator {
  readonly #parts: ActivatorParts;

  constructor(parts: ActivatorParts) {
    this.#parts = parts;
  }

  /** The caller holds the project's lock, and `lost` is that lock's. `movePointer` gives the deployment's id. */
  async activate(
    placement: Placement,
    snapshot: Snapshot,
    lost: AbortSignal,
    movePointer: () => Promise<string>,
  ): Promise<Activated> {
    const { store, sites, provisioner, routing, tidier, readying } = this.#parts;
    const before = revisionsOf(sites.find(placement));
    const planned = this.#checkedSite(placement, snapshot);
    const warnings = await this.#review(planned);
    const wanted = revisionsOf(planned);
    const endReadying = readying(wanted);
    try {
      await provisioner.ready(wanted);
      await store.indexes.build(store.orgs.get(placement.org), planned);
      return await routing.switch(lost, async () => {
        // The org's policy may have changed meanwhile, or another project have claimed a host.
        const checked = this.#checkedSite(placement, snapshot);
        const id = await movePointer();
        const site = { ...checked, deployment: id };
        sites.set([site]);
        return { id, site, warnings };
      });
    } finally {
      endReadying();
      if (!lost.aborted) await tidier.afterChange(placement, [...before, ...wanted]);
    }
  }

  #checkedSite(placement: Placement, snapshot: Snapshot): Site {
    const { store, sites, provisioner } = this.#parts;
    const { policy } = store.orgs.get(placement.org);
    const site = siteOf(placement, snapshot, policy.hosts);
    checkSite(site, snapshot, {
      policy,
      runners: [...provisioner.runners.keys()],
      claimantsOf: (host) => sites.claimantsOf(host),
    });
    return site;
  }

  /** Throws what forbids it, and returns what only deserves a warning. */
  async #review(planned: Site): Promise<string[]> {
    const { store, sites, provisioner, secrets, authorizer, queryMode } = this.#parts;
    checkRenamings(planned, sites.find(planned));
    const unreviewed = await checkQueries(planned, queryMode, store);
    await checkSecretsAllowed(planned, authorizer);
    await checkSecrets(planned, secrets);
    return [
      ...(await checkCallbacks(planned, { ...this.#parts, runners: provisioner.runners })),
      ...unreviewed,
      ...bindingWarnings(planned, sites),
    ];
  }
}
