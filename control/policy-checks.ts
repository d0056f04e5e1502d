import { LoamsError } from "../model/errors.ts";
import type { Site } from "../model/site.ts";
import type { Authorizer } from "../services/identity/guard.ts";

/** Runners hand a function its declared secrets with no call to a service, so the authorizer is asked beforehand. */
export async function checkSecretsAllowed(site: Site, authorizer: Authorizer): Promise<void> {
  for (const { revision } of site.functions) {
    const asked = (revision.secrets ?? []).map((name) => authorizer.refusalOf(revision, "secret.read", name));
    const lines = (await Promise.all(asked)).flatMap((refusal) => (refusal ? `  ${refusal}` : []));
    if (lines.length === 0) continue;
    const subject = `Function "${revision.function}" may not have all its secrets in ${site.environment}:`;
    throw new LoamsError("FORBIDDEN", [subject, ...lines].join("\n"));
  }
}
