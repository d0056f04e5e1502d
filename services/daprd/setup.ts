/** What an org's admins do to its components. */
import { randomBytes } from "node:crypto";
import {
  type AddedComponent,
  AllowedKeys,
  type AttachedDaprd,
  CATEGORY_BY_KIND,
  Component,
  type ComponentKind,
  type ComponentState,
  type ComponentStatus,
  HTTP_BINDING,
  type Metadata,
  type NewComponent,
  type NewOwnDaprd,
  type OwnDaprd,
  type OwnDaprdFiles,
} from "../../model/components.ts";
import { LoamsError } from "../../model/errors.ts";
import { destinationOf } from "../../model/host-rules.ts";
import type { Environment } from "../../model/names.ts";
import { invalid, parseAs } from "../../model/problems.ts";
import { AWS_STORE } from "../../model/secrets.ts";
import { Serial } from "../../model/serial.ts";
import { OWN } from "../../model/services-protocol.ts";
import type { StoredComponent } from "../../store/components.ts";
import type { Store } from "../../store/store.ts";
import { HttpMetadata } from "../bindings/http-request.ts";
import { type AdmissionParts, admit, endpointOf } from "./admission.ts";
import type { DaprdClient } from "./client.ts";
import { daprdNameOf } from "./names.ts";
import { componentYaml, configurationYaml, ownMetadata, subscriptionYaml } from "./resources.ts";
import type { Roster } from "./roster.ts";

interface SetupParts extends AdmissionParts {
  store: Pick<Store, "components" | "ownDaprds">;
  roster: Roster;
  client: DaprdClient;
  /** What was read from an org's secret stores may no longer hold. */
  onStoresChanged(org: string): void;
}

export interface Named {
  kind: ComponentKind;
  name: string;
  environment?: Environment | undefined;
}

export class ComponentSetup {
  readonly #parts: SetupParts;
  readonly #changes = new Serial();

  constructor(parts: SetupParts) {
    this.#parts = parts;
  }

