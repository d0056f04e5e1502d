/** A revision's two kinds of Secret. */
import type { V1Secret } from "@kubernetes/client-node";
import type { Revision } from "../../../model/revision.ts";
import { LABEL, namespaceOf, ownerLabels, serviceNameOf } from "../names.ts";

/** The keys of the token's Secret, and so the files of its volume. */
export const ACCESS_FILE = "access.json";
export const AUTHORITY_FILE = "ca.pem";

export function tokenSecretName(service: string): string {
  return `${service}-token`;
}

/** Each set of values has a name of its own, so that pods which can't start on new values go on with the old. */
export function valuesSecretName(service: string, stamp: string): string {
  return `${service}-${stamp}`;
}

/** The URL is in it too, so that a new one replaces no pod. */
export function tokenSecretFor(
  installation: string,
  revision: Revision,
  access: { url: string; token: string },
  authority: string | undefined,
): V1Secret {
  const files = {
    [ACCESS_FILE]: JSON.stringify(access),
    ...(authority && { [AUTHORITY_FILE]: authority }),
  };
  return secretFor(installation, revision, tokenSecretName(serviceNameOf(revision)), {}, files);
}

export function valuesSecretFor(
  installation: string,
  revision: Revision,
  stamp: string,
  values: Record<string, string>,
): V1Secret {
  const name = valuesSecretName(serviceNameOf(revision), stamp);
  return { ...secretFor(installation, revision, name, { [LABEL.stamp]: stamp }, values), immutable: true };
}

function secretFor(
  installation: string,
  revision: Revision,
  name: string,
  more: Record<string, string>,
  texts: Record<string, string>,
): V1Secret {
  const labels = {
    ...ownerLabels(installation, revision),
    [LABEL.revision]: serviceNameOf(revision),
    ...more,
  };
  const data = Object.entries(texts).map(([key, text]) => [key, Buffer.from(text).toString("base64")]);
  return {
    apiVersion: "v1",
    kind: "Secret",
    type: "Opaque",
    metadata: { name, namespace: namespaceOf(installation, revision), labels },
    data: Object.fromEntries(data),
  };
}
