/**
 * Writes and removes revisions' Secrets, with no right to read one. So nothing here patches: a patch can have the
 * API server quote a value of any Secret in an error, before the admission policy is asked.
 */
import type { V1Secret } from "@kubernetes/client-node";
import { type Api, ApiError, unlessMissing } from "./api.ts";
import { LABEL } from "./names.ts";
import { namespacePath } from "./resources/namespace.ts";
import type { ServiceKey } from "./services.ts";

/** One that is immutable has the same values if it has the same name. */
export async function writeSecret(api: Api, secret: V1Secret): Promise<void> {
  if (!secret.immutable && (await replaceSecret(api, secret))) return;
  await api.write("POST", pathOf(secret.metadata?.namespace), secret).catch((error) => {
    if (!(error instanceof ApiError && error.status === 409)) throw error;
  });
}

/** Says whether there was one. */
export async function replaceSecret(api: Api, secret: V1Secret): Promise<boolean> {
  const { namespace, name } = secret.metadata ?? {};
  const written = api.write("PUT", `${pathOf(namespace)}/${name}`, secret);
  return (await written.then(() => true, unlessMissing)) ?? false;
}

export function deleteSecrets(api: Api, { namespace, name }: ServiceKey): Promise<void> {
  return api.delete(pathOf(namespace), { labelSelector: `${LABEL.revision}=${name}` });
}

export function deleteOtherValues(
  api: Api,
  { namespace, name }: ServiceKey,
  stamps: string[],
): Promise<void> {
  const others = `${LABEL.stamp},${LABEL.stamp} notin (${stamps.join()})`;
  return api.delete(pathOf(namespace), { labelSelector: `${LABEL.revision}=${name},${others}` });
}

function pathOf(namespace = ""): string {
  return `${namespacePath(namespace)}/secrets`;
}
