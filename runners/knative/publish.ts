import type { Artifact } from "../../model/artifact.ts";
import type { Revision } from "../../model/revision.ts";
import { RunnerError } from "../runner.ts";
import type { Api } from "./api.ts";
import type { Estate } from "./estate.ts";
import type { Images } from "./images/images.ts";
import { ANNOTATION } from "./names.ts";
import { untilReady, verdictOn } from "./readiness.ts";
import { readServingConfig, refusalsOf } from "./refusals.ts";
import { serviceFor } from "./resources/service.ts";
import { findService } from "./services.ts";
import type { ClusterSettings } from "./settings.ts";

export interface Cluster {
  api: Api;
  estate: Estate;
  settings: ClusterSettings;
  images: Pick<Images, "imageOf">;
}

/** Makes a revision's Service ready, whatever the cluster already has of it. Returns its host. */
export async function publish(
  { api, estate, settings, images }: Cluster,
  revision: Revision,
  artifact: Artifact,
  signal: AbortSignal,
): Promise<string> {
  const config = await readServingConfig(api, settings.serving_namespace);
  const refusals = [...refusalsOf(revision, settings, config)];
  const existing = await findService(api, estate.keyOf(revision));
  const state = existing && verdictOn(existing).state;
  const hasFailed = state === "failed" || state === "failing";
  const hasRun = !hasFailed && existing?.status?.latestReadyRevisionName !== undefined;
  // What runs goes on running, even if a Service that it names has gone since.
  if (!hasRun) refusals.push(...(await estate.lacksOf(revision)));
  if (refusals.length > 0) throw new RunnerError("Unsupported", refusals.join("\n"), { started: false });

  const { metadata, spec } = existing?.spec?.template ?? {};
  // It keeps its image too, so that neither a restart nor a rollback needs the registry or takes a newer base.
  const running = hasRun ? spec?.containers[0]?.image : undefined;
  const image = running ?? (await images.imageOf(revision, artifact, signal));
  const tries = Number(metadata?.annotations?.[ANNOTATION.attempt] ?? 1);
  const attempt = String(hasFailed ? tries + 1 : tries);
  const service = serviceFor(settings, revision, { image, attempt, app: artifact.index.app });
  const applied = await estate.add(revision, service, signal);
  const host = await untilReady(api, applied, settings.ready_seconds, signal);
  signal.throwIfAborted();
  return host;
}
