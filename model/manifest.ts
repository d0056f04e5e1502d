import { z } from "zod";
import { AppProtocol, Command, PinnedImage } from "./app.ts";
import { componentProblems, isComponentPath } from "./component.ts";
import { Grants } from "./grants.ts";
import { LIMITS } from "./limits.ts";
import { type Environment, hostLabelProblems, Name } from "./names.ts";
import { HostName } from "./network.ts";
import {
  checked,
  invalid,
  MOST_SHOWN,
  type Problem,
  problemsOf,
  table,
  tables,
  unknown,
} from "./problems.ts";
import {
  type Contract,
  DEFAULT_LIMITS,
  KnativeSettings,
  LambdaSettings,
  LIMIT_FIELDS,
  Network,
  type Settings,
  Vars,
} from "./settings.ts";
import { BINDING_FIELDS } from "./snapshot.ts";
import { runnerOfSite, siteProblems } from "./static-manifest.ts";
import { Subscriptions } from "./subscription.ts";
import { Indexes } from "./typed/collection.ts";
import { type Member, referenceProblems } from "./typed/references.ts";
import { SIGNATURE_FIELDS } from "./typed/signature.ts";

export const MANIFEST_FILE = "loams.toml";

/** `typed` is a way of writing a function, and is built into a `fetch` artifact. */
const Style = z.enum(["fetch", "http-port", "static", "typed"]);
type Style = z.infer<typeof Style>;

const Isolation = z
  .enum(["function", "tenant"])
  .optional()
  .describe('"function" (the default) is a process each; "tenant" packs an org\'s functions into one');

const OVERRIDABLE = {
  isolation: Isolation,
  runner: Name.optional().describe(
    'Where it runs: "supervisor" (the default), "lambda", "knative" or "process"',
  ),
  burst: z
    .union([Name, z.literal(false)], 'must be a runner, such as "lambda", or false')
    .optional()
    .describe("The runner that takes the calls for which its own has no room"),
  lambda: LambdaSettings.optional(),
  knative: KnativeSettings.optional(),
  limits: table(LIMIT_FIELDS).partial().optional(),
  network: Network.optional(),
  vars: Vars.optional().describe("Strings that the function reads as env.NAME"),
};

const Path = z.string().min(1).max(1024);

const TYPED_KEYS = ["input", "output", "collections", "queries", ...Object.keys(SIGNATURE_FIELDS)];

/** A typed function is reached only through its bindings, and the build finds what it calls. */
const NOT_FOR_TYPED: Record<string, string> = {
  hosts: "a typed function is reached only through its endpoints",
  subscriptions: "a typed function takes no events",
  calls: "the build finds what a typed function calls",
};

/** The keys that only some contracts have, and those contracts. */
const SOURCE_KEYS: Record<string, readonly Style[]> = {
  ...Object.fromEntries(TYPED_KEYS.map((key) => [key, ["typed"]])),
  entry: ["fetch", "http-port", "typed"],
  durable: ["fetch"],
  wrangler: ["fetch"],
  isolation: ["fetch", "typed"],
  command: ["http-port"],
  image: ["http-port"],
  protocol: ["http-port"],
  dir: ["http-port", "static"],
  spa: ["static"],
};

const FunctionManifest = table({
  contract: Style.default("fetch").describe("How the function is called"),
  entry: Path.optional().describe(
    "The module whose default export is the function, a wasi:http component, or a Node app's main file",
  ),
  wrangler: Path.optional().describe("A Wrangler config, or its folder, in place of entry"),
  wrangler_env: z.string().min(1).max(255).optional().describe("The environment of that config to use"),
  durable: Path.optional().describe("The module whose exports are Resonate functions"),
  command: Command.optional().describe("The program that listens on $PORT, and its arguments"),
  image: PinnedImage.optional().describe("The image that Knative runs"),
  protocol: z
    .enum([...AppProtocol.options, "dapr-grpc"])
    .optional()
    .describe(
      'What an app speaks on its port: "http1" (the default), "h2c", or "dapr-grpc" for Dapr\'s gRPC callback',
    ),
  dir: Path.optional().describe("A static site's folder, or an app's if that is not the project's"),
  spa: z.boolean().optional().describe("Whether a page that the site lacks gets its index.html"),
  public: z.boolean().default(true).describe("Whether the function has URLs"),
  hosts: z.array(HostName).max(LIMITS.hosts).default([]).describe("Further host names in production"),
  subscriptions: Subscriptions.optional(),
  input: Path.optional().describe("The file with the JSON Schema of a typed function's input"),
  output: Path.optional().describe("The same for its output"),
  ...SIGNATURE_FIELDS,
  ...OVERRIDABLE,
  ...Grants.shape,
});
export type FunctionManifest = z.infer<typeof FunctionManifest>;

