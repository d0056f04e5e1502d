import { z } from "zod";
import { clashesIn } from "./grants.ts";
import { LIMITS } from "./limits.ts";
import { Digest, hostLabelProblems, Name } from "./names.ts";
import { HostName } from "./network.ts";
import { table, unknown } from "./problems.ts";
import { Contract, Settings } from "./settings.ts";
import { Subscriptions } from "./subscription.ts";

const FunctionSnapshot = table({
  name: Name,
  version: Digest.describe("The digest of the function's artifact"),
  contract: Contract,
  public: z.boolean(),
  hosts: z.array(HostName).max(LIMITS.hosts),
  subscriptions: Subscriptions.optional(),
  environments: table({ development: Settings, production: Settings }),
});
export type FunctionSnapshot = z.infer<typeof FunctionSnapshot>;

/** All that a deployment is. It holds the settings of both environments, so a release needs no source. */
export const Snapshot = table({
  format: z.literal(1),
  project: Name,
  functions: z.array(FunctionSnapshot).min(1).max(LIMITS.functionsPerProject),
}).superRefine(({ project, functions }, context) => {
  const names = functions.map((fn) => fn.name);
  for (const { fn, cause } of hostLabelProblems(project, names)) {
    context.addIssue({ code: "custom", path: ["functions", fn], message: cause });
  }
  const claimed = new Set<string>();
  for (const fn of functions) {
    const { development, production } = fn.environments;
    const strangers = (development.calls ?? []).filter((name) => !names.includes(name));
    const problems = [
      ...clashesIn({ ...development, vars: { ...development.vars, ...production.vars } }),
      ...strangers.map((name) => ({ key: "calls", cause: `${name}: ${unknown("function", name, names)}` })),
    ];
    if (fn.contract === "static" && fn.subscriptions)
      problems.push({ key: "subscriptions", cause: "a static site can't have any" });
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
