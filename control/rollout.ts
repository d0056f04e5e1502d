/** The changes that can be made to a project, one at a time. `activator.ts` carries out those that change what it serves. */
import type { Project } from "../model/api.ts";
import { LoamsError, messageOf } from "../model/errors.ts";
import { LIMITS } from "../model/limits.ts";
import type { Logger } from "../model/log.ts";
import type { Environment } from "../model/names.ts";
import type { Peers } from "../model/peers.ts";
import type { Placement, Revision } from "../model/revision.ts";
import { Serial } from "../model/serial.ts";
import type { Snapshot } from "../model/snapshot.ts";
import { draftOf, NOTHING_TO_SAVE, type SavedVersion } from "../model/typed/draft.ts";
import { type NewDeployment, snapshotOf } from "../store/deployments.ts";
import { projectLock } from "../store/locks.ts";
import type { Saver } from "../store/typed/drafts.ts";
import { type Activated, Activator, type ActivatorParts } from "./activator.ts";
import { redactedLog } from "./build-log.ts";
import { noSuchDeployment, noSuchProject } from "./not-found.ts";
import { functionsIn, revisionsIn, revisionsOf } from "./sites.ts";
import { type FromWorkspace, type Origin, settled } from "./workspace/settle.ts";

export interface RolloutParts extends ActivatorParts {
  peers: Peers;
  logger: Logger;
}

export class Rollout {
  readonly #parts: RolloutParts;
  readonly #activator: Activator;
  readonly #byProject = new Serial();

  constructor(parts: RolloutParts) {
    this.#parts = parts;
    this.#activator = new Activator(parts);
  }

