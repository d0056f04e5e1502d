/** What a function that comes from a Wrangler config has beyond any other: in its artifact, and in its settings. */
import { z } from "zod";
import { bounded } from "../json.ts";
import { LIMITS } from "../limits.ts";
import { EnvName, Name } from "../names.ts";
import { table, tables } from "../problems.ts";

export const WorkerName = z
  .string()
  .max(255)
  .regex(/^\w[\w-]*$/, 'must be letters, digits, "-" and "_"');

export const ExportName = z
  .string()
  .max(128)
  .regex(/^[A-Za-z_$][\w$]*$/, "must be the name of an export");

/** The names of workerd's own kinds of module. */
export const ModuleKind = z.enum(["esModule", "commonJsModule", "text", "data", "wasm"]);
export type ModuleKind = z.infer<typeof ModuleKind>;

export const WorkerCode = table({
  /** All that workerd is given, also those that the bootstrap needs. */
  flags: z.array(z.string().regex(/^\w{1,100}$/)).max(200),
  /** Beside the bundle. `name` is what it is imported by, and `file` is where it lies in the artifact. */
  modules: z
    .array(table({ name: z.string().min(1).max(1024), kind: ModuleKind, file: z.string() }))
    .max(LIMITS.artifactFiles),
});
export type WorkerCode = z.infer<typeof WorkerCode>;

export const ServiceBinding = table({
  service: WorkerName,
  entrypoint: ExportName.optional(),
  props: bounded(z.unknown(), LIMITS.servicePropsBytes).optional(),
});
export type ServiceBinding = z.infer<typeof ServiceBinding>;

export const DurableObjects = table({
  /** By export. `storage` is the name that the class first had, so that its objects outlive a renaming. */
  classes: tables(ExportName, table({ storage: ExportName, sql: z.boolean() }), LIMITS.namesPerGrant).refine(
    (classes) => new Set(Object.values(classes).map((it) => it.storage)).size === Object.keys(classes).length,
    "two of them have the same storage",
  ),
  bindings: tables(EnvName, ExportName, LIMITS.namesPerGrant),
  /** Its code sets alarms, which ring only while it has an instance. */
  alarms: z.boolean().optional(),
});
export type DurableObjects = z.infer<typeof DurableObjects>;

export const Worker = table({
  /** What service bindings know it by. */
  name: WorkerName,
  /** `site` is the static function that holds them. */
  assets: table({ site: Name, binding: EnvName.optional() }).optional(),
  /** The vars whose text is JSON, and which it gets parsed. */
  json_vars: z.array(EnvName).max(LIMITS.varsPerFunction).optional(),
  /** The KV namespace or bucket that each binding leads to. */
  stores: tables(EnvName, EnvName, 2 * LIMITS.namesPerGrant).optional(),
  services: tables(EnvName, ServiceBinding, LIMITS.namesPerGrant).optional(),
  objects: DurableObjects.optional(),
  version_binding: EnvName.optional(),
  /** It has cron triggers, so it must have a handler for them. */
  ticked: z.literal(true).optional(),
  /** It gets every secret of its project and environment, as on Cloudflare, where none is declared. */
  all_secrets: z.literal(true).optional(),
});
export type Worker = z.infer<typeof Worker>;
