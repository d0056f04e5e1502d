/** Clears away what a change to a project has left over. */
import type { Project } from "../model/api.ts";
import type { Logger } from "../model/log.ts";
import type { Placement, Revision } from "../model/revision.ts";
import type { Store } from "../store/store.ts";
import type { Provisioner } from "./provisioner.ts";
import { revisionsIn, revisionsOf, type Sites } from "./sites.ts";

interface TidierParts {
  store: Store;
  sites: Sites;
  provisioner: Provisioner;
  keepDeployments: number;
  /** How long an artifact that no deployment names is kept, for a deploy that is under way. */
  artifactGraceMs: number;
  logger: Logger;
}

export class Tidier {
  readonly #parts: TidierParts;

  constructor(parts: TidierParts) {
    this.#parts = parts;
  }

  /** Of `touched`, retires what is not served and undeploys what is not kept. A failure here fails no change. */
  async afterChange(placement: Placement, touched: Revision[]): Promise<void> {
    const { store, sites, provisioner, keepDeployments, logger } = this.#parts;
    const { org, project } = placement;
    try {
      const served = new Set(revisionsOf(sites.find(placement)).map((revision) => revision.id));
      provisioner.retire(touched.filter(({ id }) => !served.has(id)));
      await store.indexes.keepOnly(sites.find(placement) ?? { ...placement, collections: new Map() });
      const pruned = revisionsIn(org, await store.deployments.prune(project, keepDeployments));
      const kept = revisionsIn(org, await store.deployments.list(project));
      provisioner.undeploy([...touched, ...pruned.values()].filter(({ id }) => !kept.has(id)));
      await this.collectArtifacts(org);
    } catch (error) {
      logger.error({ err: error, project }, "Old deployments could not be cleared away");
    }
  }

  async afterDeletion(project: Project, revisions: Revision[]): Promise<void> {
    const { store, provisioner } = this.#parts;
    const { org, name } = project;
    provisioner.undeploy(revisions);
    await store.disks.delete({ org, project: name });
    await store.logs.delete(project);
    await store.executions.delete({ org, project: name });
    await store.audit.discharge({ org, project: name });
    await this.collectArtifacts(org);
  }

  /** Of one org, or of all. It never rejects. */
  async collectArtifacts(only?: string): Promise<void> {
    const { store, artifactGraceMs, logger } = this.#parts;
    for (const org of only === undefined ? store.orgs.list().map((it) => it.name) : [only]) {
      await store.artifacts
        .collect(org, new Date(Date.now() - artifactGraceMs))
        .catch((error) => logger.error({ err: error, org }, "Unused artifacts could not be removed"));
    }
  }
}