  deploy(deployment: NewDeployment, snapshot: Snapshot, origin: Origin): Promise<Activated> {
    const { store } = this.#parts;
    const { org, project } = deployment;
    return this.#inTurn(project, async (lost) => {
      await this.#admit(deployment, snapshot);
      const workspace = settled(await store.workspaces.find(deployment), snapshot, origin, "deploy");
      let activated: Activated;
      try {
        await store.drafts.save(deployment, draftOf(snapshot));
        const placement = { org, project, environment: "development" } as const;
        activated = await this.#activator.activate(placement, snapshot, lost, async () =>
          store.deployments.addActive(await this.#redacted(deployment), snapshot),
        );
      } catch (error) {
        if (lost.aborted) throw error;
        const cause = error instanceof LoamsError ? messageOf(error) : "The server failed; its log says why";
        const buildLog = `${cause}\n${deployment.buildLog}`.trim().slice(0, LIMITS.buildLogLength);
        await this.#addFailed({ ...deployment, buildLog });
        throw error;
      }
      // Only now, since edits that are being served must stay guarded if the deploy fails.
      if (!lost.aborted) await store.workspaces.put(deployment, workspace);
      return activated;
    });
  }

  /** Makes versions of the typed functions that have changed. Nothing that is served changes. */
  save(saver: Saver, snapshot: Snapshot, origin?: FromWorkspace): Promise<SavedVersion[]> {
    const { store } = this.#parts;
    return this.#inTurn(saver.project, async (lost) => {
      const draft = draftOf(snapshot);
      if (!draft) throw new LoamsError("VALIDATION_ERROR", NOTHING_TO_SAVE);
      await this.#admit(saver, draft);
      if (origin) {
        const workspace = settled(await store.workspaces.find(saver), snapshot, origin, "save");
        lost.throwIfAborted();
        await store.workspaces.put(saver, workspace);
      }
      return store.drafts.save(saver, draft);
    });
  }

  /** Keeps the log of a build that failed on the client. */
  recordFailure(deployment: NewDeployment): Promise<string> {
    return this.#inTurn(deployment.project, async () => {
      await this.#parts.store.projects.claim(deployment.org, deployment.project);
      return this.#addFailed(deployment);
    });
  }

  /** With `expected`, only if development still points at that deployment. */
  release(project: Project, expected?: string): Promise<Activated> {
    const { deployments } = this.#parts.store;
    return this.#change(project, async (lost) => {
      const [id] = await deployments.history(project.name, "development");
      if (id === undefined)
        throw new LoamsError("CONFLICT", "There is nothing to release; run `loams deploy` first");
      if (expected !== undefined && expected !== id)
        throw new LoamsError("CONFLICT", `Development has moved on to ${id}, so nothing was released`);
      return this.#activateStored(project, "production", id, lost, () =>
        deployments.activate(project.name, "production", id),
      );
    });
  }

  rollback(project: Project, environment: Environment, to: string | undefined): Promise<Activated> {
    const { deployments } = this.#parts.store;
    return this.#change(project, async (lost) => {
      const id = to ?? (await deployments.history(project.name, environment))[1];
      if (id === undefined) {
        const remedy = "name one from `loams deployments` with --to";
        throw new LoamsError(
          "CONFLICT",
          `${project.name} has no earlier deployment in ${environment}; ${remedy}`,
        );
      }
      return this.#activateStored(project, environment, id, lost, () =>
        deployments.returnTo(project.name, environment, id),
      );
    });
  }

  /** Calls in flight finish. */
  delete(project: Project): Promise<void> {
    const { store, sites, routing, tidier } = this.#parts;
    const { org, name } = project;
    return this.#change(project, async (lost) => {
      const revisions = revisionsIn(org, await store.deployments.list(name));
      await store.entries.clear(project, () =>
        routing.switch(lost, async () => {
          await store.projects.delete(name, org);
          sites.delete(name);
        }),
      );
      await tidier.afterDeletion(project, [...revisions.values()]);
    });
  }

  servedBy(org: string): Revision[] {
    return this.#parts.sites.sitesOf(org).flatMap(revisionsOf);
  }

  /**
   * The revisions of a project's deployments. Nothing while that can't be told for sure, as during a change here.
   * In a cluster, whoever acts on it must hold the project's lock.
   */
  async keptBy({ org, project }: Pick<Placement, "org" | "project">): Promise<Revision[] | undefined> {
    const { store, logger } = this.#parts;
    if (this.#byProject.has(project)) return undefined;
    const read = async (): Promise<Revision[] | undefined> => {
      const [current] = await store.projects.list({ org, name: project });
      const rows = current ? await store.deployments.list(project) : [];
      const isDamaged = rows.some((row) => row.status !== "failed" && functionsIn(row).length === 0);
      return isDamaged ? undefined : [...revisionsIn(org, rows).values()];
    };
    return this.#byProject
      .run(project, read)
      .catch((err) => void logger.error({ err, project }, "A project's deployments could not be read"));
  }

  idle(): Promise<void> {
    return this.#byProject.idle();
  }

  /**
   * One change to a project at a time, on all servers, and each begins from where the last one ended.
   * Once `lost` has fired another may have begun, so this one must move no pointer.
   */
  #inTurn<T>(project: string, task: (lost: AbortSignal) => Promise<T>): Promise<T> {
    const { store, peers } = this.#parts;
    return this.#byProject.run(project, () =>
      store.locks.run(projectLock(project), (lost) => peers.catchUp().then(() => task(lost))),
    );
  }

  async #admit({ org, project }: Saver, { functions }: Snapshot): Promise<void> {
    const { artifacts, projects } = this.#parts.store;
    const [missing] = await artifacts.missing(
      org,
      functions.map((fn) => fn.version),
    );
    if (missing) throw new LoamsError("VALIDATION_ERROR", `The artifact ${missing} has not been uploaded`);
    await projects.claim(org, project);
    // A node reads as far as the member that asks it, and takes no revision of a project that it does not know.
    await this.#parts.peers.catchUp();
  }

  /** While the change waited its turn, the project may have been deleted and its name taken by another org. */
  #change<T>({ org, name }: Project, task: (lost: AbortSignal) => Promise<T>): Promise<T> {
    return this.#inTurn(name, async (lost) => {
      const [current] = await this.#parts.store.projects.list({ org, name });
      if (!current) throw noSuchProject(name);
      return task(lost);
    });
  }

  async #activateStored(
    { org, name }: Project,
    environment: Environment,
    id: string,
    lost: AbortSignal,
    move: () => Promise<void>,
  ): Promise<Activated> {
    const row = await this.#parts.store.deployments.find(name, id);
    if (!row) throw noSuchDeployment(name, id);
    if (row.status === "failed")
      throw new LoamsError("CONFLICT", `Deployment ${id} failed, so it can't be served`);
    return this.#activator.activate({ org, project: name, environment }, snapshotOf(row), lost, () =>
      move().then(() => id),
    );
  }

  async #addFailed(deployment: NewDeployment): Promise<string> {
    const id = await this.#parts.store.deployments.addFailed(await this.#redacted(deployment));
    await this.#parts.tidier.afterChange({ ...deployment, environment: "development" }, []);
    return id;
  }

  async #redacted(deployment: NewDeployment): Promise<NewDeployment> {
    return {
      ...deployment,
      buildLog: await redactedLog(this.#parts.secrets, deployment, deployment.buildLog),
    };
  }
}
