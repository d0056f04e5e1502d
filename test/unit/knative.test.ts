import { join } from "node:path";
import * as fc from "fast-check";
import ipaddr from "ipaddr.js";
import { stringify } from "smol-toml";
import { describe, expect, test } from "vitest";
import { mayBePrivate } from "../../model/host-rules.ts";
import { loadKubeconfig } from "../../runners/knative/kubeconfig.ts";
import { isProjectNamespace, namespaceOf, serviceNameOf } from "../../runners/knative/names.ts";
import { PodLogs } from "../../runners/knative/pod-logs.ts";
import { verdictOn } from "../../runners/knative/readiness.ts";
import { refusalsOf } from "../../runners/knative/refusals.ts";
import { addressRules, grantedServices, serviceRule } from "../../runners/knative/resources/egress.ts";
import { lacksOfRoom } from "../../runners/knative/room.ts";
import { servicesReachOf } from "../../runners/knative/services-reach.ts";
import { ClusterSettings } from "../../runners/knative/settings.ts";
import { readPullSecret } from "../../runners/knative/survey.ts";
import { loadConfig } from "../../server/config.ts";
import { isPublic } from "../../services/egress-guard.ts";
import { scratch } from "../support/cleanup.ts";

const TABLE = {
  repository: "registry.example/loams",
  ingress: "http://10.9.0.1",
  cluster_cidrs: ["10.244.0.0/16", "34.1.0.0/16", "2600:1::/32", "fd00:10::/32"],
};
const SETTINGS = ClusterSettings.parse(TABLE);
const fileOf = (text) => join(scratch({ file: text }), "file");

describe("what a pod may reach", () => {
  const isIn = (address, cidr) => {
    const [one, range] = [ipaddr.parse(address), ipaddr.parseCIDR(cidr)];
    return one.kind() === range[0].kind() && one.match(range);
  };
  /** As Kubernetes reads the rules. */
  const permits = (rules, address, port) =>
    rules.some(
      ({ to, ports }) =>
        ports.some((it) => (it.port ?? port) === port) &&
        (to.length === 0 ||
          to.some(
            ({ ipBlock: { cidr, except = [] } }) =>
              isIn(address, cidr) && !except.some((it) => isIn(address, it)),
          )),
    );
  const inUrl = (address) => new URL(`http://${address.includes(":") ? `[${address}]` : address}`).hostname;
  const onNode = (allow, policy, address, port) => {
    try {
      return mayBePrivate(allow, policy, { host: inUrl(address), port }) || isPublic(address);
    } catch {
      return false;
    }
  };

  const address = fc.constantFrom(
    ...["10.0.0.1", "10.9.0.1", "10.244.3.4", "169.254.0.9", "34.1.2.3", "34.2.0.1", "93.184.216.34"],
    ...["2600:1::1", "2600:2::1", "2001:db8::1", "fd00:10::1", "fd00:11::1"],
  );
  const port = fc.constantFrom(80, 5432);
  const host = fc.oneof(
    fc.constant("*"),
    address.map(inUrl),
    fc.tuple(address, fc.nat(32)).map(([it, bits]) => `${inUrl(it)}/${bits}`),
  );
  const rules = fc.array(
    fc.tuple(host, fc.option(port, { freq: 3 })).map((parts) => parts.filter(Boolean).join(":")),
    { minLength: 1, maxLength: 5 },
  );

  test("is what it could reach on a node, less the cluster's own addresses and the ingress", async () => {
    const outcomes = new Set();
    await fc.assert(
      fc.property(rules, rules, address, port, (allow, policy, to, at) => {
        const isClusters = [...TABLE.cluster_cidrs, "10.9.0.1/32"].some((cidr) => isIn(to, cidr));
        const isPermitted = permits(addressRules(allow, policy, SETTINGS), to, at);
        expect(isPermitted).toBe(!isClusters && onNode(allow, policy, to, at));
        outcomes.add(`${isPermitted} ${isPublic(to)}`);
      }),
      { numRuns: 3000 },
    );
    expect(outcomes.size).toBe(4);
  });

  test('with "*" is every public address and no other', async () => {
    const everything = addressRules(["*"], ["*"], { ...SETTINGS, cluster_cidrs: [] });
    const special = [ipaddr.IPv4, ipaddr.IPv6]
      .flatMap((family) => Object.values(family.prototype.SpecialRanges).flat(2))
      .filter((it) => typeof it === "object" && !it.isIPv4MappedAddress?.())
      .map(String);
    for (const it of special) expect(permits(everything, it, 443), it).toBe(isPublic(it));
    await fc.assert(fc.property(fc.ipV4(), (it) => permits(everything, it, 443) === isPublic(it)));
  });

  test.each([
    [["[::ffff:10.244.0.0]/112:80"], ["[::]/0:80"], []],
    [["localhost:80", "127.0.0.1:80", "[::1]:80"], "open", []],
    [["api.example.com:443"], ["api.example.com", "*.example.com"], []],
    [["api.example.com:443"], ["34.2.0.0/16", "10.0.0.0/8:443"], ["34.2.0.0/16"]],
  ])("with %j under %j is %j", (allow, policy, cidrs) => {
    expect(
      addressRules(allow, policy, SETTINGS).flatMap(({ to }) => to.map((it) => it.ipBlock.cidr)),
    ).toEqual(cidrs);
  });

  test("is no Service of Knative, of its ingress or of any function, whatever the org is granted", () => {
    const ofProject = namespaceOf("another", { org: "acme", project: "shop" });
    const allow = ["knative-serving", "kourier-system", "edge", ofProject, "data"].map(
      (it) => `x.${it}.svc:80`,
    );
    const layout = { ...SETTINGS, ingress: "http://in.edge.svc.cluster.local" };
    expect(grantedServices(allow, allow, layout)).toEqual([{ name: "x", namespace: "data", port: 80 }]);
    expect(grantedServices(allow, ["*", "*.svc:80"], layout)).toEqual([]);
  });

  test.each([
    [{ ports: [{ port: 80 }] }, "selects no pods"],
    [{ type: "ExternalName", selector: { a: "b" } }, "selects no pods"],
    [{ selector: { a: "b" }, ports: [{ port: 80, protocol: "UDP" }, { port: 81 }] }, "has no port 80"],
  ])("is nothing through a Service like %j", (spec, lack) => {
    expect(serviceRule({ namespace: "data", port: 80 }, { spec }, ["TCP"]).lack).toContain(lack);
  });
});

