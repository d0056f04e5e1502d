import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, rmdirSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { LIMITS, MIB } from "../../model/limits.ts";
import { ClusterSettings } from "../../runners/knative/settings.ts";
import { cgroupLayout } from "../../sandbox/cgroup-layout.ts";
import { Layer, loadConfig } from "../../server/config.ts";
import { atEnd, scratch } from "../support/cleanup.ts";
import {
  CHART,
  containersOf,
  EVERYTHING,
  HOSTILE,
  IMAGE,
  K3D,
  nameOf,
  render,
  workloadsIn,
} from "../support/helm/render.ts";
import { run } from "../support/loams.ts";
import { lacks, ROOT } from "../support/machine.ts";

const byName = (objects) => Object.fromEntries(objects.map((it) => [nameOf(it), it]));

describe.skipIf(lacks("helm"))("the chart", () => {
  let objects;

  beforeAll(async () => {
    objects = await render(EVERYTHING);
  });

  test("gives each role settings that the server accepts, with users' values as text", () => {
    const all = byName(objects);
    const [gateway, node, worker, daprd] = ["gateway", "node", "worker", "daprd"].map((name) => {
      const file = join(scratch(all[`ConfigMap/loams-${name}`].data), "loams.toml");
      return loadConfig({ flags: {}, env: {}, file });
    });
    for (const config of [gateway, node, worker, daprd]) {
      expect(config).toMatchObject({
        app_paths: [`/${HOSTILE}`],
        keep_executions: 50_000_000,
        allow_unsandboxed: false,
        resonate_url: "http://loams-resonate.ns.svc:8001",
        services_url: "https://services.example",
      });
      expect(config.daprd_resources !== undefined).toBe(config === daprd);
    }
    expect(node).toMatchObject({ memory_mb: 3072, daprd_url: "http://loams-daprd.ns.svc:3500" });
    expect(node.knative).toBeUndefined();
    expect(gateway.knative).toMatchObject({
      ...EVERYTHING.knative.settings,
      installation: expect.any(String),
    });
    for (const { knative } of [worker, daprd]) expect(knative).toEqual(gateway.knative);

    const { metadata, spec } = all["Deployment/loams-gateway"].spec.template;
    expect(metadata.annotations.note).toBe(HOSTILE);
    expect(spec.containers[0].env.at(-1).value).toBe(HOSTILE);
    expect(spec.volumes.find((it) => it.name === "meter").hostPath.path).toBe(`/${HOSTILE}`);
    expect(spec.volumes.find((it) => it.name === "files").secret.secretName).toBe("1e3");
  });

  test("takes each of the server's settings, but for those that it sets itself and the secret ones", () => {
    const { properties } = JSON.parse(readFileSync(join(CHART, "values.schema.json"), "utf8"));
    const isKept = new RegExp(
      [
        "^(data|role|database|objects|redis|domain|secrets_key|meter_socket|shutdown_seconds|sandbox|memory_mb)$",
        "^(\\w+_)?(host|port|token|tls_cert|tls_key)$|^peer_address$|^services_client_ca$|^daprd_(?!types)",
        "^(knative|kubeconfig|context|pull_secret)$",
      ].join("|"),
    );
    const openIn = ({ shape }) => Object.keys(shape).filter((it) => !isKept.test(it));
    expect(properties.settings.propertyNames.enum).toEqual(openIn(Layer).sort());
    expect(properties.knative.properties.settings.propertyNames.enum).toEqual(openIn(ClusterSettings).sort());
  });

  test("gives a node room for builds, and each server time to drain", () => {
    const podOf = (name) => byName(objects)[name].spec.template.spec;
    const builds = (LIMITS.buildsAtOnce * LIMITS.buildMemoryBytes) / MIB;
    expect(podOf("DaemonSet/loams-node").containers[0].resources).toMatchObject({
      requests: { memory: "4096Mi" },
      limits: { memory: `${4096 + builds}Mi` },
    });
    for (const name of [
      "DaemonSet/loams-node",
      ...["gateway", "worker", "daprd"].map((it) => `Deployment/loams-${it}`),
    ]) {
      const { terminationGracePeriodSeconds, containers } = podOf(name);
      const pause = containers[0].lifecycle?.preStop.sleep.seconds ?? 0;
      expect(terminationGracePeriodSeconds - pause, name).toBeGreaterThan(EVERYTHING.shutdownSeconds);
    }
  });

  test("changes what Argo CD compares when there is another Secret to make", async () => {
    const comparedIn = (all) => all.filter((it) => !it.metadata.annotations?.["helm.sh/hook"]);
    const [before, after] = await Promise.all(
      [false, true].map((enabled) => render({ ...IMAGE, parts: ["base"], edge: { enabled } })),
    );
    expect(comparedIn(after)).not.toEqual(comparedIn(before));
  });

  test("gives the documented role to gateways and workers, and a token to no other container", () => {
    const documented = parseAllDocuments(readFileSync(join(ROOT, "docs/knative-role.yaml"), "utf8"));
    const rulesIn = (all) => all.filter((it) => it.kind === "ClusterRole").flatMap((it) => it.rules);
    expect(rulesIn(objects)).toEqual(rulesIn(documented.map((it) => it.toJS())));

    const holders = workloadsIn(objects).flatMap((workload) => {
      expect(workload.spec.template.spec).toMatchObject({
        automountServiceAccountToken: false,
        enableServiceLinks: false,
      });
      return containersOf(workload)
        .filter((it) => it.volumeMounts?.some(({ name }) => name === "account"))
        .map((it) => `${workload.metadata.name} ${it.name}`);
    });
    expect(holders.sort()).toEqual([
      "loams-daprd loams",
      "loams-gateway loams",
      "loams-secrets secrets",
      "loams-worker loams",
    ]);
  });

  test("lets each pod reach only the ports of the others that it needs", () => {
    const pods = workloadsIn(objects).map((it) => it.spec.template.metadata.labels);
    const componentOf = (labels) => labels["app.kubernetes.io/component"];
    const selects = ({ matchLabels, matchExpressions = [] }, labels) =>
      Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
      matchExpressions.every(({ key, values }) => values.includes(labels[key]));
    const policyOf = (labels) =>
      objects.find((it) => it.kind === "NetworkPolicy" && selects(it.spec.podSelector, labels))?.spec;
    const allows = (rules = [], labels, port) =>
      rules.some(
        ({ from, to = from, ports }) =>
          (to?.some((it) => it.podSelector && selects(it.podSelector, labels)) ?? true) &&
          (ports?.some((it) => it.port === port) ?? true),
      );
    const guarded = pods.filter(policyOf);
    expect(pods.filter((it) => !policyOf(it)).map(componentOf)).toEqual(["secrets"]);
    const reachOf = (from) =>
      guarded.flatMap((to) =>
        [3500, 5432, 6379, 8001, 8787, 8788, 8789, 8790, 9000, 9902, 50001]
          .filter(
            (port) => allows(policyOf(from).egress, to, port) && allows(policyOf(to).ingress, from, port),
          )
          .map((port) => `${componentOf(to)}:${port}`),
      );

    const stores = ["daprd:3500", "postgresql:5432", "resonate:8001", "rustfs:9000", "valkey:6379"];
    const ofNode = [...stores, "daprd:8790", "gateway:8790", "worker:8790"].sort();
    const ofCaller = [...ofNode, "node:8790"].sort();
    expect(Object.fromEntries(guarded.map((it) => [componentOf(it), reachOf(it).sort()]))).toEqual({
      gateway: ofCaller,
      worker: ofCaller,
      daprd: ofCaller,
      node: ofNode,
      postgresql: [],
      resonate: [],
      rustfs: [],
      valkey: [],
      edge: ["gateway:8787", "gateway:8788", "gateway:8789"],
    });
  });

  test("is exactly what its Argo CD applications give together, wave by wave", async () => {
    const applications = await render(
      {
        repoURL: "https://git.example/loams",
        releaseName: "fn",
        valueFiles: [basename(K3D)],
        values: EVERYTHING,
      },
      { chart: join(CHART, "../argocd") },
    );
    const waveOf = (it) => Number(it.metadata.annotations["argocd.argoproj.io/sync-wave"]);
    expect(applications.map(waveOf).sort()).toEqual([0, 1, 2, 3, 4, 5]);
    const parts = [];
    for (const { spec } of applications.toSorted((a, b) => waveOf(a) - waveOf(b))) {
      const { releaseName: release, valueFiles, valuesObject } = spec.source.helm;
      const chart = join(ROOT, spec.source.path);
      const files = valueFiles.map((it) => join(chart, it));
      parts.push(
        await render(valuesObject, { chart, release, files, namespace: spec.destination.namespace }),
      );
    }
    expect(
      parts.map((part) =>
        workloadsIn(part)
          .map((it) => it.metadata.name.slice(3))
          .sort(),
      ),
    ).toEqual([
      ["secrets"],
      ["rustfs"],
      ["postgresql", "valkey"],
      ["resonate"],
      ["edge", "gateway"],
      ["daprd", "node", "worker"],
    ]);
    const whole = await render(EVERYTHING, { release: "fn", namespace: "loams", files: [K3D] });
    expect(parts.flat()).toHaveLength(whole.length);
    expect(byName(parts.flat())).toEqual(byName(whole));
  });

  test.for([
    [{ image: "" }, "Set `image`"],
    [{ gateway: { replica: 3 } }, "replica"],
    [{ domain: 'a"\nport = 1' }, "/domain"],
    [{ node: { memoryMb: "4Gi" } }, "/node/memoryMb"],
    [{ node: { sandbox: "runsc" } }, "needs node.privileges root"],
    [{ settings: { database: "postgres://a:b@c/d" } }, "database"],
    [{ settings: { idle_second: 5 } }, "idle_second"],
    [{ networkPolicy: { adminFrom: [{ podSelector: { matchLabel: {} } }] } }, "matchLabel"],
    [{ postgresql: { enabled: false } }, "postgresql.urlSecret.name"],
    [{ knative: { enabled: true } }, "cluster_cidrs"],
    [{ networkPolicy: { moreEgress: [{}] } }, "/networkPolicy/moreEgress/0"],
  ])("refuses %j", async ([values, complaint]) => {
    await expect(render({ ...IMAGE, ...values })).rejects.toThrow(complaint);
  });
});

