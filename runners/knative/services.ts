/** Knative's Services, through the generated client. */
import type { V1ObjectMeta } from "@kubernetes/client-node";
import { APPLY, type Api, type Service, unlessMissing } from "./api.ts";
import { LABEL } from "./names.ts";
import { MIN_SCALE } from "./resources/service.ts";

export const SERVING = "/apis/serving.knative.dev/v1";

const ALL = `${SERVING}/namespaces/{namespace}/services` as const;
const ONE = `${ALL}/{name}` as const;

export interface ServiceKey {
  namespace: string;
  name: string;
}

export async function findService({ serving }: Api, path: ServiceKey): Promise<Service | undefined> {
  return (await serving.GET(ONE, { params: { path } }).catch(unlessMissing))?.data;
}

export async function serviceNamesIn(api: Api, namespace: string): Promise<string[]> {
  return (await api.metadata(`${SERVING}/namespaces/${namespace}/services`, "")).flatMap(
    (it) => it.name ?? [],
  );
}

export async function applyService({ serving }: Api, path: ServiceKey, body: Service): Promise<Service> {
  const { query, headers } = APPLY;
  return (await serving.PATCH(ONE, { params: { path, query }, headers, body })).data ?? body;
}

/** Of the objects that a Service leads to, only Knative's Revisions have one. */
export function minScaleOf({ annotations }: V1ObjectMeta): number | undefined {
  const text = annotations?.[MIN_SCALE];
  return text === undefined ? undefined : Number(text);
}

/**
 * A change of the Service's template would make a new Revision, and so run its start-up code again.
 * Since 1.21, Knative hands a change of a Revision's own annotation to its autoscaler, and to no pod.
 */
export async function setMinScale(api: Api, { namespace, name }: ServiceKey, pods: number): Promise<void> {
  const path = `${SERVING}/namespaces/${namespace}/revisions`;
  const patch = { metadata: { annotations: { [MIN_SCALE]: String(pods) } } };
  for (const it of await api.metadata(path, `${LABEL.revision}=${name}`))
    if (minScaleOf(it) !== pods) await api.merge(`${path}/${it.name}`, patch);
}

export async function deleteService({ serving }: Api, path: ServiceKey): Promise<void> {
  await serving.DELETE(ONE, { params: { path } }).catch(unlessMissing);
}