test("long and similar names are cut to valid ones, with room for Knative's suffix, and never collide", async () => {
  const name = fc.stringMatching(/^a{22,30}(?:[-_][ab]){0,15}$/);
  const owner = fc.record({ installation: name, org: name, project: name });
  const LABEL = /^[a-z](?:[a-z0-9-]{0,61}[a-z0-9])?$/;
  await fc.assert(
    fc.property(owner, owner, (one, other) => {
      const [first, second] = [one, other].map((it) => namespaceOf(it.installation, it));
      expect([LABEL.test(first), isProjectNamespace(first)]).toEqual([true, true]);
      expect(first === second).toBe(JSON.stringify(one) === JSON.stringify(other));
      expect(`${serviceNameOf({ function: one.project, id: "f".repeat(64) })}-00001-deployment`).toMatch(
        LABEL,
      );
    }),
  );
});

test.each([
  ["is of the latest spec and revision", {}, "ready"],
  ["is of an earlier spec", { observedGeneration: 1 }, "waiting"],
  ["has only an earlier revision ready", { latestReadyRevisionName: "a-1" }, "waiting"],
  ["still routes to an earlier revision", { traffic: [{ revisionName: "a-1", percent: 100 }] }, "waiting"],
  [
    "waits for a node",
    { conditions: [{ type: "Ready", status: "False", message: "0/3 nodes are available" }] },
    "failing",
  ],
  [
    "has crashed",
    { conditions: [{ type: "Ready", status: "False", message: "Container failed with: x" }] },
    "failed",
  ],
])("a Service whose status %s", (_how, change, state) => {
  const status = {
    observedGeneration: 2,
    latestCreatedRevisionName: "a-2",
    latestReadyRevisionName: "a-2",
    url: "http://a.b.svc.cluster.local",
    traffic: [{ revisionName: "a-2", percent: 100 }],
    conditions: [{ type: "Ready", status: "True" }],
  };
  expect(verdictOn({ metadata: { generation: 2 }, status: { ...status, ...change } }).state).toBe(state);
});

