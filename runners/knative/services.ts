/** Knative's Services, through the generated client. */
import { APPLY, type Api, type Service, unlessMissing } from "./api.ts";
import { MIN_SCALE } from "./resources/service.ts";

const ALL = "/apis/serving.knative.dev/v1/namespaces/{namespace}/services";
const ONE = `${ALL}/{name}` as const;

export interface ServiceKey {
  namespace: string;
  name: string;
}

export async function findService({ serving }: Api, path: ServiceKey): Promise<Service | undefined> {
  return (await serving.GET(ONE, { params: { path } }).catch(unlessMissing))?.data;
}

export async function serviceNamesIn({ serving }: Api, namespace: string): Promise<string[]> {
  const { data } = await serving.GET(ALL, { params: { path: { namespace } } });
  return data?.items.flatMap((it) => it.metadata?.name ?? []) ?? [];
}

export async function applyService({ serving }: Api, path: ServiceKey, body: Service): Promise<Service> {
  const { query, headers } = APPLY;
  return (await serving.PATCH(ONE, { params: { path, query }, headers, body })).data ?? body;
}

/** Lets a Service scale to zero. The next apply undoes it. */
export async function dropMinScale({ serving }: Api, path: ServiceKey): Promise<void> {
  const body: Service = { spec: { template: { metadata: { annotations: { [MIN_SCALE]: "0" } } } } };
  const params = { path, query: { fieldManager: APPLY.query.fieldManager } };
  const headers = { "content-type": "application/merge-patch+json" };
  await serving.PATCH(ONE, { params, headers, body }).catch(unlessMissing);
}

export async function deleteService({ serving }: Api, path: ServiceKey): Promise<void> {
  await serving.DELETE(ONE, { params: { path } }).catch(unlessMissing);
}
