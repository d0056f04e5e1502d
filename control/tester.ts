/** Runs a saved version of a typed function. It has development's data and secrets, but instances of its own. */
import type { Project } from "../model/api.ts";
import { LoamsError } from "../model/errors.ts";
import { parseJson, weightOf } from "../model/json.ts";
import { LIMITS } from "../model/limits.ts";
import { unknown } from "../model/problems.ts";
import { forTest } from "../model/revision.ts";
import { functionOf, type Site, type SiteFunction, siteOf } from "../model/site.ts";
import type { FunctionSnapshot, Snapshot } from "../model/snapshot.ts";
import type { AuthPolicy } from "../model/typed/auth-policy.ts";
import type { Test, Tested } from "../model/typed/draft.ts";
import { type Call, newId, type Order } from "../model/typed/execution.ts";
import type { ActivatorParts } from "./activator.ts";
import { checkSite } from "./checks.ts";
import { checkSecretsAllowed } from "./policy-checks.ts";
import { checkQueries } from "./query-checks.ts";
import { checkSecrets } from "./secret-checks.ts";

/** Every server has it. Another runner would have to publish code that nobody has deployed. */
const RUNNER = "supervisor";

type TesterParts = Pick<
  ActivatorParts,
  "store" | "provisioner" | "secrets" | "authorizer" | "sites" | "readying" | "queryMode"
> & {
  run(order: Order): Call;
};

export class Tester {
  readonly #parts: TesterParts;
  readonly #underWay = new Map<string, number>();

  constructor(parts: TesterParts) {
    this.#parts = parts;
  }

  /** `subject` is the token that asks. */
  async test(
    project: Project,
    name: string,
    test: Test,
    subject: string,
    signal: AbortSignal,
  ): Promise<Tested> {
    const count = (by: number): void =>
      void this.#underWay.set(project.org, (this.#underWay.get(project.org) ?? 0) + by);
    if ((this.#underWay.get(project.org) ?? 0) >= LIMITS.testsAtOnce)
      throw new LoamsError("RATE_LIMITED", `An org may run ${LIMITS.testsAtOnce} tests at once`);
    count(1);
    return this.#test(project, name, test, subject, signal).finally(() => count(-1));
  }

  async #test(
    project: Project,
    name: string,
    test: Test,
    subject: string,
    signal: AbortSignal,
  ): Promise<Tested> {
    const { store, provisioner, sites, readying, run } = this.#parts;
    const id = newId();
    const site = await this.#siteOf(project, await this.#saved(project, name, test.number), id);
    const fn = functionOf(site, name);
    if (!fn) throw new LoamsError("NOT_FOUND", `There is no saved function ${name}`);
    const policy = test.endpoint === undefined ? undefined : firstPolicyOf(sites.find(site), test.endpoint);
    const permissions = test.permissions ?? policy?.permissions ?? ["*"];
    const caller = {
      type: "test",
      subject,
      permissions,
      tenant: test.tenant ?? policy?.tenant ?? null,
    } as const;

    const revisions = site.functions.map((it) => it.revision);
    const endReadying = readying(revisions);
    try {
      await provisioner.ready(revisions);
      const call = run({
        id,
        source: "test",
        site,
        fn,
        caller,
        input: test.input,
        correlationId: id,
        endpoint: test.endpoint,
      });
      if (signal.aborted) call.cancel();
      signal.addEventListener("abort", call.cancel);
      const [{ output }, execution] = await Promise.all([call.result, call.recorded]);
      await provisioner.undeployExactly(revisions);
      const logs = await store.logs.read(project, { invocation_id: id, limit: LIMITS.recordsPerPage });
      const shown = output === undefined ? undefined : valueOfOutput(Buffer.from(output));
      return { output: shown, execution, logs };
    } finally {
      endReadying();
      provisioner.undeploy(revisions);
    }
  }

  /** The function with all that it may call, each as last saved, or the one at an earlier version. */
  async #saved({ name: project }: Project, name: string, number: number | undefined): Promise<Snapshot> {
    const { drafts } = this.#parts.store;
    const draft = await drafts.find(project);
    const saved = new Map(draft?.functions.map((fn) => [fn.name, fn]));
    const latest = saved.get(name);
    if (!draft || !latest)
      throw new LoamsError(
        "NOT_FOUND",
        `${name}: ${unknown("typed function", name, [...saved.keys()])}. \`loams save\` saves a project's`,
      );
    const first = number === undefined ? latest : await drafts.definitionOf(project, name, number);
    if (!first)
      throw new LoamsError(
        "NOT_FOUND",
        `${name} has no version ${number}; \`loams versions\` lists those that are kept`,
      );
    const reached = new Map<string, FunctionSnapshot>([[name, first]]);
    for (const { environments } of reached.values()) {
      for (const target of environments.development.calls ?? []) {
        const fn = saved.get(target);
        if (fn && !reached.has(target)) reached.set(target, fn);
      }
    }
    return { ...draft, functions: [...reached.values()].map(atHome) };
  }

  /** Its revisions are this test's alone, so it shares no instance, and no limit of a function, with live calls. */
  async #siteOf({ org, name, development }: Project, snapshot: Snapshot, id: string): Promise<Site> {
    const { store, provisioner, secrets, authorizer, queryMode } = this.#parts;
    const plain = siteOf({ org, project: name, environment: "development" }, snapshot, [], development);
    const apart = (fn: SiteFunction): SiteFunction => ({
      ...fn,
      key: `${fn.key}/test`,
      revision: forTest(fn.revision, id),
    });
    const used = new Set(plain.functions.flatMap((fn) => fn.revision.queries ?? []));
    const queries = new Map([...plain.queries].filter(([query]) => used.has(query)));
    const site = { ...plain, queries, functions: plain.functions.map(apart) };
    checkSite(site, snapshot, {
      policy: store.orgs.get(org).policy,
      runners: [...provisioner.runners.keys()],
      claimantsOf: () => [],
    });
    await checkQueries(site, queryMode, store);
    await checkSecretsAllowed(site, authorizer);
    await checkSecrets(site, secrets);
    return site;
  }
}

function valueOfOutput(json: Buffer): unknown {
  weightOf(json, "The output");
  return parseJson(json, "The output");
}

function atHome(fn: FunctionSnapshot): FunctionSnapshot {
  const { burst: _, isolation: _packed, ...settings } = fn.environments.development;
  return { ...fn, environments: { ...fn.environments, development: { ...settings, runner: RUNNER } } };
}

function firstPolicyOf(active: Site | undefined, name: string): Pick<AuthPolicy, "permissions" | "tenant"> {
  const endpoint = active?.endpoints.get(name);
  if (endpoint) return endpoint.auth[0] ?? { permissions: [] };
  throw new LoamsError(
    "NOT_FOUND",
    `${name}: ${unknown("development endpoint", name, [...(active?.endpoints.keys() ?? [])])}`,
  );
}