test.each([
  [{ knative: { concurrency: 11 } }, { "container-concurrency-max-limit": "10" }, /limit of 10/],
  [{ knative: { max_instances: 4 } }, { "max-scale-limit": "3" }, /max-scale-limit of 3/],
  [{ knative: { min_instances: 1 } }, { "app.kubernetes.io/version": "1.20.3" }, /needs Knative 1\.21/],
  [{ secrets: ["PORT"] }, {}, /secrets: PORT is set by Knative/],
  [{ vars: { BIG: "é".repeat(300_000) } }, {}, /512 KiB/],
  [{ network: { allow: ["db.data.svc"] } }, {}, /needs its port/],
  [{}, { "kubernetes.podspec-volumes-emptydir": "Disabled" }, /podspec-volumes-emptydir is off/],
])("what the cluster would not take is refused (%#)", (change, config, refusal) => {
  const revision = {
    vars: {},
    limits: { wall_ms: 600_000, memory_mb: 512 },
    network: { allow: ["*"] },
    ...change,
  };
  const flags = { "kubernetes.podspec-runtimeclassname": "Enabled", ...config };
  expect([...refusalsOf(revision, SETTINGS, flags)]).toEqual([expect.stringMatching(refusal)]);
});

test("a cluster that allows no sidecar is refused only the pods that have one", () => {
  const revision = { vars: {}, limits: { wall_ms: 1000 }, network: { allow: [] } };
  const flags = { "kubernetes.podspec-runtimeclassname": "enabled", "multi-container": "disabled" };
  expect([...refusalsOf(revision, SETTINGS, flags, false)]).toEqual([]);
  expect([...refusalsOf(revision, SETTINGS, flags, true)]).toEqual([
    expect.stringContaining("multi-container"),
  ]);
});

test.each([
  [{}, undefined, { lack: expect.stringMatching(/neither services_url .* is set$/) }],
  [
    { services_listener: "10.0.0.1:1" },
    undefined,
    { listener: "10.0.0.1:1", lack: expect.stringContaining("though") },
  ],
  [{}, "https://a.example", { lack: expect.stringContaining("can open a.example:443") }],
  [{}, "http://127.0.0.1:8789", { lack: expect.stringContaining("can open 127.0.0.1:8789") }],
  [{}, "https://[fd00::1]", { url: "https://[fd00::1]", listener: "[fd00::1]:443" }],
  [
    { services_listener: "a.b.svc:1" },
    "https://a.example/s",
    { url: "https://a.example/s", listener: "a.b.svc:1" },
  ],
  [
    { services_url: "http://a.b.svc" },
    "https://a.example",
    { url: "http://a.b.svc", listener: "a.b.svc:80" },
  ],
])("with %j and the services_url %s, pods have a URL only if they can reach it", (settings, url, reach) => {
  expect(servicesReachOf(settings, url)).toEqual(reach);
});

describe("room for pods that are always on", () => {
  const on = (min_instances, more) => ({
    project: "shop",
    environment: "production",
    function: "web",
    knative: { min_instances },
    limits: { memory_mb: 448 },
    ...more,
  });
  const quota = { pods: 10, memory_mb: 8192, min_instances_per_org: 12 };

  test.each([
    ["alone", on(11), [], [/holds 10 pods/]],
    ["for one large pod", on(0, { limits: { memory_mb: 8192 } }), [], [/holds 0 pods/]],
    ["beside the outgoing version", on(6), [on(5)], [/holds 5 pods of this size beside the 5/]],
    [
      "beside the other environment's memory",
      on(2),
      [on(1, { environment: "development", limits: { memory_mb: 7600 } })],
      [/holds 1 pods/],
    ],
    ["beside another project", on(5), [on(8, { project: "blog" })], [/org may keep 12 .* keep 8/]],
    ["in an org at its cap, in place of another", on(4), [on(4), on(8, { project: "blog" })], []],
    ["in an org over its cap, with no minimum", on(0), [on(20, { project: "blog" })], []],
    [
      "with a sidecar each",
      on(10, { contract: "http-port", limits: { memory_mb: 750 } }),
      [],
      [/holds 9 pods/],
    ],
  ])("%s", (_where, revision, others, lacks) => {
    expect([...lacksOfRoom(revision, others, { quota }, true)]).toEqual(
      lacks.map((it) => expect.stringMatching(it)),
    );
  });
});

