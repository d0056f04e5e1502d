import { hostMatches } from "./host-rules.ts";
import { burstOf, functionKey, type Placement, type Revision, revisionOf } from "./revision.ts";
import type { Snapshot } from "./snapshot.ts";
import type { Subscription } from "./subscription.ts";
import type { Collection } from "./typed/collection.ts";
import { type Endpoint, endpointPrefix } from "./typed/endpoint.ts";
import type { NamedQuery } from "./typed/query.ts";
import type { Schedule } from "./typed/schedule.ts";
import type { Signature } from "./typed/signature.ts";

/** A deployment as one environment serves it. */
export interface Site extends Placement {
  /** Its id, once it has one. */
  readonly deployment: string | null;
  readonly functions: readonly SiteFunction[];
  readonly endpoints: ReadonlyMap<string, Endpoint>;
  /** Also those that tick only in the other environment. */
  readonly schedules: ReadonlyMap<string, Schedule>;
  readonly collections: ReadonlyMap<string, Collection>;
  readonly queries: ReadonlyMap<string, NamedQuery>;
  /** The stored snapshot did not pass validation, so it has no functions. */
  readonly isDamaged: boolean;
}

export interface SiteFunction {
  /** The same for all revisions of a function in an environment. */
  readonly key: string;
  readonly revision: Revision;
  /** The same revision on its burst runner, if it has one. */
  readonly burst: Revision | undefined;
  readonly public: boolean;
  readonly hosts: readonly string[];
  readonly subscriptions: readonly Subscription[];
  readonly typed?: Signature | undefined;
  /** The site that holds a Worker's assets, of the same deployment. */
  readonly assets?: SiteFunction | undefined;
}

export interface SiteEndpoint {
  readonly site: Site;
  readonly name: string;
  readonly endpoint: Endpoint;
  /** Of its URLs. */
  readonly prefix: string;
}

/** What routes no longer lead to, and what they lead to now. A replaced site is gone, and its heir has come. */
export interface SiteChange {
  readonly gone: readonly Site[];
  readonly come: readonly Site[];
}

export function functionsOf(sites: readonly Site[]): SiteFunction[] {
  return sites.flatMap((site) => site.functions);
}

/** Those of `gone` that have no heir in `come`. */
export function leftOut<T>(gone: readonly T[], come: readonly T[], keyOf: (it: T) => string): T[] {
  const heirs = new Set(come.map(keyOf));
  return gone.filter((it) => !heirs.has(keyOf(it)));
}

export function endpointsOf(site: Site): SiteEndpoint[] {
  return [...site.endpoints].map(([name, endpoint]) => ({
    site,
    name,
    endpoint,
    prefix: endpointPrefix(site, name, endpoint),
  }));
}

/** Claimed hosts lead to production, and only while the org's `grants` cover them. */
export function siteOf(
  placement: Placement,
  snapshot: Omit<Snapshot, "format" | "project">,
  grants: readonly string[],
  deployment: string | null = null,
): Site {
  const { org, project, environment } = placement;
  const alone = snapshot.functions.map((fn) => {
    const revision = revisionOf(placement, fn);
    return {
      key: functionKey(revision),
      revision,
      burst: burstOf(revision),
      public: fn.public,
      subscriptions: fn.subscriptions ?? [],
      typed: fn.typed,
      hosts: environment === "production" ? fn.hosts.filter((host) => isGranted(grants, host)) : [],
    };
  });
  const functions = alone.map((fn) => {
    const site = fn.revision.worker?.assets?.site;
    return site === undefined ? fn : { ...fn, assets: alone.find((it) => it.revision.function === site) };
  });
  return {
    org,
    project,
    environment,
    deployment,
    functions,
    isDamaged: false,
    endpoints: new Map(Object.entries(snapshot.endpoints ?? {})),
    schedules: new Map(Object.entries(snapshot.schedules ?? {})),
    collections: new Map(Object.entries(snapshot.collections ?? {})),
    queries: new Map(Object.entries(snapshot.queries ?? {})),
  };
}

export function functionOf(site: Site, name: string): SiteFunction | undefined {
  return site.functions.find((fn) => fn.revision.function === name);
}

export function isGranted(grants: readonly string[], host: string): boolean {
  return grants.some((grant) => hostMatches(grant, host));
}