const CollectionManifest = table({
  schema: Path.describe("The file with the JSON Schema of a record's data"),
  indexes: Indexes,
});

const Overrides = table({ functions: z.record(Name, table(OVERRIDABLE)).default({}) });

export const Manifest = table({
  project: Name.describe("The project's slug, unique on a server"),
  isolation: Isolation,
  functions: z.record(Name, FunctionManifest).refine((functions) => {
    const count = Object.keys(functions).length;
    return count >= 1 && count <= LIMITS.functionsPerProject;
  }, `must have from 1 to ${LIMITS.functionsPerProject} functions, each in a [functions.NAME] table`),
  environments: table({ development: Overrides.optional(), production: Overrides.optional() }).default({}),
  collections: tables(Name, CollectionManifest, LIMITS.endpointsPerProject).optional(),
  ...BINDING_FIELDS,
});
export type Manifest = z.infer<typeof Manifest>;

const anyTable = z.record(z.string(), z.unknown()).catch({});

/** What can be made out of a manifest that may be wrong elsewhere, so that all problems show at once. */
const Outline = z.object({
  project: z.string().catch(""),
  functions: z.record(z.string(), anyTable).catch({}),
  environments: z.record(z.string(), z.object({ functions: anyTable }).catch({ functions: {} })).catch({}),
});

const PATH_KEYS = ["entry", "wrangler", "durable", "dir", "input", "output"] as const;

/** Says what is wrong with the file or folder that a key names, if anything. */
type PathProblem = (path: string, key: (typeof PATH_KEYS)[number]) => string | undefined;

/** The files of the `unread` functions need not be there. */
export function parseManifest(
  document: Record<string, unknown>,
  pathProblem: PathProblem,
  unread: readonly string[] = [],
): Manifest {
  const result = checked(Manifest, document, MANIFEST_FILE);
  const problems: Problem[] = result.success ? [] : problemsOf(result.error);

  const { project, functions, environments } = Outline.parse(document);
  const names = Object.keys(functions);
  for (const { fn, cause } of hostLabelProblems(project, names)) {
    problems.push({ path: ["functions", fn], cause });
  }
  for (const [name, keys] of Object.entries(functions)) {
    for (const [key, cause] of sourceProblems(keys, unread.includes(name) ? () => undefined : pathProblem))
      if (cause) problems.push({ path: ["functions", name, key], cause });
    const overrides = Object.entries(environments).map(([environment, { functions }]) => ({
      at: ["environments", environment, "functions", name],
      table: functions[name],
    }));
    for (const { at, table } of [{ at: ["functions", name], table: keys }, ...overrides]) {
      problems.push(...componentProblems(at, table, isComponentPath(keys.entry)));
      if (keys.contract === "static") problems.push(...siteProblems(at, table));
    }
  }
  for (const [environment, overrides] of Object.entries(environments)) {
    for (const name of Object.keys(overrides.functions).filter((it) => !Object.hasOwn(functions, it))) {
      // The search for a near name is spared where nobody will see it.
      const cause = problems.length < MOST_SHOWN ? unknown("function", name, names) : "unknown function";
      problems.push({ path: ["environments", environment, "functions", name], cause });
    }
  }
  if (result.success) {
    const members = Object.entries(result.data.functions).map(([name, fn]): [string, Member] => [
      name,
      fn.contract === "typed"
        ? { ...fn, typed: { permissions: fn.permissions }, calls: [] }
        : { ...fn, contract: builtContractOf(fn) },
    ]);
    problems.push(...referenceProblems(new Map(members), result.data));
  }

  if (!result.success || problems.length > 0) throw invalid(MANIFEST_FILE, problems);
  return result.data;
}

