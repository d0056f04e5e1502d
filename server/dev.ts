/** What passes between `loams dev` and the server that it runs in its own process. */
import type { ApiParts } from "../control/api/parts.ts";
import { activationOf } from "../control/served.ts";
import type { Outcome } from "../gateway/outcome.ts";
import type { Activation } from "../model/api.ts";
import type { LogEntry } from "../model/log.ts";
import { DEFAULT_ORG } from "../model/org.ts";
import type { LogSource, Placement } from "../model/revision.ts";
import type { Snapshot } from "../model/snapshot.ts";
import type { FromFolder, Workspace } from "../model/workspace.ts";
import type { Secrets } from "../services/secrets/secrets.ts";
import type { Config } from "./config.ts";
import { operatorLink } from "./data-folder.ts";

/** With these the server runs the user's own code: any egress is granted, and a project's only app answers at `/`. */
export interface DevHooks {
  /** Requests wait for this, so that none meets the code of an earlier run, or no code. */
  firstBuild: Promise<void>;
  onOutcome(outcome: Outcome): void;
  onLog(revision: LogSource, entry: LogEntry): void;
}

interface Built {
  snapshot: Snapshot;
  /** By digest. */
  artifacts: ReadonlyMap<string, Uint8Array>;
  log: string;
}

export interface DevControls {
  /** Stores a build's artifacts, and serves it in development. */
  deploy(build: Built, origin: FromFolder): Promise<Activation>;
  /** `loams dev` must not deploy over the console's edits. */
  workspaceOf(project: string): Promise<Workspace>;
  /** A project's secrets in development, which are held in memory and come before stored ones. */
  lendSecrets(project: string, values: ReadonlyMap<string, string>): void;
  /** Hides those in a text. */
  redact(project: string, text: string): string;
  /** A link that signs in to the console as the operator. */
  consoleLink(): Promise<string>;
}

export function devControlsOf(
  config: Config,
  api: ApiParts,
  secrets: Secrets,
  adminUrl: string,
): DevControls {
  const { store, rollout, editor } = api;
  return {
    async deploy({ snapshot, artifacts, log: buildLog }, origin) {
      const org = store.orgs.get(DEFAULT_ORG);
      const missing = await store.artifacts.missing(org.name, [...artifacts.keys()]);
      for (const [digest, bytes] of artifacts)
        if (missing.includes(digest)) await store.artifacts.put(org, digest, bytes);
      const deployment = { org: org.name, project: snapshot.project, buildLog, createdBy: "dev" };
      return activationOf(await rollout.deploy(deployment, snapshot, origin), api);
    },
    workspaceOf: (project) => editor.read({ org: DEFAULT_ORG, project }),
    lendSecrets: (project, values) => secrets.lend(inDevelopment(project), values),
    redact: (project, text) => secrets.redact(inDevelopment(project), text),
    consoleLink: () => operatorLink(config, store, adminUrl),
  };
}

function inDevelopment(project: string): Placement {
  return { org: DEFAULT_ORG, project, environment: "development" };
}
