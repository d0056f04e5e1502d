import { z } from "zod";
import { clashesIn } from "./grants.ts";
import { LIMITS } from "./limits.ts";
import { Digest, ENVIRONMENTS, hostLabelProblems, Name } from "./names.ts";
import { HostName } from "./network.ts";
import { table, tables, unknown } from "./problems.ts";
import { Contract, Settings } from "./settings.ts";
import { STATIC_RUNNER } from "./static-manifest.ts";
import { Subscriptions } from "./subscription.ts";
import { Collection } from "./typed/collection.ts";
import { Endpoint, secretsOf } from "./typed/endpoint.ts";
import { NamedQuery } from "./typed/query.ts";
import { referenceProblems } from "./typed/references.ts";
import { Schedule } from "./typed/schedule.ts";
import { Signature } from "./typed/signature.ts";

export const FunctionSnapshot = table({
  name: Name,
  version: Digest.describe("The digest of the function's artifact"),
  contract: Contract,
  public: z.boolean(),
  hosts: z.array(HostName).max(LIMITS.hosts),
  subscriptions: Subscriptions.optional(),
  /** Only for a typed function, whose contract is `fetch`. */
  typed: Signature.optional(),
  environments: table({ development: Settings, production: Settings }),
});
export type FunctionSnapshot = z.infer<typeof FunctionSnapshot>;

/** The tables that the manifest and the snapshot share. */
export const BINDING_FIELDS = {
  endpoints: tables(Name, Endpoint, LIMITS.endpointsPerProject).optional(),
  schedules: tables(Name, Schedule, LIMITS.endpointsPerProject).optional(),
  queries: tables(Name, NamedQuery, LIMITS.endpointsPerProject).optional(),
};

/** All that a deployment is. It holds the settings of both environments, so a release needs no source. */
export const Snapshot = table({
  format: z.literal(1),
  project: Name,
  functions: z.array(FunctionSnapshot).min(1).max(LIMITS.functionsPerProject),
  collections: tables(Name, Collection, LIMITS.endpointsPerProject).optional(),
  ...BINDING_FIELDS,
}).superRefine(({ project, functions, ...parts }, context) => {
  const members = new Map(functions.map((fn) => [fn.name, { ...fn, ...fn.environments.development }]));
  for (const { path, cause } of referenceProblems(members, parts))
    context.addIssue({ code: "custom", path: [...path], message: cause });
  const names = functions.map((fn) => fn.name);
  for (const { fn, cause } of hostLabelProblems(project, names)) {
    context.addIssue({ code: "custom", path: ["functions", fn], message: cause });
  }
  const claimed = new Set<string>();
  for (const fn of functions) {
    const { development, production } = fn.environments;
    const strangers = (development.calls ?? []).filter((name) => !fn.typed && !names.includes(name));
    const problems = [
      ...clashesIn({ ...development, vars: { ...development.vars, ...production.vars } }),
      ...strangers.map((name) => ({ key: "calls", cause: `${name}: ${unknown("function", name, names)}` })),
    ];
    if (fn.contract === "static" && fn.subscriptions)
      problems.push({ key: "subscriptions", cause: "a static site can't have any" });
    if (fn.typed && (fn.contract !== "fetch" || fn.public || fn.subscriptions))
      problems.push({ key: "typed", cause: "is only for a fetch artifact that nothing else reaches" });
    problems.push(...assetsProblems(fn, functions).map((cause) => ({ key: "worker", cause })));
    for (const { key, cause } of problems)
      context.addIssue({ code: "custom", path: ["functions", fn.name, key], message: cause });
    for (const host of fn.hosts) {
      const path = ["functions", fn.name, "hosts"];
      if (claimed.has(host))
        context.addIssue({ code: "custom", path, message: `claims ${host} a second time` });
      claimed.add(host);
    }
  }
});
export type Snapshot = z.infer<typeof Snapshot>;

function assetsProblems(fn: FunctionSnapshot, all: readonly FunctionSnapshot[]): string[] {
  const causes = ENVIRONMENTS.flatMap((environment) => {
    const name = fn.environments[environment].worker?.assets?.site;
    if (name === undefined) return [];
    if (fn.contract !== "fetch") return "only a fetch function can have assets";
    const site = all.find((it) => it.name === name);
    if (site?.contract === "static" && site.environments[environment].runner === STATIC_RUNNER) return [];
    return `assets.site: "${name}" must be a static function of this project, on the runner "${STATIC_RUNNER}"`;
  });
  return [...new Set(causes)];
}

/** The names of the secrets that the server itself reads: for an endpoint's policies, or to reach a database. */
export function serverSecretsOf(endpoints: Iterable<Endpoint>, queries: Iterable<NamedQuery>): string[] {
  return [...[...endpoints].flatMap(secretsOf), ...[...queries].map((query) => query.database)];
}
