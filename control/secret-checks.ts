import { LoamsError } from "../model/errors.ts";
import type { Site } from "../model/site.ts";
import { serverSecretsOf } from "../model/snapshot.ts";
import type { Secrets } from "../services/secrets/secrets.ts";

const AT_ONCE = 8;
const MOST_SHOWN = 100;

/** Rejects with a line for each secret that the site declares and could not read. */
export async function checkSecrets(site: Site, secrets: Secrets): Promise<void> {
  const names = new Set([
    ...site.functions.flatMap(({ revision }) => revision.secrets ?? []),
    ...serverSecretsOf(site.endpoints.values(), site.queries.values()),
  ]);
  const failures: LoamsError[] = [];
  const queue = names.values();
  const work = async (): Promise<void> => {
    for (const name of queue) {
      await secrets.check(site, name).catch((error) => {
        if (!(error instanceof LoamsError)) throw error;
        failures.push(error);
      });
      // A store that is down takes its time over each.
      if (failures.length >= MOST_SHOWN || failures.some((it) => it.code === "UNAVAILABLE")) return;
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  if (failures.length === 0) return;
  const code = failures.find((it) => it.code !== "NOT_FOUND")?.code ?? "VALIDATION_ERROR";
  const lines = [...new Set(failures.map((it) => `  ${it.message}`))].sort();
  throw new LoamsError(code, [`${site.project} lacks secrets in ${site.environment}:`, ...lines].join("\n"));
}
