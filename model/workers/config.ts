/** The keys of a Wrangler config that mean something here. Any other is dropped, and `leftovers.ts` accounts for it. */
import { z } from "zod";
import { bounded } from "../json.ts";
import { LIMITS } from "../limits.ts";
import { EnvName } from "../names.ts";
import { tables } from "../problems.ts";
import { LIMIT_FIELDS } from "../settings.ts";
import { CloudflareCron } from "../typed/schedule.ts";
import { AssetsConfig } from "./assets.ts";
import { ExportName, ServiceBinding, WorkerName } from "./worker.ts";

const Text = z.string().max(4096);
const Path = Text.min(1);
const MOST_ENTRIES = 1000;

function list<Item extends z.ZodType>(item: Item, most: number = LIMITS.namesPerGrant) {
  return z.array(item).max(most).default([]);
}

const Rule = z.object({
  type: z.enum(["ESModule", "CommonJS", "CompiledWasm", "Text", "Data"]),
  globs: list(Path),
  fallthrough: z.boolean().optional(),
});
export type Rule = z.infer<typeof Rule>;

const Migration = z.object({
  tag: Text,
  new_classes: list(ExportName),
  new_sqlite_classes: list(ExportName),
  renamed_classes: list(z.object({ from: ExportName, to: ExportName })),
  deleted_classes: list(ExportName),
  transferred_classes: list(z.unknown()),
});

const Export = z.object({
  type: Text,
  state: Text.default("created"),
  storage: Text.optional(),
  renamed_to: ExportName.optional(),
});

/** One build serves both environments, so these must be the same in both. */
export const BUILD_FIELDS = {
  main: Path.optional(),
  compatibility_date: z.iso.date("must be a date such as 2026-01-31").optional(),
  compatibility_flags: list(z.string().regex(/^\w{1,100}$/, "is no compatibility flag")),
  assets: AssetsConfig.optional(),
  rules: list(Rule),
  no_bundle: z.boolean().default(false),
  find_additional_modules: z.boolean().optional(),
  base_dir: Path.optional(),
  alias: tables(Text, Path, MOST_ENTRIES).default({}),
  define: tables(Text, z.string().max(LIMITS.varLength), MOST_ENTRIES).default({}),
  tsconfig: Path.optional(),
  jsx_factory: Text.optional(),
  jsx_fragment: Text.optional(),
  minify: z.boolean().default(false),
  keep_names: z.boolean().default(true),
  build: z
    .object({
      command: Text.optional(),
      cwd: Path.optional(),
      watch_dir: z.union([Path, z.array(Path).max(100)]).default("src"),
    })
    .optional(),
};

/** One environment of a config, with what it inherits. */
export const WranglerConfig = z.object({
  name: WorkerName,
  ...BUILD_FIELDS,
  workers_dev: z.boolean().optional(),
  limits: z.object({ cpu_ms: LIMIT_FIELDS.cpu_ms.optional() }).default({}),
  triggers: z.object({ crons: list(CloudflareCron) }).default({ crons: [] }),
  vars: tables(EnvName, bounded(z.unknown(), LIMITS.varLength), LIMITS.varsPerFunction).default({}),
  secrets: z.object({ required: list(EnvName) }).default({ required: [] }),
  kv_namespaces: list(z.object({ binding: EnvName, id: Text.optional() })),
  r2_buckets: list(z.object({ binding: EnvName, bucket_name: Text.optional() })),
  services: list(z.object({ binding: EnvName, ...ServiceBinding.shape })),
  version_metadata: z.object({ binding: EnvName }).optional(),
  durable_objects: z
    .object({
      bindings: list(z.object({ name: EnvName, class_name: ExportName, script_name: Text.optional() })),
    })
    .default({ bindings: [] }),
  migrations: list(Migration, MOST_ENTRIES),
  exports: tables(ExportName, Export, LIMITS.namesPerGrant).default({}),
});
export type WranglerConfig = z.infer<typeof WranglerConfig>;
