import type { EgressPolicy } from "../../model/host-rules.ts";
import type { Logger } from "../../model/log.ts";
import { placementKey } from "../../model/revision.ts";
import { functionsOf, leftOut, type Site, type SiteChange } from "../../model/site.ts";
import type { StoredComponent } from "../../store/components.ts";
import type { Store } from "../../store/store.ts";
import type { ComponentTypes } from "./component-types.ts";
import { type Feed, feedsOf, surplusOf } from "./feeds.ts";
import { type Resource, ResourceFolder } from "./folder.ts";
import { daprdNameOf } from "./names.ts";
import { componentYaml, configurationYaml, sharedMetadata, subscriptionYaml } from "./resources.ts";
import type { SharedDaprd } from "./settings.ts";
import { egressRefusalOf, vet } from "./vetting.ts";

interface RosterParts {
  store: Pick<Store, "orgs" | "components">;
  shared: SharedDaprd | undefined;
  types: ComponentTypes;
  egressOf(org: string): EgressPolicy;
  subscribed(): Promise<Set<unknown>>;
  logger: Logger;
}

/** What each daprd should be running, given the orgs' components, policies and deployments. */
export class Roster {
  readonly #parts: RosterParts;
  readonly #folder: ResourceFolder | undefined;
  /** By org, then by placement. */
  readonly #sites = new Map<string, Map<string, Site>>();
  readonly #feedsByOrg = new Map<string, Feed[]>();
  readonly #feeds = new Map<string, Feed>();
  readonly #surplus = new WeakSet<Feed>();
  #isLoaded = false;

  constructor(parts: RosterParts) {
    const { shared } = parts;
    this.#parts = parts;
    this.#folder =
      shared?.resources === undefined
        ? undefined
        : new ResourceFolder({ ...parts, path: shared.resources, wanted: () => this.#wanted(shared) });
  }

  /** Only the first change, and one to a site that reads from a component, concerns daprd. */
  async serve({ gone, come }: SiteChange): Promise<void> {
    for (const site of leftOut(gone, come, placementKey))
      this.#sites.get(site.org)?.delete(placementKey(site));
    for (const site of come)
      this.#sites.set(
        site.org,
        (this.#sites.get(site.org) ?? new Map<string, Site>()).set(placementKey(site), site),
      );
    const touched = feedsOf(functionsOf([...gone, ...come]), this.#parts.store.components);
    if (this.#isLoaded && touched.length === 0) return;
    this.#isLoaded = true;
    await this.update(new Set(touched.map((feed) => feed.component.org)));
  }

  /** To be called when a component or a policy has changed. */
  async update(orgs: Iterable<string> = this.#sites.keys()): Promise<void> {
    for (const org of orgs) {
      const sites = [...(this.#sites.get(org)?.values() ?? [])];
      const feeds = feedsOf(functionsOf(sites), this.#parts.store.components);
      for (const { consumer } of this.feedsIn(org)) this.#feeds.delete(consumer);
      for (const feed of feeds) this.#feeds.set(feed.consumer, feed);
      for (const feed of surplusOf(feeds)) this.#surplus.add(feed);
      this.#feedsByOrg.set(org, feeds);
    }
    await this.#folder?.update();
  }

  feed(consumer: string): Feed | undefined {
    return this.#feeds.get(consumer);
  }

  feedsIn(org: string): readonly Feed[] {
    return this.#feedsByOrg.get(org) ?? [];
  }

  /** Whether the shared daprd may still run it. The operator can have changed much since it was added. */
  admits({ org, type, endpoints }: StoredComponent): boolean {
    const { store, types, egressOf } = this.#parts;
    const isReachable = endpoints.every((endpoint) => !egressRefusalOf(egressOf(org), endpoint));
    return isReachable && types.has(type) && !store.orgs.get(org).suspended;
  }

  async close(): Promise<void> {
    await this.#folder?.close();
  }

  #wanted({ appId }: SharedDaprd): { resources: Resource[]; configuration: string } {
    const { store, types } = this.#parts;
    const components = store.orgs
      .list()
      .flatMap((org) => store.components.list(org.name))
      .filter((it) => it.runs_in === "shared" && this.admits(it));
    const feeds = Map.groupBy(
      this.#feeds.values().filter((it) => !this.#surplus.has(it)),
      (it) => it.component,
    );

    const resources = components.flatMap((component) => {
      const type = types.get(component.type);
      if (!type) return [];
      const resourceOf = (feed?: Feed): Resource => ({
        name: daprdNameOf(component) + (feed ? `-${feed.consumer}` : ""),
        component(name) {
          const given = store.components.metadataOf(component);
          vet(type, given);
          return componentYaml(
            name,
            component.type,
            sharedMetadata(component, given, type, appId, feed),
            appId,
          );
        },
        subscription: feed?.topic ? (name) => subscriptionYaml(name, feed, appId) : undefined,
      });
      return [resourceOf(), ...(feeds.get(component) ?? []).map(resourceOf)];
    });
    return { resources, configuration: configurationYaml(components) };
  }
}
