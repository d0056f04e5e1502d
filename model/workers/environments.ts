/** Which of a Wrangler config's environments each of ours is, and what it holds. */
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { isObject } from "../json.ts";
import type { Environment } from "../names.ts";
import { invalid, type Problem, plainWording, problemsOf, unknown } from "../problems.ts";
import { BUILD_FIELDS, WranglerConfig } from "./config.ts";
import { keysInUse, leftoversOf } from "./leftovers.ts";
import { objectsOf } from "./objects.ts";
import { PLAN_VAR } from "./protocol.ts";
import type { DurableObjects } from "./worker.ts";

type Document = Record<string, unknown>;

/** What an environment takes from the top level. Bindings, vars and `define` it must spell out again. */
const INHERITED = new Set([
  ...Object.keys(BUILD_FIELDS).filter((key) => key !== "define"),
  ...["workers_dev", "route", "routes", "limits", "triggers", "migrations", "exports"],
  ...["pages_build_output_dir", "site", "wasm_modules", "text_blobs", "data_blobs", "addresses"],
]);

export interface WorkerEnvironment {
  /** Wrangler's name for it. The top level has none. */
  name: string | undefined;
  config: WranglerConfig;
  objects: DurableObjects | undefined;
  /** With neither a workers.dev name nor a route, only service bindings and crons reach it. */
  isPublic: boolean;
}

export interface Choice {
  /** The Wrangler environment for both of ours. Without it, each takes its namesake, or else the top level. */
  named: string | undefined;
  /** Nothing will be released, so production's settings don't matter. */
  isDev: boolean;
}

export interface WorkerEnvironments extends Record<Environment, WorkerEnvironment> {
  /** Lines for the build's log. */
  log: string[];
}

/** Throws with all that is wrong in the environments that are used. */
export function environmentsOf(document: Document, file: string, choice: Choice): WorkerEnvironments {
  const defined = Object.keys(isObject(document.env) ? document.env : {});
  const named = namedIn(document, file, choice.named);
  const pick = (own: Environment): string | undefined => named ?? defined.find((it) => it === own);
  const [ofDevelopment, ofProduction] = [
    pick("development"),
    pick(choice.isDev ? "development" : "production"),
  ];

  const findings: Findings = { problems: [], warnings: [], idle: [] };
  const development = environmentOf(document, ofDevelopment, findings);
  const production =
    ofProduction === ofDevelopment ? development : environmentOf(document, ofProduction, findings);
  if (development && production)
    findings.problems.push(...differences(development, production, ofProduction));
  if (!development || !production || findings.problems.length > 0) throw invalid(file, findings.problems);

  const unused = defined.filter((it) => it !== ofDevelopment && it !== ofProduction && it !== "production");
  // A framework's tool writes defaults that nobody asked for.
  const idle = findings.idle.filter(
    (it) => !("topLevelName" in document && /^(dev|python_modules)$/.test(it)),
  );
  const log = [
    ...findings.warnings.map(({ path, cause }) => `warning: ${z.core.toDotPath(path)}: ${cause}`),
    ...(idle.length > 0 ? [`note: of no effect here: ${[...new Set(idle)].slice(0, 50).join(", ")}`] : []),
    ...(unused.length > 0 && named === undefined
      ? [
          `note: not used: ${unused.map((it) => `env.${it}`).join(", ")}; choose one with CLOUDFLARE_ENV, or wrangler_env in a loams.toml`,
        ]
      : []),
  ];
  return { development, production, log: log.map((line) => `${file}: ${line}`) };
}

/** The Worker's name on Cloudflare, which for an environment has that environment's name added. */
function nameIn(document: Document, environment: string | undefined): unknown {
  if (environment === undefined || "topLevelName" in document) return document.name;
  const derived = typeof document.name === "string" ? `${document.name}-${environment}` : undefined;
  return ownOf(document, environment).name ?? derived;
}

/** A generated config is flat: the build has chosen its environment. */
function namedIn(document: Document, file: string, named: string | undefined): string | undefined {
  if (named === undefined || named === document.targetEnvironment) return undefined;
  const defined = Object.keys(isObject(document.env) ? document.env : {});
  if (defined.includes(named)) return named;
  const cause =
    "topLevelName" in document
      ? `this was generated for another environment; build again with CLOUDFLARE_ENV=${named}`
      : unknown("environment", named, defined);
  throw invalid(file, [{ path: ["env", named], cause }]);
}