const { unified } = cgroupLayout(
  ...["cgroup", "mountinfo"].map((it) => readFileSync(`/proc/self/${it}`, "utf8")),
);
const mayDelegate = process.getuid() === 0 && spawnSync("test", ["-w", unified ?? ""]).status === 0;

test.skipIf(!mayDelegate)("a node steps down to a user who owns its cgroup and its spool", async () => {
  const [spool, cgroup] = [scratch({ report: "" }), join(unified, `helm-test-${process.pid}`)];
  mkdirSync(cgroup);
  atEnd(() => rmdirSync(cgroup));
  const inside = 'mkdir "$0/leaf" && echo 0 >"$0/leaf/cgroup.procs" && cat /proc/self/status';
  const { status, stdout, stderr } = await run(
    [join(CHART, "files/step-down.sh"), "65532", spool, "sh", "-c", inside, cgroup],
    { command: ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec sh "$@"', cgroup], cwd: "/" },
  );
  expect(status, stderr).toBe(0);
  rmdirSync(join(cgroup, "leaf"));
  expect(stdout).toMatch(/^Uid:(\t65532){4}$.*^CapPrm:\t0+$.*^CapBnd:\t0+$.*^NoNewPrivs:\t1$/ms);
  expect(statSync(join(spool, "report")).uid).toBe(65_532);
  expect(statSync(join(cgroup, "cgroup.max.depth")).uid).toBe(0);
});
