import type { EgressPolicy } from "../../model/host-rules.ts";
import type { Logger } from "../../model/log.ts";
import type { SiteFunction } from "../../model/site.ts";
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
  #functions: readonly SiteFunction[] = [];
  #feeds = new Map<string, Feed>();
  #surplus = new Set<Feed>();

  constructor(parts: RosterParts) {
    const { shared } = parts;
    this.#parts = parts;
    this.#folder =
      shared && new ResourceFolder({ ...parts, path: shared.resources, wanted: () => this.#wanted(shared) });
  }

  /** To be called when a component, a policy or what is served has changed. */
  async update(functions = this.#functions): Promise<void> {
    this.#functions = functions;
    const feeds = feedsOf(functions, this.#parts.store.components);
    this.#feeds = new Map(feeds.map((feed) => [feed.consumer, feed]));
    this.#surplus = new Set(surplusOf(feeds));
    await this.#folder?.update();
  }

  feed(consumer: string): Feed | undefined {
    return this.#feeds.get(consumer);
  }

  feedsIn(org: string): Feed[] {
    return [...this.#feeds.values().filter((feed) => feed.component.org === org)];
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