function* sourceProblems(
  keys: Record<string, unknown>,
  pathProblem: PathProblem,
): Generator<[key: string, cause: string | undefined]> {
  const contract = Style.safeParse(keys.contract ?? "fetch").data;
  if (!contract) return;
  const has = (key: string): boolean => keys[key] !== undefined;
  const misplaced = Object.entries(SOURCE_KEYS).filter(([key, its]) => has(key) && !its.includes(contract));
  for (const [key, its] of misplaced)
    yield [key, `needs contract = ${its.map((it) => `"${it}"`).join(" or ")}`];
  if (misplaced.length > 0) return;

  if (contract === "fetch" && !["entry", "durable", "wrangler"].some(has)) yield ["entry", "is required"];
  for (const key of ["entry", "durable"])
    if (has("wrangler") && has(key)) yield [key, "can't stand beside wrangler; keep one"];
  if (contract !== "fetch" && isComponentPath(keys.entry))
    yield ["contract", 'must be "fetch" for a Wasm component; remove it'];
  if (has("wrangler_env") && !has("wrangler")) yield ["wrangler_env", "needs wrangler"];
  if (contract === "typed") {
    if (!has("entry")) yield ["entry", "is required"];
    if (keys.public === true) yield ["public", `${NOT_FOR_TYPED.hosts}; remove it`];
    for (const [key, reason] of Object.entries(NOT_FOR_TYPED))
      if (has(key)) yield [key, `${reason}; remove it`];
  }
  if (contract === "static" && !has("dir")) yield ["dir", "is required"];
  if (contract === "http-port" && !["entry", "command", "image"].some(has))
    yield ["entry", "is required, unless there is a command or an image"];
  if (has("entry") && has("command")) yield ["command", "can't stand beside entry; keep one"];
  for (const key of PATH_KEYS) {
    const path = keys[key];
    if (typeof path === "string" && path !== "") yield [key, pathProblem(path, key)];
  }
}

export function builtContractOf({ contract, entry }: FunctionManifest): Contract {
  if (isComponentPath(entry)) return "wasi-http";
  return contract === "typed" ? "fetch" : contract;
}

/** An environment's `vars`, `limits` and `knative` override key by key; its other keys replace. */
export function settingsOf(
  manifest: Manifest,
  name: string,
  environment: Environment,
  defaults: Pick<FunctionManifest, "limits" | "network" | "vars"> = {},
): Settings {
  const base = manifest.functions[name];
  const override = manifest.environments[environment]?.functions[name];
  const named = override?.runner ?? base?.runner ?? "supervisor";
  const runner = base?.contract === "static" ? runnerOfSite(named) : named;
  const burst = override?.burst ?? base?.burst;
  const lambda = override?.lambda ?? base?.lambda;
  const knative = { ...base?.knative, ...override?.knative };
  const isolation = override?.isolation ?? base?.isolation ?? manifest.isolation;
  const isPacked = isolation === "tenant" && base !== undefined && builtContractOf(base) === "fetch";
  return {
    runner,
    ...(isPacked && { isolation }),
    // A function that runs on its burst runner anyway has nowhere further to go.
    ...(burst && burst !== runner && { burst }),
    ...(lambda && { lambda }),
    ...(Object.keys(knative).length > 0 && { knative }),
    ...(base?.protocol === "dapr-grpc" && { app_callback: true }),
    limits: { ...DEFAULT_LIMITS, ...defaults.limits, ...base?.limits, ...override?.limits },
    network: override?.network ?? base?.network ?? defaults.network ?? { allow: [] },
    vars: { ...defaults.vars, ...base?.vars, ...override?.vars },
    ...Grants.parse(base ?? {}),
  };
}
