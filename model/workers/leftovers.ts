/** Accounts for each key of a Wrangler config that is not acted on: it is refused, or it is named as having no effect. */
import { isObject } from "../json.ts";
import type { Problem } from "../problems.ts";

type Path = readonly PropertyKey[];

/** What code would miss when it runs. A key that is not listed counts too if it makes a binding. */
const NOT_OFFERED = new Map(
  Object.entries({
    addresses: "Email Workers",
    ai: "Workers AI",
    analytics_engine_datasets: "Analytics Engine",
    browser: "Browser Rendering",
    cloudchamber: "Containers",
    connect: "inbound sockets",
    containers: "Containers",
    d1_databases: "D1",
    data_blobs: "data_blobs; import the file as a module",
    dispatch_namespaces: "Workers for Platforms",
    hyperdrive: "Hyperdrive",
    logfwdr: "log forwarding",
    mtls_certificates: "mTLS certificate bindings",
    pages_build_output_dir: "Pages; move the project to Workers with `assets`",
    pipelines: "Pipelines",
    queues: "Queues",
    ratelimits: "rate limit bindings",
    secrets_store_secrets: "Secrets Store; use `loams secret set`",
    send_email: "email bindings",
    site: "Workers Sites; use `assets`",
    streaming_tail_consumers: "Tail Workers",
    tail_consumers: "Tail Workers",
    text_blobs: "text_blobs; import the file as a module",
    "triggers.events": "Cloudflare's events",
    unsafe: "unsafe bindings",
    vectorize: "Vectorize",
    wasm_modules: "wasm_modules; import the file as a module",
    workflows: "Workflows",
  }),
);

/** These leave a Worker that runs, so each gets a warning. Adapters add `images` whether or not an app uses it. */
const WARNINGS = new Map(
  Object.entries({
    images:
      'Loams has no Cloudflare Images, so the binding is undefined; Next.js then serves the originals, and Astro needs imageService: "passthrough"',
    route: "has no effect; claim the host with `hosts` in a loams.toml",
    routes: "have no effect; claim the hosts with `hosts` in a loams.toml",
  }),
);

/** These describe the file, and ask for nothing. */
const ABOUT_THE_FILE = new Set([
  "$schema",
  "configPath",
  "userConfigPath",
  "topLevelName",
  "definedEnvironments",
  "targetEnvironment",
]);

export interface Leftovers {
  refused: Problem[];
  warnings: Problem[];
  /** Of no effect here, and of none on what code sees. */
  idle: Path[];
}

/** `taken` is what a schema has kept of `given`. */
export function leftoversOf(given: Record<string, unknown>, taken: unknown): Leftovers {
  const leftovers: Leftovers = { refused: [], warnings: [], idle: [] };
  for (const [path, value] of dropped(given, taken, [])) {
    const key = path.join(".");
    const warning = WARNINGS.get(key);
    const product = NOT_OFFERED.get(key) ?? (path.length === 1 && makesBinding(value) ? key : undefined);
    if (warning) leftovers.warnings.push({ path, cause: warning });
    else if (product) leftovers.refused.push({ path, cause: notOffered(product) });
    else if (!ABOUT_THE_FILE.has(key)) leftovers.idle.push(path);
  }
  return leftovers;
}

export function keysInUse(document: Record<string, unknown>): string[] {
  return Object.keys(document).filter((key) => !ABOUT_THE_FILE.has(key) && !isEmpty(document[key]));
}

export function notOffered(product: string): string {
  return `Loams does not offer ${product}`;
}

function* dropped(given: unknown, taken: unknown, at: Path): Generator<[Path, unknown]> {
  if (taken === undefined) {
    if (!isEmpty(given)) yield [at, given];
  } else if (given !== taken && typeof given === "object" && given !== null) {
    for (const [key, value] of Array.isArray(given) ? given.entries() : Object.entries(given)) {
      const kept: unknown = Object.getOwnPropertyDescriptor(taken, key)?.value;
      yield* dropped(value, kept, [...at, key]);
    }
  }
}

/** A generated config spells out every key, as in `"queues": {"producers": [], "consumers": []}`. */
function isEmpty(value: unknown): boolean {
  return (
    value === null || value === false || (typeof value === "object" && Object.values(value).every(isEmpty))
  );
}

function makesBinding(value: unknown): boolean {
  return [value].flat().some((it) => isObject(it) && "binding" in it);
}
