/**
 * Gives a Service new values of its secrets. A changed template makes a Knative Revision, to which Knative moves the
 * calls only once it is ready. Until then, and for good if it never is, the earlier one serves with its own Secret.
 */
import type { V1ObjectMeta } from "@kubernetes/client-node";
import type { Api, Service } from "./api.ts";
import { ANNOTATION, LABEL } from "./names.ts";
import { verdictOn } from "./readiness.ts";
import { valuesSecretName } from "./resources/secrets.ts";
import { deleteOtherValues } from "./secrets.ts";
import { findService, SERVING, type ServiceKey } from "./services.ts";

export function stampOf(service: Service | undefined): string | undefined {
  return service?.spec?.template?.metadata?.annotations?.[ANNOTATION.stamp];
}

/** Says whether it changed anything. With `mayRetry`, values that have failed before get another try. */
export async function restamp(api: Api, key: ServiceKey, stamp: string, mayRetry: boolean): Promise<boolean> {
  const service = await findService(api, key);
  const { metadata, spec } = service?.spec?.template ?? {};
  if (!service || !spec) return false;
  const isRetry = stampOf(service) === stamp;
  if (isRetry && !(mayRetry && verdictOn(service).state === "failed")) return false;
  for (const { valueFrom } of spec.containers.flatMap((it) => it.env ?? []))
    if (valueFrom?.secretKeyRef) valueFrom.secretKeyRef.name = valuesSecretName(key.name, stamp);
  const attempt = Number(metadata?.annotations?.[ANNOTATION.attempt] ?? 1) + Number(isRetry);
  const annotations = { [ANNOTATION.stamp]: stamp, [ANNOTATION.attempt]: String(attempt) };
  const template = { metadata: { annotations }, spec: { containers: spec.containers } };
  await api.merge(`${SERVING}/namespaces/${key.namespace}/services/${key.name}`, { spec: { template } });
  return true;
}

/** The uids of the Service's Revisions that take no calls, and are not about to. */
export async function spentRevisions(api: Api, key: ServiceKey): Promise<Set<string | undefined>> {
  const { revisions, isSpent } = await survey(api, key);
  return new Set(revisions.filter(isSpent).map((it) => it.uid));
}

/** Removes those of them that are still spent, and the values that nothing names then. */
export async function removeSpent(api: Api, key: ServiceKey, uids: ReadonlySet<unknown>): Promise<void> {
  const { revisions, isSpent, stamp } = await survey(api, key);
  if (stamp === undefined) return;
  const stamps = [stamp];
  for (const it of revisions) {
    if (uids.has(it.uid) && isSpent(it)) await api.delete(`${revisionsPath(key)}/${it.name}`);
    else stamps.push(it.annotations?.[ANNOTATION.stamp] ?? stamp);
  }
  await deleteOtherValues(api, key, stamps);
}

async function survey(api: Api, key: ServiceKey) {
  const revisions = await api.metadata(revisionsPath(key), `${LABEL.revision}=${key.name}`);
  const service = await findService(api, key);
  const { latestCreatedRevisionName, latestReadyRevisionName, traffic = [] } = service?.status ?? {};
  const live = [latestCreatedRevisionName, latestReadyRevisionName, ...traffic.map((it) => it.revisionName)];
  // The status may not yet name the newest. Names end in a padded generation.
  const isSpent = ({ name = "" }: V1ObjectMeta): boolean =>
    !live.includes(name) && name < (latestCreatedRevisionName ?? "");
  return { revisions, isSpent, stamp: stampOf(service) };
}

function revisionsPath({ namespace }: ServiceKey): string {
  return `${SERVING}/namespaces/${namespace}/revisions`;
}