  /** Replaces one of the same name. It goes to the org's own daprd if there is one. */
  add(org: string, asked: NewComponent): Promise<AddedComponent> {
    return this.#changes.run(org, async () => {
      const { kind, name, metadata, keys = [] } = asked;
      if (kind === "secret-store" ? name === OWN.secrets || name === AWS_STORE : name === OWN.pubsub)
        throw invalid("", [{ path: ["name"], cause: `"${name}" is built in; choose another` }]);
      if ((kind === "secret-store") !== keys.length > 0)
        throw invalid("", [
          { path: ["keys"], cause: "a secret store, and nothing else, lists the keys that may be read" },
        ]);
      const category = `${CATEGORY_BY_KIND[kind]}.`;
      const typed = asked.type.toLowerCase();
      const type = typed.startsWith(category) ? typed : category + typed;
      const own = this.#parts.store.ownDaprds.find(org);
      const runs_in = type === HTTP_BINDING ? "loams" : own ? "own" : "shared";
      if (runs_in === "loams") parseAs(HttpMetadata, metadata, "metadata");
      const endpoints = runs_in === "shared" ? await admit(this.#parts, org, type, metadata) : [];

      const draft = { ...slotOf(org, asked), kind, type, runs_in, keys, endpoints } as const;
      const component = await this.#put(draft, runs_in === "own" ? {} : metadata);
      const status = this.#statusOf(component, new Set());
      if (!own || runs_in !== "own") return status;
      return {
        ...status,
        yaml: componentYaml(status.daprd_name, type, ownMetadata(component, metadata), own.app_id),
      };
    });
  }

  allow(org: string, name: string, change: { allow: string[]; deny: string[] }): Promise<ComponentStatus> {
    return this.#changes.run(org, async () => {
      const old = this.#get(org, { kind: "secret-store", name });
      const keys = [...new Set([...old.keys, ...change.allow]).difference(new Set(change.deny))];
      const draft = { ...old, keys: parseAs(AllowedKeys, keys, "The store's keys") };
      return this.#statusOf(await this.#put(draft, this.#parts.store.components.metadataOf(old)), new Set());
    });
  }

  delete(org: string, named: Named): Promise<Component> {
    return this.#changes.run(org, async () => {
      const component = this.#get(org, named);
      await this.#parts.store.components.delete(component);
      await this.#changed(component);
      return Component.parse(component);
    });
  }

  async list(org: string): Promise<ComponentStatus[]> {
    const { store, client } = this.#parts;
    const byHome = Map.groupBy(store.components.list(org), (it) => it.runs_in);
    const lists = byHome.entries().map(async ([runs_in, components]) => {
      const listing =
        runs_in === "loams" ? undefined : await client.listing({ org, runs_in }).catch(() => undefined);
      return components.map((it) => this.#statusOf(it, listing?.loaded));
    });
    return (await Promise.all(lists)).flat();
  }

  attach(org: string, daprd: NewOwnDaprd): Promise<AttachedDaprd> {
    return this.#changes.run(org, async () => {
      await endpointOf(this.#parts, org, destinationOf(new URL(daprd.url)));
      return this.#parts.store.ownDaprds.attach(org, daprd);
    });
  }

  detach(org: string): Promise<OwnDaprd> {
    return this.#changes.run(org, async () => {
      const own = this.#own(org);
      const names = this.#inOwn(org).map((it) => it.name);
      if (names.length > 0)
        throw new LoamsError(
          "CONFLICT",
          `The org's daprd still runs ${names.join(", ")}; delete those first`,
        );
      await this.#parts.store.ownDaprds.detach(org);
      return own;
    });
  }

  #own(org: string): OwnDaprd {
    const own = this.#parts.store.ownDaprds.find(org);
    if (!own)
      throw new LoamsError("NOT_FOUND", "The org has no daprd of its own; `loams daprd attach` names one");
    return own;
  }

  /** All that the org's own daprd needs beside its Components. */
  filesOf(org: string): OwnDaprdFiles {
    const own = this.#own(org);
    const subscriptions = this.#parts.roster
      .feedsIn(org)
      .filter(({ component, topic }) => component.runs_in === "own" && topic)
      .map((feed) => subscriptionYaml(daprdNameOf(feed.component), feed, own.app_id));
    return {
      ...own,
      configuration: configurationYaml(this.#inOwn(org)),
      subscriptions: subscriptions.join("---\n"),
    };
  }

  #inOwn(org: string): StoredComponent[] {
    return this.#parts.store.components.list(org).filter((it) => it.runs_in === "own");
  }

  #get(org: string, named: Named): StoredComponent {
    const slot = slotOf(org, named);
    const component = this.#parts.store.components.find(slot);
    if (component?.kind === named.kind) return component;
    const where = slot.environment ? ` in ${slot.environment}` : "";
    throw new LoamsError("NOT_FOUND", `There is no ${named.kind.replace("-", " ")} "${named.name}"${where}`);
  }

  async #put(
    draft: Omit<StoredComponent, "id" | "created_at">,
    metadata: Metadata,
  ): Promise<StoredComponent> {
    const component = { created_at: new Date().toISOString(), ...draft, id: randomBytes(4).toString("hex") };
    await this.#parts.store.components.put(component, metadata);
    await this.#changed(component);
    return component;
  }

  #changed({ org, kind }: StoredComponent): Promise<void> {
    if (kind === "secret-store") this.#parts.onStoresChanged(org);
    return this.#parts.roster.update();
  }

  #statusOf(component: StoredComponent, loaded: Set<unknown> | undefined): ComponentStatus {
    const daprd_name = daprdNameOf(component);
    return { ...Component.parse(component), daprd_name, state: this.#stateOf(component, daprd_name, loaded) };
  }

  #stateOf(component: StoredComponent, name: string, loaded: Set<unknown> | undefined): ComponentState {
    const { roster } = this.#parts;
    if (component.runs_in === "loams") return "ready";
    if (component.runs_in === "shared" && !roster.admits(component)) return "refused";
    if (!loaded) return "unknown";
    const feeds = component.runs_in === "own" ? [] : roster.feedsIn(component.org);
    const isListening = feeds
      .filter((feed) => feed.component === component)
      .every((feed) => loaded.values().some((it) => String(it).startsWith(`${name}-${feed.consumer}`)));
    return loaded.has(name) && isListening ? "ready" : "not loaded";
  }
}

function slotOf(
  org: string,
  { kind, name, environment }: Named,
): Pick<Component, "org" | "name" | "environment"> {
  if (kind !== "secret-store") return { org, name, environment: environment ?? "development" };
  if (environment)
    throw invalid("", [{ path: ["environment"], cause: "a secret store serves both; leave it out" }]);
  return { org, name, environment: null };
}
