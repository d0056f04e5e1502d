import { hostMatches } from "./host-rules.ts";
import { burstOf, functionKey, type Placement, type Revision, revisionOf } from "./revision.ts";
import type { Snapshot } from "./snapshot.ts";
import type { Subscription } from "./subscription.ts";

/** A deployment as one environment serves it. */
export interface Site extends Placement {
  readonly functions: readonly SiteFunction[];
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
}

/** Claimed hosts lead to production, and only while the org's `grants` cover them. */
export function siteOf(placement: Placement, snapshot: Snapshot, grants: readonly string[]): Site {
  const { org, project, environment } = placement;
  const functions = snapshot.functions.map((fn) => {
    const revision = revisionOf(placement, fn);
    return {
      key: functionKey(revision),
      revision,
      burst: burstOf(revision),
      public: fn.public,
      subscriptions: fn.subscriptions ?? [],
      hosts: environment === "production" ? fn.hosts.filter((host) => isGranted(grants, host)) : [],
    };
  });
  return { org, project, environment, functions, isDamaged: false };
}

export function isGranted(grants: readonly string[], host: string): boolean {
  return grants.some((grant) => hostMatches(grant, host));
}
