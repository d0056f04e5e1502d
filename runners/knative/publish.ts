import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Artifact } from "../../model/artifact.ts";
import type { Revision } from "../../model/revision.ts";
import { RunnerError } from "../runner.ts";
import type { Sharing } from "../sharing.ts";
import { type Api, ApiError, type Service } from "./api.ts";
import type { Credentials } from "./credentials.ts";
import type { Estate } from "./estate.ts";
import type { Images } from "./images/images.ts";
import { ANNOTATION, CONTAINER, SIDECAR } from "./names.ts";
import { untilReady, verdictOn } from "./readiness.ts";
import { readServingConfig, refusalsOf } from "./refusals.ts";
import { PROGRESS_DEADLINE, serviceFor } from "./resources/service.ts";
import { stampOf } from "./rotation.ts";
import { findService } from "./services.ts";
import type { ClusterSettings } from "./settings.ts";

/** How long a call waits to hear whether its Service is there, before it just tries. */
const GLANCE_MS = 1000;

export interface Cluster {
  api: Api;
  estate: Estate;
  settings: ClusterSettings;
  images: Pick<Images, "imageOf" | "sidecarOf" | "reachRegistry">;
  credentials: Credentials;
  sharing: Sharing;
}

interface Publishing {
  revision: Revision;
  artifact: Artifact;
  signal: AbortSignal;
}

/** Makes a revision's Service ready, whatever the cluster already has of it. `lacks` refuse it in any case. */
export async function publish(cluster: Cluster, job: Publishing, lacks: string[]): Promise<void> {
  const { api, estate, settings, credentials } = cluster;
  const { revision, signal } = job;
  const existing = await findService(api, estate.keyOf(revision));
  const refusals = [...lacks];
  // What has run goes on running, even if the cluster's limits have changed or a Service that it names has gone.
  if (!hasRun(existing)) {
    const config = await readServingConfig(api, settings.serving_namespace);
    const hasSidecar = job.artifact.index.app !== undefined && credentials.reach.url !== undefined;
    refusals.push(...refusalsOf(revision, settings, config, hasSidecar), ...(await estate.lacksOf(revision)));
  }
  if (refusals.length > 0) throw new RunnerError("Unsupported", refusals.join("\n"), { started: false });

  const state = existing && verdictOn(existing).state;
  const applied = await apply(cluster, job, existing, state === "failed" || state === "failing");
  await untilReady(api, applied, settings.ready_seconds, signal);
  signal.throwIfAborted();
}

/** False only if the cluster says so at once. */
export function mayHaveRun({ api, estate }: Cluster, revision: Revision): Promise<boolean> {
  const answer = findService(api, estate.keyOf(revision)).then(hasRun, () => true);
  return Promise.race([answer, sleep(GLANCE_MS, true, { ref: false })]);
}

/** Hands changed settings to a Service that takes calls. One that is unwell is left to recover. */
export async function renew(cluster: Cluster, job: Publishing): Promise<void> {
  const existing = await findService(cluster.api, cluster.estate.keyOf(job.revision));
  if (hasRun(existing)) await apply(cluster, job, existing, false);
}

function hasRun(service: Service | undefined): boolean {
  return service?.status?.latestReadyRevisionName !== undefined;
}

async function apply(
  { estate, settings, images, credentials, sharing }: Cluster,
  { revision, artifact, signal }: Publishing,
  existing: Service | undefined,
  isRetry: boolean,
): Promise<Service> {
  const proven = hasRun(existing) ? existing : undefined;
  const { metadata, spec } = proven?.spec?.template ?? {};
  const { app } = artifact.index;
  const isOlder = proven !== undefined && proven.metadata?.annotations?.[ANNOTATION.held] === undefined;
  const hasServices = !isOlder && credentials.reach.url !== undefined;
  // It keeps its images, so that neither a restart nor a rollback needs the registry or takes a newer base.
  const imageIn = (name: string): string | undefined =>
    spec?.containers.find((it) => it.name === name)?.image;
  const image = imageIn(CONTAINER) ?? (await images.imageOf(revision, artifact, signal));
  const sidecar =
    hasServices && app ? (imageIn(SIDECAR) ?? (await images.sidecarOf(revision, signal))) : undefined;
  const values = await credentials.valuesOf(revision);
  const token = hasServices ? await credentials.tokenOf(revision) : undefined;
  const deadline = metadata?.annotations?.[PROGRESS_DEADLINE] ?? `${settings.ready_seconds}s`;
  const tries = Number(existing?.spec?.template?.metadata?.annotations?.[ANNOTATION.attempt] ?? 1);
  const attempt = String(isRetry ? tries + 1 : tries);
  const service = serviceFor(settings, revision, {
    image,
    attempt,
    deadline,
    app,
    isOlder,
    stamp: values?.stamp,
    written: sharing.isAlone ? undefined : randomUUID(),
    services: token && { sidecar, hasAuthority: credentials.hasAuthority },
  });
  const secrets = [values, token].flatMap((it) => it?.secret ?? []);
  return estate.add(revision, service, secrets, signal).catch((error) => {
    // The webhook holds even an unchanged Service to today's limits.
    const isByWebhook = error instanceof ApiError && /^admission webhook .*knative/.test(error.message);
    if (proven && isByWebhook && stampOf(proven) === values?.stamp) return proven;
    throw error;
  });
}
