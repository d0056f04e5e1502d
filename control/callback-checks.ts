/** A function on a remote runner reaches the services only if the server has a URL for them. */
import { BUNDLE } from "../model/artifact.ts";
import { MANIFEST_FILE } from "../model/manifest.ts";
import { invalid, type Problem } from "../model/problems.ts";
import { onEachRunner, type Revision } from "../model/revision.ts";
import type { RunnerSecrets } from "../model/secrets.ts";
import type { Site } from "../model/site.ts";
import type { Capabilities, Runner } from "../runners/runner.ts";
import type { Store } from "../store/store.ts";

const DECLARED = ["durable", "kv", "buckets", "bindings", "state", "calls", "publishes", "queries"] as const;
const REMEDY = "the operator sets services_url, as docs/identity.md says";

export interface CallbackParts {
  runners: ReadonlyMap<string, Runner>;
  servicesUrlOf(runner: string): string | undefined;
  secrets: Pick<RunnerSecrets, "placesOf">;
  store: Pick<Store, "artifacts">;
}

/** Throws for what is declared and can't work. Resolves with warnings of what the code only seems to use. */
export async function checkCallbacks(site: Site, parts: CallbackParts): Promise<string[]> {
  const problems: Problem[] = [];
  const warnings: string[] = [];
  const placed = site.functions.flatMap(({ revision, typed }) =>
    onEachRunner(revision).map((it) => [it, typed] as const),
  );
  for (const [revision, typed] of placed) {
    const { function: name, runner } = revision;
    const callsBack = parts.runners.get(runner)?.capabilities.callsBack;
    if (!callsBack || parts.servicesUrlOf(runner) !== undefined) continue;
    const lack = `the runner "${runner}" has no URL to reach the services at; ${REMEDY}`;
    const report = (key: string, subject: string): void =>
      void problems.push({ path: ["functions", name, key], cause: `${subject}, since ${lack}` });

    for (const key of DECLARED) if (revision[key]?.length) report(key, "can't be used");
    const { services = {}, assets } = revision.worker ?? {};
    if (Object.keys(services).length > 0 || assets?.binding)
      report("wrangler", "its service and asset bindings can't be used");
    if (Object.keys(revision.collections ?? {}).length > 0) report("collections", "can't be used");
    for (const secret of await secretsToAskFor(revision, callsBack, parts))
      report("secrets", `the secret ${secret} can't be read`);
    const mentioned = problems.length === 0 && (await mentionIn(revision, typed !== undefined, parts));
    if (mentioned) warnings.push(`${name} seems to use ${mentioned}, but ${lack}`);
  }
  if (problems.length > 0) throw invalid(MANIFEST_FILE, problems);
  return warnings;
}

async function secretsToAskFor(
  revision: Revision,
  { ownSecrets }: NonNullable<Capabilities["callsBack"]>,
  { secrets }: CallbackParts,
): Promise<string[]> {
  if (ownSecrets === "all" || !revision.secrets) return [];
  const places = ownSecrets === "attached" ? await secrets.placesOf(revision) : {};
  return revision.secrets.filter((name) => places[name]?.awsId === undefined);
}

async function mentionIn(
  revision: Revision,
  isTyped: boolean,
  { store }: CallbackParts,
): Promise<string | undefined> {
  if (revision.contract !== "fetch") return undefined;
  const { files } = await store.artifacts.get(revision.org, revision.version);
  const bundle = new TextDecoder().decode(files.get(BUNDLE.node));
  if (isTyped) return /\bctx\.(?:storage|cache|audit)\b/.exec(bundle)?.[0];
  // The runner has the declared secrets by itself, or this would not be reached.
  const [name] = (revision.secrets?.length ? /\.LOAMS\b/ : /\.(?:LOAMS|SECRETS)\b/).exec(bundle) ?? [];
  return name && `env${name}`;
}
