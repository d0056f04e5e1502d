/** What a Wrangler config adds to a function's settings, and to its project's schedules. */
import { sha256 } from "../digest.ts";
import { type Manifest, settingsOf } from "../manifest.ts";
import { ENVIRONMENTS, type Environment } from "../names.ts";
import { DAY_MS, type Settings } from "../settings.ts";
import type { Schedule } from "../typed/schedule.ts";
import type { WorkerEnvironment, WorkerEnvironments } from "./environments.ts";
import type { Worker } from "./worker.ts";

const PUBLIC_HOSTS = { allow: ["*"] };

/** The static function that holds a Worker's assets. */
export function siteNameOf(fn: string): string {
  return `${fn}-assets`;
}

/** What `loams.toml` says comes before what the Wrangler config does. */
export function workerSettingsOf(
  manifest: Manifest,
  name: string,
  environment: Environment,
  { config, objects, setsAlarms }: WorkerEnvironment & { setsAlarms: boolean | undefined },
): Settings {
  const kv = config.kv_namespaces.map(({ binding, id }) => [binding, storeOf("kv", binding, id)] as const);
  const buckets = config.r2_buckets.map(
    (it) => [it.binding, storeOf("r2", it.binding, it.bucket_name)] as const,
  );
  const vars = Object.entries(config.vars);
  const own = settingsOf(manifest, name, environment, {
    // Durable Objects hold WebSockets, which Cloudflare does not cut.
    limits: { ...(objects && { wall_ms: DAY_MS }), ...config.limits },
    network: PUBLIC_HOSTS,
    vars: Object.fromEntries(
      vars.map(([key, it]) => [key, typeof it === "string" ? it : JSON.stringify(it)]),
    ),
  });
  const worker: Worker = {
    name: config.name,
    assets: config.assets && { site: siteNameOf(name), binding: config.assets.binding },
    json_vars: vars.flatMap(([key, value]) => (typeof value === "string" ? [] : key)),
    stores: Object.fromEntries([...kv, ...buckets]),
    services: Object.fromEntries(config.services.map(({ binding, ...rest }) => [binding, rest])),
    objects: objects && { ...objects, alarms: setsAlarms },
    version_binding: config.version_metadata?.binding,
    ticked: config.triggers.crons.length > 0 || undefined,
    all_secrets: getsAllSecrets(manifest, name) || undefined,
  };
  return {
    ...own,
    secrets: joined(own.secrets, config.secrets.required),
    kv: joined(own.kv, new Map(kv).values()),
    buckets: joined(own.buckets, new Map(buckets).values()),
    worker,
  };
}

/** Only where no other function's secrets could be among them, and where an instance is handed them as they are then. */
export function getsAllSecrets(manifest: Manifest, name: string): boolean {
  const { functions, endpoints, queries } = manifest;
  const isAlone = Object.keys(functions).length === 1 && !endpoints && !queries;
  return isAlone && functions[name]?.secrets === undefined && !needsNode(manifest, name);
}

/** Whether it may run anywhere but in workerd. */
export function needsNode(manifest: Manifest, name: string): boolean {
  return ENVIRONMENTS.map((environment) => settingsOf(manifest, name, environment)).some(
    ({ runner, burst }) => runner !== "supervisor" || burst !== undefined,
  );
}

/** As other schedules, they tick in production, and elsewhere only when they are told to. */
export function schedulesOf(
  name: string,
  { development, production }: WorkerEnvironments,
): Record<string, Schedule> {
  const ticking = production.config.triggers.crons;
  const crons = [...new Set([...ticking, ...development.config.triggers.crons])];
  const schedules = crons.map((cron, i): [string, Schedule] => [
    `${name}-cron-${i + 1}`,
    {
      function: name,
      cron,
      dialect: "cloudflare",
      timezone: "UTC",
      permissions: [],
      environments: ticking.includes(cron) ? ["production"] : [],
    },
  ]);
  return Object.fromEntries(schedules);
}

/** A store goes by its id, as on Cloudflare, so that it outlives a binding's name and two bindings can share it. */
function storeOf(kind: "kv" | "r2", binding: string, id: string | undefined): string {
  if (!id) return binding;
  return `${kind}_${/^[a-z0-9-]{1,64}$/.test(id) ? id.replaceAll("-", "_") : sha256(id).slice(0, 32)}`;
}

function joined(own: readonly string[] = [], more: Iterable<string>): string[] | undefined {
  const names = new Set([...own, ...more]);
  return names.size > 0 ? [...names] : undefined;
}
