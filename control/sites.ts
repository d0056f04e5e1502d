import type { Project } from "../model/api.ts";
import { messageOf } from "../model/errors.ts";
import type { Logger } from "../model/log.ts";
import { ENVIRONMENTS } from "../model/names.ts";
import { type Placement, type Revision, revisionOf } from "../model/revision.ts";
import { type Site, type SiteFunction, siteOf } from "../model/site.ts";
import type { FunctionSnapshot } from "../model/snapshot.ts";
import { type DeploymentRow, snapshotOf } from "../store/deployments.ts";
import type { Store } from "../store/store.ts";

/** The gateway's routes, as the control plane sees them. */
export interface Sites {
  sites(): Site[];
  sitesOf(org: string): Site[];
  find(placement: Omit<Placement, "org">): Site | undefined;
  workersNamed(scope: Omit<Placement, "project">, name: string): SiteFunction[];
  claimantsOf(host: string): SiteFunction[];
  set(sites: readonly Site[]): void;
  delete(project: string): void;
}

/** What a project's environments point at. A damaged snapshot fails its own site and no other. */
export async function storedSites(store: Store, project: Project, logger: Logger): Promise<Site[]> {
  const sites: Site[] = [];
  for (const environment of ENVIRONMENTS) {
    const id = project[environment];
    const row = id === null ? undefined : await store.deployments.find(project.name, id);
    if (!row) continue;
    const placement = { org: project.org, project: project.name, environment };
    try {
      sites.push(siteOf(placement, snapshotOf(row), store.orgs.get(project.org).policy.hosts, id));
    } catch (error) {
      logger.error(
        { ...placement, cause: messageOf(error) },
        "A stored deployment is damaged and is not served",
      );
      sites.push({ ...siteOf(placement, { functions: [] }, [], id), isDamaged: true });
    }
  }
  return sites;
}

/** Every revision that these deployments could have put on a runner, by id. */
export function revisionsIn(org: string, rows: readonly DeploymentRow[]): Map<string, Revision> {
  const revisions = rows.flatMap((row) =>
    functionsIn(row).flatMap((fn) =>
      ENVIRONMENTS.map((environment) => revisionOf({ org, project: row.project, environment }, fn)),
    ),
  );
  return new Map(revisions.map((revision) => [revision.id, revision]));
}

/** None for a deployment that failed or is damaged. */
export function functionsIn(row: DeploymentRow): FunctionSnapshot[] {
  try {
    return snapshotOf(row).functions;
  } catch {
    return [];
  }
}

export function revisionsOf(site: Site | undefined): Revision[] {
  return site?.functions.map((fn) => fn.revision) ?? [];
}
