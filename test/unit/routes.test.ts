import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Routes } from "../../gateway/routes.ts";
import { ENVIRONMENTS, hostLabel, pathPrefix } from "../../model/names.ts";
import { siteOf } from "../../model/site.ts";
import { Metrics } from "../../server/metrics.ts";

const ORGS = ["acme", "zenith"];
const PROJECTS = ["shop", "blog", "my_app"];
const NAMES = ["a", "b", "c"];
const HOSTS = ["x.example", "y.example", "a--shop.localhost"];
const one = (values) => fc.constantFrom(...values);

const anyFunction = fc.record({
  name: one(NAMES),
  version: one(["v1", "v2"]),
  public: fc.boolean(),
  hosts: fc.subarray(HOSTS),
  worker: fc.option(fc.record({ name: one(NAMES) }), { nil: undefined }),
});
const anySite = fc
  .record({
    placement: fc.record({ org: one(ORGS), project: one(PROJECTS), environment: one(ENVIRONMENTS) }),
    functions: fc.uniqueArray(anyFunction, { selector: (it) => it.name }),
    endpoints: fc.dictionary(one(NAMES), fc.constant({ kind: "http" })),
  })
  .map(({ placement, functions, endpoints }) => made(placement, functions, endpoints));
const anySteps = fc.array(fc.oneof(fc.array(anySite, { maxLength: 3 }), one(PROJECTS)), { maxLength: 12 });

function made(placement, functions, endpoints = {}) {
  const snapshots = functions.map(({ worker, ...fn }) => ({
    ...fn,
    contract: "fetch",
    environments: { [placement.environment]: { runner: "supervisor", worker } },
  }));
  return siteOf(placement, { functions: snapshots, endpoints }, HOSTS);
}

/** The answer to every question that the names above allow. */
function answersOf(routes) {
  const told = (fn) => fn && `${fn.key} ${fn.revision.id}`;
  const resolved = (host, target) => {
    try {
      return told(routes.resolve(host, target).fn);
    } catch (error) {
      return error.code;
    }
  };
  const answers = HOSTS.map((host) => [resolved(host, "/"), routes.claimantsOf(host).map(told).sort()]);
  for (const org of ORGS) {
    const sites = routes.sitesOf(org);
    answers.push(sites.map((it) => `${it.project} ${it.environment}`).sort());
    for (const environment of ENVIRONMENTS)
      for (const name of NAMES) {
        answers.push(routes.workersNamed({ org, environment }, name).map(told).sort());
        for (const project of PROJECTS) {
          const prefix = pathPrefix(project, name, environment);
          answers.push([
            told(routes.functionIn({ org, project, environment }, name)),
            resolved("localhost", prefix),
            resolved(`${hostLabel(project, name, environment)}.localhost`, "/"),
            sites.includes(routes.endpointAt(prefix.replace("fn", "http"))?.site),
          ]);
        }
      }
  }
  return answers;
}

test("routes that were changed step by step agree with those built afresh, and so does what they told", async () => {
  const property = fc.property(anySteps, (steps) => {
    const followed = new Set();
    const routes = new Routes("localhost", false, ({ gone, come }) => {
      for (const site of gone) expect(followed.delete(site)).toBe(true);
      for (const site of come) followed.add(site);
    });
    const model = new Map();
    for (const step of steps) {
      if (Array.isArray(step)) {
        routes.set(step);
        for (const site of step) model.set(`${site.environment} ${site.project}`, site);
      } else {
        routes.delete(step);
        for (const environment of ENVIRONMENTS) model.delete(`${environment} ${step}`);
      }
    }
    const afresh = new Routes("localhost", false, () => {});
    afresh.set([...model.values()]);
    expect(answersOf(routes)).toEqual(answersOf(afresh));
    expect(followed.symmetricDifference(new Set(model.values())).size).toBe(0);
  });
  await fc.assert(property, { seed: 9, numRuns: 150 });
});

test("followers hear of the first load even if it is empty, and after it only of the site that changed", () => {
  const changes = [];
  const routes = new Routes("localhost", false, (change) => changes.push(change));
  const site = (project) => made({ org: "acme", project, environment: "production" }, []);
  const [shop, blog, heir] = [site("shop"), site("blog"), site("shop")];
  for (const sites of [[], [shop, blog], [heir]]) routes.set(sites);
  routes.delete("blog");
  expect(changes).toEqual([
    { gone: [], come: [] },
    { gone: [], come: [shop, blog] },
    { gone: [shop], come: [heir] },
    { gone: [blog], come: [] },
  ]);
});

test("metrics keep a version while either environment serves it, and lose all of a deleted project", async () => {
  const metrics = new Metrics();
  const routes = new Routes("localhost", false, (change) => metrics.serve(change));
  const deploy = (environment, version) =>
    routes.set([made({ org: "acme", project: "shop", environment }, [{ name: "a", version, hosts: [] }])]);
  const scrape = async () =>
    (await metrics.render(new Map(), { reports: 0, droppedReports: 0, spooledBytes: 0 })).text;
  for (const environment of ENVIRONMENTS) deploy(environment, "v1");
  const [fn] = routes.functions();
  metrics.addOutcome({ revision: fn.revision, startedAt: 0, endedAt: 1 });
  metrics.addVisit({ to: fn, status: 200, requestBytes: 0, responseBytes: 0, seconds: 1 });
  metrics.services.addCall(fn.revision, "state", 200, 1);
  await scrape();
  deploy("development", "v2");
  const text = await scrape();
  for (const series of [/invocations_total.*"v1".* 1$/m, /requests_total.*shop/, /calls_total.*shop/])
    expect(text).toMatch(series);
  deploy("production", "v2");
  expect(await scrape()).not.toContain('"v1"');
  routes.delete("shop");
  expect(await scrape()).not.toContain("shop");
});