test("one org's pods leave room for another's logs to be read", async () => {
  const podOf = (org, name) => ({
    metadata: {
      name,
      namespace: namespaceOf("i", { org, project: "shop" }),
      labels: { "loams.dev/org": org, "loams.dev/namespace": "shop", "loams.dev/environment": "production" },
    },
    status: { containerStatuses: [{ name: "app", containerID: "1", restartCount: 0 }] },
  });
  const items = [...Array.from({ length: 1200 }, (_, i) => podOf("big", `p${i}`)), podOf("small", "last")];
  const asked = [];
  const api = { get: async () => ({ items }), stream: (path) => new Promise(() => asked.push(path)) };
  void new PodLogs(api, "i", () => {}).run(new AbortController().signal);
  await expect.poll(() => asked.at(-1)).toBe("/api/v1/pods");
  expect(asked.at(-2)).toMatch(/\/last\/log$/);
  expect(asked.length).toBeLessThan(1000);
});

describe("the [knative] table", () => {
  const load = (knative) =>
    loadConfig({ flags: { data: "." }, env: {}, file: fileOf(stringify({ knative })) });

  test.each([
    [{ ingress: "http://in.example/path" }, "knative.ingress: must be an http or https URL with no path"],
    [{ ingress_ca: "ca.pem" }, "knative.ingress_ca: needs an ingress that starts with https://"],
    [{ cluster_cidrs: undefined }, "knative.cluster_cidrs: is required"],
    [{ cluster_cidrs: ["10.0.0.0"] }, "knative.cluster_cidrs[0]: must be a range"],
    [{ dns: ["dns.example:53"] }, "knative.dns[0]: must be a Service"],
    [{ runtime_class: true }, "knative.runtime_class: must be the name of a RuntimeClass"],
    [{ services_url: "loams.loams.svc:8789" }, "knative.services_url: must be an http or https URL"],
    [{ pull_secrets: "x" }, 'did you mean "pull_secret"'],
  ])("with %j says what is wrong", (change, message) => {
    expect(() => load({ ...TABLE, ...change })).toThrow(message);
  });

  test("has its paths counted from its file", () => {
    expect(load({ ...TABLE, kubeconfig: "kube/config" }).knative.kubeconfig).toMatch(
      /^\/.*lt-\w+\/kube\/config$/,
    );
  });

  test("takes a kubeconfig as an editor saved it, and never quotes a broken one", () => {
    const lines = [
      "\uFEFF# two contexts",
      "clusters: [{ name: c, cluster: { server: 'https://127.0.0.1:1' } }]",
      "contexts: [{ name: a, context: { cluster: c } }, { name: b, context: { cluster: c } }]",
    ];
    const file = fileOf(lines.join("\r\n"));
    expect(loadKubeconfig(file, "b").getCurrentCluster().server).toBe("https://127.0.0.1:1");
    expect(() => loadKubeconfig(file, "x")).toThrow("one of: a, b");
    expect(() => loadKubeconfig(`${file}-missing`)).toThrow("ENOENT");
    expect(() => loadKubeconfig(fileOf("users:\n- token: hunter2\n  ]: {"))).toThrow(
      /^(?!.*hunter2).*can't be read/s,
    );
  });

  test("passes on only the logins of a pull secret", async () => {
    const auths = { "a.example": { auth: "YTpi" }, "b.example": {} };
    const secret = await readPullSecret(fileOf(`\uFEFF${JSON.stringify({ auths, proxies: "private" })}`));
    expect(JSON.parse(atob(secret))).toEqual({ auths: { "a.example": { auth: "YTpi" } } });
    const helperOnly = fileOf(JSON.stringify({ auths: { "b.example": {} }, credsStore: "pass" }));
    await expect(readPullSecret(helperOnly)).rejects.toThrow("credential helper");
  });
});
