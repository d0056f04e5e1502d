/** Reads, edits, saves and deploys a project's workspace. */
import type { BuildIntake, BuildOwner } from "../../model/build.ts";
import { LoamsError } from "../../model/errors.ts";
import { LIMITS } from "../../model/limits.ts";
import type { Snapshot } from "../../model/snapshot.ts";
import type { FileChange, Workspace, WorkspaceSave } from "../../model/workspace.ts";
import type { Secrets } from "../../services/secrets/secrets.ts";
import { projectLock } from "../../store/locks.ts";
import type { Store } from "../../store/store.ts";
import type { Saver } from "../../store/typed/drafts.ts";
import type { StoredWorkspace } from "../../store/typed/workspaces.ts";
import type { Activated } from "../activator.ts";
import { redactedLog } from "../build-log.ts";
import type { Rollout } from "../rollout.ts";
import { EMPTY, filesOf, revisionOf, withChanges } from "./files.ts";
import { planOf } from "./plan.ts";
import { checkRevision, type FromWorkspace, type Purpose } from "./settle.ts";

interface EditorParts {
  store: Store;
  rollout: Rollout;
  builds: BuildIntake;
  secrets: Secrets;
}

interface Built {
  log: string;
  result?: { snapshot: Snapshot; origin: FromWorkspace };
}

export class Editor {
  readonly #parts: EditorParts;

  constructor(parts: EditorParts) {
    this.#parts = parts;
  }

  async read(owner: BuildOwner): Promise<Workspace> {
    return this.#described(owner, await this.#find(owner));
  }

  /** It makes the project if that is new. It waits for a deploy that is under way, which may replace the files. */
  async edit({ createdBy: by, ...owner }: Saver, changes: FileChange[]): Promise<Workspace> {
    const { workspaces, projects, locks } = this.#parts.store;
    return locks.run(projectLock(owner.project), async (lost) => {
      const changed = withChanges(await this.#editable(owner), changes, { at: new Date().toISOString(), by });
      await projects.claim(owner.org, owner.project);
      lost.throwIfAborted();
      await workspaces.put(owner, changed);
      return this.#described(owner, changed);
    });
  }

  async save(saver: Saver, revision: string, signal: AbortSignal): Promise<WorkspaceSave> {
    const { log, result } = await this.#build(saver, revision, "save", signal);
    if (!result) return { log, versions: null };
    return { log, versions: await this.#parts.rollout.save(saver, result.snapshot, result.origin) };
  }

  async deploy(
    saver: Saver,
    revision: string,
    signal: AbortSignal,
  ): Promise<{ log: string; activated?: Activated }> {
    const { rollout } = this.#parts;
    const { log, result } = await this.#build(saver, revision, "deploy", signal);
    const deployment = { ...saver, buildLog: log };
    if (result) return { log, activated: await rollout.deploy(deployment, result.snapshot, result.origin) };
    await rollout.recordFailure(deployment);
    return { log };
  }

  async #build(owner: BuildOwner, revision: string, purpose: Purpose, signal: AbortSignal): Promise<Built> {
    const { store, builds, secrets } = this.#parts;
    const workspace = await this.#editable(owner);
    checkRevision(workspace, revision);
    const versions = workspace.records.flatMap(({ functions }) => functions.map((fn) => fn.version));
    const gone = new Set(await store.artifacts.missing(owner.org, versions));
    const { log: notes, order } = planOf(owner.project, workspace, gone, purpose);
    const outcome = order && (await builds.run(owner, order, signal));
    const lines = [await redactedLog(secrets, owner, notes.join("\n")), outcome?.log];
    const log = lines.filter(Boolean).join("\n").slice(0, LIMITS.buildLogLength);
    if (!order || !outcome?.snapshot) return { log };
    const origin = { revision, kept: order.kept ?? [], inputs: outcome.inputs ?? {} };
    return { log, result: { snapshot: outcome.snapshot, origin } };
  }

  async #editable(owner: BuildOwner): Promise<StoredWorkspace> {
    const workspace = await this.#find(owner);
    if (workspace) return workspace;
    throw new LoamsError(
      "CONFLICT",
      `${owner.project} has no sources on the server; run \`loams deploy\` in a folder with its loams.toml`,
    );
  }

  /** Nothing if the project holds functions without their sources, which a fresh manifest would drop. */
  async #find({ org, project }: BuildOwner): Promise<StoredWorkspace | undefined> {
    const { workspaces, projects, drafts } = this.#parts.store;
    const stored = await workspaces.find({ org, project });
    if (stored) return stored;
    const [found] = await projects.list({ org, name: project });
    const isInUse = found && (found.development ?? found.production ?? (await drafts.find(project)));
    return isInUse ? undefined : EMPTY;
  }

  async #described({ project }: BuildOwner, workspace: StoredWorkspace | undefined): Promise<Workspace> {
    return {
      id: (await this.#parts.store.projects.claimOn(project))?.id ?? "",
      revision: revisionOf(workspace ?? EMPTY),
      editable: workspace !== undefined,
      files: filesOf(workspace ?? EMPTY),
    };
  }
}