interface Findings {
  problems: Problem[];
  warnings: Problem[];
  idle: string[];
}

function ownOf({ env }: Document, name: string): Document {
  const own = isObject(env) ? env[name] : undefined;
  return isObject(own) ? own : {};
}

function environmentOf(
  document: Document,
  name: string | undefined,
  findings: Findings,
): WorkerEnvironment | undefined {
  const { env: _env, ...top } = document;
  const own = name === undefined ? top : ownOf(document, name);
  const inherited = Object.entries(top).filter(([key]) => INHERITED.has(key));
  const given: Document = { ...Object.fromEntries(inherited), ...own, name: nameIn(document, name) };
  const placed = ({ path, cause }: Problem): Problem => ({
    path: name !== undefined && String(path[0]) in own ? ["env", name, ...path] : path,
    cause,
  });

  const { data: config, error } = WranglerConfig.safeParse(given, { error: plainWording });
  const known = Object.entries(given).filter(([key]) => key in WranglerConfig.shape);
  const { refused, warnings, idle } = leftoversOf(given, config ?? Object.fromEntries(known));
  const { objects, problems = [] } = config ? objectsOf(config) : {};
  const lacksSource = given.main === undefined && given.assets === undefined && refused.length === 0;
  if (lacksSource) problems.push({ path: ["main"], cause: "is required, unless there are assets" });
  const isNew = (it: Problem): boolean => !findings.problems.some((known) => isDeepStrictEqual(known, it));
  const all = [
    ...(error ? problemsOf(error) : []),
    ...refused,
    ...problems,
    ...(config ? clashesIn(config) : []),
  ];
  findings.problems.push(...all.map(placed).filter(isNew));
  findings.warnings.push(...warnings.map(placed));
  if (name !== undefined) noteUninherited(top, given, name, findings);
  findings.idle.push(...idle.map((path) => z.core.toDotPath(placed({ path, cause: "" }).path)));

  const hasRoute = [given.route ?? [], given.routes ?? []].flat().length > 0;
  const generatedFor =
    typeof document.targetEnvironment === "string" ? document.targetEnvironment : undefined;
  return (
    config && {
      name: name ?? generatedFor,
      config,
      objects,
      isPublic: hasRoute || config.workers_dev !== false,
    }
  );
}

/** A release would otherwise be the first to show that production lacks a binding. */
function noteUninherited(top: Document, given: Document, name: string, findings: Findings): void {
  const keys = keysInUse(top).filter((key) => !(key in given));
  const missed = keys.filter((key) => key in WranglerConfig.shape);
  if (missed.length > 0)
    findings.warnings.push({
      path: ["env", name],
      cause: `has no ${missed.join(" or ")}, which an environment does not inherit`,
    });
  findings.idle.push(...keys.filter((key) => !missed.includes(key)));
}

function clashesIn(config: WranglerConfig): Problem[] {
  const bindings = {
    vars: Object.keys(config.vars),
    secrets: config.secrets.required,
    kv_namespaces: config.kv_namespaces.map((it) => it.binding),
    r2_buckets: config.r2_buckets.map((it) => it.binding),
    services: config.services.map((it) => it.binding),
    durable_objects: config.durable_objects.bindings.map((it) => it.name),
    assets: [config.assets?.binding ?? []].flat(),
    version_metadata: [config.version_metadata?.binding ?? []].flat(),
  };
  const owners = new Map([[PLAN_VAR, "Loams itself"]]);
  return Object.entries(bindings).flatMap(([key, names]) =>
    names.flatMap((name) => {
      const owner = owners.get(name);
      owners.set(name, key);
      return owner ? { path: [key], cause: `${name} is also a binding in ${owner}` } : [];
    }),
  );
}

function differences(one: WorkerEnvironment, other: WorkerEnvironment, name = "development"): Problem[] {
  const cause = `differs between the environments, but one build serves both; deploy each on its own, as with CLOUDFLARE_ENV=${name}`;
  const differs = (key: string): boolean =>
    !isDeepStrictEqual(Reflect.get(one.config, key), Reflect.get(other.config, key));
  const keys = [
    ...Object.keys(BUILD_FIELDS).filter(differs),
    ...(one.isPublic === other.isPublic ? [] : ["workers_dev"]),
  ];
  return keys.map((key) => ({ path: ["env", name, key], cause }));
}
