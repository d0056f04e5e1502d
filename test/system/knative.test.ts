/** The Knative runner against a real API server, under the documented role. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { buffer } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import { built, call } from "../conformance/contract.ts";
import { appProject, example, GRPC_SERVER, grpcurl, SERVER } from "../support/apps.ts";
import { selfSigned } from "../support/certificate.ts";
import { scratch } from "../support/cleanup.ts";
import { freePort, gate, get, times } from "../support/http.ts";
import { appArtifact, NEVER } from "../support/images.ts";
import { FEATURES, startCluster } from "../support/knative/cluster.ts";
import { SERVICES } from "../support/knative/controller.ts";
import { startIngress } from "../support/knative/ingress.ts";
import { lacksCluster } from "../support/knative/kubernetes.ts";
import { secureUpstream } from "../support/knative/webhook.ts";
import { answering, project, run, serve } from "../support/loams.ts";
import { BIN, lacks, ROOT } from "../support/machine.ts";
import { POSTGRES, postgres } from "../support/postgres.ts";
import { membersOnKnative } from "./knative-members.ts";
import { servicesOnKnative } from "./knative-services.ts";

test("a server with no cluster says how to give it one", async () => {
  const { stderr } = await (await serve()).attempt("deploy", project("shop", { app: { runner: "knative" } }));
  expect(stderr).toMatch(/functions\.app\.runner: "knative" needs a cluster; .* \[knative\] table/);
});

describe.skipIf(lacksCluster())("on Knative", () => {
  let cluster;
  let kube;
  const exists = (path) =>
    kube.get(path).then(
      () => true,
      ({ status }) => status !== 404,
    );
  const egressAt = async (path) => (await kube.get(path)).spec.egress ?? [];
  const hello = async (runner, revision) => (await call(runner, revision, "/hello").done).text;

  const ledgerOf = (served, kept) => ({ servedBy: () => served, keptBy: async () => kept });
  const nowhere = async () => `127.0.0.1:${await freePort()}`;

  /** An app whose one file is this. */
  async function appOf(source, app = {}) {
    const [revision] = await built();
    const start = { cwd: "", command: ["node", "app.js"] };
    return [
      { ...revision, contract: "http-port" },
      await appArtifact({ start, ...app }, { "app.js": source }),
    ];
  }

  beforeAll(async () => {
    cluster = await startCluster();
    ({ kube } = cluster);
    await cluster.addService("cache", "data", {
      selector: { app: "cache" },
      ports: [{ port: 6379, targetPort: "redis" }],
    });
    await cluster.addService("loams", "loams", { selector: { app: "loams" }, ports: [{ port: 8789 }] });
  });

  describe("a deployed revision", () => {
    const vars = { PLAIN: "$(HOME) $$ $", FIRST: "a", SECOND: "$(FIRST)", EMPTY: "" };
    let runner;
    let revision;
    let artifact;
    let place;
    beforeAll(async () => {
      runner = cluster.runner({ services_listener: "loams.loams.svc:8789", quota: { pods: 7 } });
      const knative = { max_instances: 5, concurrency: 20 };
      [revision, artifact] = await built({ vars, knative, limits: { memory_mb: 200, wall_ms: 400_500 } });
      await runner.deploy(revision, artifact);
      place = runner.placeOf(revision);
    });

    test("is a cluster-local Service, applied by the server, with the manifest's scale and an image by digest", async () => {
      const { metadata, spec } = await kube.get(place.service);
      expect(metadata.labels["networking.knative.dev/visibility"]).toBe("cluster-local");
      expect(metadata.managedFields).toContainEqual(
        expect.objectContaining({ manager: "loams", operation: "Apply" }),
      );
      expect(spec.template).toMatchObject({
        metadata: {
          annotations: {
            "autoscaling.knative.dev/min-scale": "0",
            "autoscaling.knative.dev/max-scale": "5",
            "serving.knative.dev/progress-deadline": "300s",
          },
        },
        spec: {
          containerConcurrency: 20,
          timeoutSeconds: 401,
          containers: [{ image: expect.stringMatching(/@sha256:\w{64}$/) }],
        },
      });
    });

    test("has a sandboxed pod with the usage labels, which Kubernetes' restricted standard admits", async () => {
      const [{ metadata, spec }] = await kube.list(place.pods);
      expect(metadata.labels).toMatchObject({
        "loams.dev/org": "acme",
        "loams.dev/namespace": revision.project,
        "loams.dev/function": "app",
        "loams.dev/version": revision.version.slice(0, 63),
        "loams.dev/tier": "T0",
        "loams.dev/runner": "knative",
      });
      expect(spec).toMatchObject({ runtimeClassName: "gvisor", automountServiceAccountToken: false });
      expect(spec.containers[0]).toMatchObject({
        securityContext: { readOnlyRootFilesystem: true },
        volumeMounts: [{ mountPath: "/tmp" }],
        resources: { limits: { memory: "200Mi", cpu: "2" } },
      });
      const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
      await kube.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: "strict", labels } });
      await expect.poll(() => exists("/api/v1/namespaces/strict/serviceaccounts/default")).toBe(true);
      const copy = { apiVersion: "v1", kind: "Pod", metadata: { name: "copy", namespace: "strict" }, spec };
      await expect(kube.apply(copy, { query: "&dryRun=All" })).resolves.toMatchObject({ kind: "Pod" });
    });

    test("is in a namespace with a quota, which lets in only Knative, and out only DNS and the services listener", async () => {
      const inside = (name) => ({
        namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": name } },
      });
      expect((await kube.get(`${place.namespace}/resourcequotas/loams`)).spec.hard.pods).toBe("7");
      expect((await kube.get(`${place.policies}/loams`)).spec).toEqual({
        podSelector: {},
        policyTypes: ["Ingress", "Egress"],
        ingress: [{ from: [inside("knative-serving"), inside("kourier-system")] }],
        egress: [
          {
            to: [{ ...inside("kube-system"), podSelector: { matchLabels: { "k8s-app": "kube-dns" } } }],
            ports: [
              { protocol: "UDP", port: 53 },
              { protocol: "TCP", port: 53 },
            ],
          },
          {
            to: [{ ...inside("loams"), podSelector: { matchLabels: { app: "loams" } } }],
            ports: [{ protocol: "TCP", port: 8789 }],
          },
        ],
      });
      expect(await egressAt(place.policy)).toEqual([]);
    });

    test("gets its vars as they were written, also after it has scaled to zero", async () => {
      await cluster.controller.scaleDown();
      expect(await kube.list(place.pods)).toEqual([]);
      expect(JSON.parse((await call(runner, revision, "/env").done).text)).toEqual(vars);
    });

    test("is found again by the server's next run, which needs no registry and changes nothing", async () => {
      const next = cluster.runner({ ...runner.settings, repository: `127.0.0.1:${await freePort()}/gone` });
      expect((await call(next, revision, "/hello").done).error).toMatchObject({
        kind: "NotFound",
        started: false,
      });
      await next.deploy(revision, artifact);
      expect(await hello(next, revision)).toBe("hello");
      expect((await kube.get(place.service)).metadata.generation).toBe(1);
      await next.close();
    });

    test("takes calls after a restart though the API server is away, if it is served", async () => {
      const kubeconfig = kube.kubeconfigOf(kube.token, `https://${await nowhere()}`);
      const next = cluster.runner({ ...runner.settings, kubeconfig });
      await expect(next.follow(ledgerOf([revision], [revision]))).rejects.toThrow("no answer");
      await next.deploy(revision, artifact);
      expect(await hello(next, revision)).toBe("hello");
      await next.close();
    });

    test("can be rolled back to, unchanged, though the cluster's limits have been tightened", async () => {
      const next = cluster.runner({ ...runner.settings, ready_seconds: 100 });
      await cluster.configure("config-defaults", { "max-revision-timeout-seconds": "60" });
      await next.deploy(revision, artifact).finally(() => cluster.configure("config-defaults", {}));
      expect(await hello(next, revision)).toBe("hello");
      expect((await kube.get(place.service)).metadata.generation).toBe(1);
      await next.close();
    });

    test("keeps its image though it is not ready for a moment", async () => {
      const conditions = [{ type: "Ready", status: "False", message: "Container failed with: OOM" }];
      const imageOf = async () => (await kube.get(place.service)).spec.template.spec.containers[0].image;
      const image = await imageOf();
      await kube.merge(`${place.service}/status`, { status: { conditions } });
      const next = cluster.runner({ ...runner.settings, repository: `${await nowhere()}/gone` });
      await next.deploy(revision, artifact);
      expect([await imageOf(), await hello(next, revision)]).toEqual([image, "hello"]);
      await next.close();
    });

    test("gets a pull secret that has been renewed, with no deploy", async () => {
      const { auths } = JSON.parse(readFileSync(cluster.registry.authFile, "utf8"));
      const renewed = { auths: { ...auths, "more.example": { auth: "YTpi" } } };
      const pull_secret = join(scratch({ file: JSON.stringify(renewed) }), "file");
      const next = cluster.runner({ ...runner.settings, pull_secret });
      const stored = async () =>
        (await kube.get(`${place.namespace}/secrets/loams-pull`)).data[".dockerconfigjson"];
      await expect.poll(async () => JSON.parse(atob(await stored()))).toEqual(renewed);
      await next.close();
    });

    test("is not touched by another server that has the same org and project", async () => {
      await cluster.runner().undeploy(revision);
      expect(await hello(runner, revision)).toBe("hello");
    });

    test("is called over TLS only if the certificate is trusted and has the Service's name", async () => {
      const host = new URL((await kube.get(place.service)).status.url).hostname.replace(".cluster.local", "");
      const keys = selfSigned(scratch(), `DNS:${host}`);
      const ingress = await startIngress(cluster.controller, keys);
      const through = async (more) => {
        const secure = cluster.runner({ ...runner.settings, ingress: ingress.url, pod_logs: false, ...more });
        await secure.deploy(revision, artifact);
        return call(secure, revision, "/hello").done.finally(() => secure.close());
      };
      const refused = (code) => ({
        started: false,
        error: { started: false, message: expect.stringContaining(code) },
      });
      expect(await through({})).toMatchObject(refused("SELF_SIGNED"));
      const trusting = { ingress_ca: keys.certificate };
      expect(await through({ ...trusting, ingress_server_name: "other.example" })).toMatchObject(
        refused("ALTNAME"),
      );
      expect(ingress.heads).toEqual([]);
      expect((await through(trusting)).text).toBe("hello");
      expect(ingress.names.at(-1)).toBe(host);
    });

    test("comes back when someone has deleted its Service, though the call that found out is not repeated", async () => {
      await kube.send("DELETE", place.service);
      await expect.poll(() => kube.list(place.pods)).toEqual([]);
      expect((await call(runner, revision, "/hello").done).error).toMatchObject({
        kind: "Provider",
        started: true,
      });
      await expect
        .poll(async () => (await call(runner, revision, "/hello").done).error.kind)
        .toBe("NotFound");
      await runner.deploy(revision, artifact);
      expect(await hello(runner, revision)).toBe("hello");
    });

    test("is removed only if the server is sure that it does not keep it", async () => {
      await times(200, (i) => runner.undeploy({ ...revision, id: String(i).padStart(20, "0") }));
      // The last is kept by the time that its turn comes.
      const answers = [[], [revision]];
      const overtaken = { servedBy: () => [], keptBy: async () => answers.shift() };
      for (const ledger of [
        ledgerOf([], undefined),
        ledgerOf([], [revision]),
        ledgerOf([revision], []),
        overtaken,
      ])
        await runner.follow(ledger);
      await runner.follow(ledgerOf([], undefined));
      expect([answers, await hello(runner, revision)]).toEqual([[], "hello"]);
    });

    test("leaves its namespace and that one's policy until its last pod has ended, and can then come again", async () => {
      const { uid, name: namespace } = (await kube.get(place.namespace)).metadata;
      const counted = async () =>
        (await kube.get(`${place.namespace}/resourcequotas/loams`)).status.used.pods;
      const metadata = { name: "draining", namespace };
      const spec = {
        nodeName: "stand-in",
        terminationGracePeriodSeconds: 400,
        containers: [{ name: "app", image: "x" }],
      };
      await kube.apply({ apiVersion: "v1", kind: "Pod", metadata, spec });
      await kube.send("DELETE", `${place.namespace}/pods/draining`);
      await runner.undeploy(revision);
      expect([await exists(place.service), await exists(place.policy)]).toEqual([false, false]);
      await expect.poll(counted).toBe("1");
      await runner.follow(ledgerOf([], []));
      expect((await kube.get(place.namespace)).status.phase).toBe("Active");
      expect(await exists(`${place.policies}/loams`)).toBe(true);

      await kube.send("DELETE", `${place.namespace}/pods/draining?gracePeriodSeconds=0`);
      await expect.poll(counted).toBe("0");
      await runner.follow(ledgerOf([], []));
      await runner.follow(ledgerOf([], undefined));
      await runner.deploy(revision, artifact);
      expect((await kube.get(place.namespace)).metadata.uid).not.toBe(uid);
      expect(await hello(runner, revision)).toBe("hello");
    });
  });

  test("the runner's health names each thing that is missing, and a deploy needs the ingress", async () => {
    const runner = cluster.runner({
      ingress: `http://${await nowhere()}`,
      repository: `${await nowhere()}/gone`,
      runtime_class: "absent",
      ingress_namespace: "elsewhere",
    });
    const { healthy, detail } = await runner.health();
    expect(healthy).toBe(false);
    for (const key of ["ingress_namespace", "ingress", "repository", "runtime_class"])
      expect(detail).toMatch(new RegExp(`knative\\.${key}\\b`));
    await expect(runner.deploy(...(await built()))).rejects.toThrow("ingress could not be reached");
    await runner.close();
  });

  describe("a deploy", () => {
    test("is refused, with every cause at once, before anything is applied", async () => {
      const runner = cluster.runner();
      const pair = await built({
        vars: { PORT: "80", K_REVISION: "x" },
        limits: { wall_ms: 600_001 },
        knative: { min_instances: 3, max_instances: 2 },
        network: { allow: ["api.example.com", "kourier-internal.kourier-system.svc:80", "10.244.1.7:8012"] },
      });
      await cluster.configure("config-features", {});
      const error = await runner.deploy(...pair).catch((it) => it);
      await cluster.configure("config-features", FEATURES);
      expect(error.kind).toBe("Unsupported");
      expect(error.message.split("\n")).toEqual(
        [
          /kubernetes\.podspec-runtimeclassname is off/,
          /vars\.PORT/,
          /vars\.K_REVISION/,
          /wall_ms .* 600000/,
          /min_instances is over/,
          /"api\.example\.com" is a host name.*widen_hosts/,
          /kourier-system\.svc:80" belongs to Knative/,
          /8012" is inside the cluster/,
        ].map((it) => expect.stringMatching(it)),
      );
      expect(await exists(runner.placeOf(pair[0]).namespace)).toBe(false);
    });

    test("shows the webhook's reason where only the webhook knows it", async () => {
      await cluster.configure("config-defaults", { "max-revision-timeout-seconds": "900" });
      const refused = cluster.runner().deploy(...(await built({ limits: { wall_ms: 700_000 } })));
      await expect(refused).rejects.toThrow(/admission webhook .* expected 0 <= 700 <= 600/);
      await cluster.configure("config-defaults", {});
    });

    test("names a RuntimeClass that the cluster lacks, and succeeds once it is there", async () => {
      const runner = cluster.runner({ runtime_class: "kata" });
      const pair = await built();
      await expect(runner.deploy(...pair)).rejects.toThrow('RuntimeClass "kata" not found');
      await kube.apply({
        apiVersion: "node.k8s.io/v1",
        kind: "RuntimeClass",
        metadata: { name: "kata" },
        handler: "kata",
      });
      await runner.deploy(...pair);
      expect(await hello(runner, pair[0])).toBe("hello");
    });

    test("shows what an app said before it ended", async () => {
      const pair = await appOf('console.error("no DATABASE_URL"); process.exit(2);');
      await expect(cluster.runner().deploy(...pair)).rejects.toMatchObject({
        kind: "Artifact",
        message: "its container ended, saying:\nno DATABASE_URL",
      });
    });

    test("runs an image as it is, and what that prints reaches the log once", async () => {
      const runner = cluster.runner();
      const listener =
        'require("http").createServer((_, it) => it.end(process.env.HOME, () => console.log("called")))';
      const [revision, artifact] = await appOf(`${listener}.listen(process.env.PORT); console.log("up");`);
      const image = await runner.images.imageOf(revision, artifact, NEVER);
      await runner.deploy(revision, await appArtifact({ image }));
      expect((await kube.list(runner.placeOf(revision).pods))[0].spec.containers[0].image).toBe(image);
      expect(await hello(runner, revision)).toBe("/tmp");
      await expect.poll(() => runner.logs).toEqual(["up", "called"]);
    });

    test("fails by its own deadline, with the cluster's reason, if the image can't be pulled", async () => {
      const pair = await appOf("", {
        start: undefined,
        image: `${cluster.registry.host}/theirs/app@sha256:${"0".repeat(64)}`,
      });
      const deployed = cluster.runner({ ready_seconds: 4 }).deploy(...pair);
      await expect(deployed).rejects.toThrow(/not ready after 4 s: ErrImagePull: .*manifest unknown/s);
    });

    test("outlasts a watch that is dropped, one that is told 410, and an API server that is away for a moment", async () => {
      const { promise, resolve } = Promise.withResolvers();
      const gone = { kind: "Status", code: 410, message: "too old resource version" };
      const faults = [
        (response) => response.write('{"type":"MODIFIED","obj', () => response.destroy()),
        (response) => response.end(`${JSON.stringify({ type: "ERROR", object: gone })}\n`),
        (response) => response.writeHead(410).end(JSON.stringify(gone)),
        (response) => response.writeHead(503).end(),
      ];
      const proxy = await secureUpstream(kube, async (request, response) => {
        const { method, url, headers } = request;
        if (url.includes("watch=true") && faults.length > 0) return void faults.shift()(response);
        if (url.includes("watch=true")) resolve();
        const sent = {
          body: String(await buffer(request)),
          type: headers["content-type"],
          token: kube.token,
        };
        const { statusCode, body } = await kube.open(method, url, sent);
        body.on("error", () => {}).pipe(response.writeHead(statusCode));
      });
      const runner = cluster.runner({
        kubeconfig: kube.kubeconfigOf(kube.token, `https://${proxy}`),
        pod_logs: false,
      });
      const pair = await built();
      cluster.controller.paused = promise;
      await runner.deploy(...pair);
      expect([faults, await hello(runner, pair[0])]).toEqual([[], "hello"]);
    });

    test("keeps min_instances only while its revision is served, and starts no old code to let them go", async () => {
      const runner = cluster.runner({ quota: { min_instances_per_org: 1 } });
      const pair = await built({ knative: { min_instances: 1 } });
      const { service, pods } = runner.placeOf(pair[0]);
      const podsNow = async () => (await kube.list(pods)).map((it) => it.metadata.name);
      const minimum = async () => cluster.controller.minimumOf(await kube.get(service));
      await runner.deploy(...pair);
      const first = await podsNow();
      await expect(runner.deploy(...(await built({ knative: { min_instances: 1 } })))).rejects.toThrow(
        "an org may keep 1 pods always on",
      );

      runner.retire(pair[0]);
      await expect.poll(minimum).toBe(0);
      expect(await podsNow()).toEqual(first);
      await cluster.controller.scaleDown();
      expect(await podsNow()).toEqual([]);
      await runner.deploy(...pair);
      await expect.poll(minimum).toBe(1);
      await expect.poll(podsNow).toHaveLength(1);

      // As when the server died before it could retire it.
      await runner.follow(ledgerOf([], [pair[0]]));
      await expect.poll(minimum).toBe(0);
      expect((await kube.get(service)).metadata.generation).toBe(1);
    });
  });

  describe("through a server", () => {
    let server;
    const onKnative = (text, more) => ({ ...answering(text), runner: "knative", ...more });
    const servicesOf = (name) => kube.list(`${SERVICES}?labelSelector=loams.dev/namespace=${name}`);
    beforeAll(async () => {
      server = await serve(cluster.serving());
    });

    test("a release and a rollback move the pointer, a failed deploy moves nothing, and deleting cleans up", async () => {
      const { app } = await server.deploy(project("moves", { app: onKnative("one") }));
      await server.cli("release", "--project", "moves");
      await server.deploy(project("moves", { app: onKnative("two") }));
      const broken = await server.attempt(
        "deploy",
        project("moves", { app: { runner: "knative", source: "export default 1;" } }),
      );
      expect(broken.stderr).toContain("default export has no fetch method");
      expect([(await get(app)).text, (await get(app.replace("fn-dev", "fn"))).text]).toEqual(["two", "one"]);

      await expect.poll(() => servicesOf("moves")).toHaveLength(3);
      await server.cli("rollback", "--project", "moves", "--env", "development");
      expect(await get(app)).toMatchObject({ text: "one", headers: { "x-loams-runner": "knative" } });
      const services = await servicesOf("moves");
      expect(services.map((it) => it.metadata.generation)).toEqual([1, 1, 1]);

      await server.cli("delete", "--project", "moves");
      await expect.poll(() => servicesOf("moves")).toEqual([]);
    });

    test("a suspended org keeps no pods and reaches nothing, until it is resumed", async () => {
      const keys = { knative: { min_instances: 1 }, network: { allow: ["*:443"] } };
      await server.deploy(project("paused", { app: onKnative("", keys) }));
      const [service] = await servicesOf("paused");
      const { name, namespace } = service.metadata;
      const policy = `/apis/networking.k8s.io/v1/namespaces/${namespace}/networkpolicies/${name}`;
      for (const [verb, count] of [
        ["suspend", 0],
        ["resume", 1],
      ]) {
        await server.cli("org", verb, "default");
        expect(await egressAt(policy)).toHaveLength(count);
        await expect.poll(() => cluster.controller.minimumOf(service)).toBe(count);
      }
    });

    test("what a killed deploy left is removed at the next start, but nothing of a damaged deployment", async () => {
      const first = await serve(cluster.serving());
      await first.deploy(project("damaged", { app: onKnative("one") }));
      await first.deploy(project("killed", { app: onKnative("one") }));
      const [{ metadata }] = await servicesOf("killed");
      const { promise, resolve } = Promise.withResolvers();
      cluster.controller.paused = promise;
      const cut = first.attempt("deploy", project("killed", { app: onKnative("two") }));
      await expect.poll(() => servicesOf("killed")).toHaveLength(2);
      // This has the org swept, while the deploy has no row yet.
      await first.cli("org", "resume", "default");
      expect(await servicesOf("killed")).toHaveLength(2);
      process.kill(first.pid, "SIGKILL");
      await Promise.all([cut, first.ended]);
      resolve();
      const database = new DatabaseSync(join(first.data, "loams.sqlite"));
      database.exec("update deployments set snapshot = '{}' where project = 'damaged'");
      database.close();

      const next = await serve({ ...cluster.serving(), data: first.data });
      // Projects are swept in the order of their names.
      await expect.poll(() => servicesOf("killed")).toMatchObject([{ metadata: { uid: metadata.uid } }]);
      expect(await servicesOf("damaged")).toHaveLength(1);
      expect((await get(`${next.url}/fn-dev/killed/app`)).text).toBe("one");
      await next.stop();
    });

    test("each version keeps its own NetworkPolicy, which follows the org's egress policy, also across a restart", async () => {
      const allowing = (...allow) => project("walls", { app: onKnative("", { network: { allow } }) });
      const grant = (...rules) => server.cli("org", "update", "default", "--egress", rules.join());
      const reached = async () => {
        const path =
          "/apis/networking.k8s.io/v1/networkpolicies?labelSelector=loams.dev/namespace=walls,loams.dev/revision";
        const words = ({ to, ports }) =>
          `${to.map(({ ipBlock, podSelector }) => ipBlock?.cidr ?? podSelector.matchLabels.app)}:${ports[0].port}`;
        return (await kube.list(path)).map(({ spec }) => (spec.egress ?? []).map(words).join(" ")).sort();
      };
      await grant("*", "10.0.0.0/8:5432", "cache.data.svc.cluster.local:6379", "none.data.svc:1");
      await server.deploy(allowing("10.0.9.9/16:5432", "*:443"));
      const { app } = await server.deploy(allowing("cache.data.svc:6379", "192.168.0.0/16:25"));
      expect(await reached()).toEqual(["10.0.0.0/16:5432 0.0.0.0/0,2000::/3:443", "cache:redis"]);
      expect((await server.attempt("deploy", allowing("none.data.svc:1"))).stderr).toContain(
        "the Service none.data does not exist",
      );

      await server.stop();
      server = await serve({ ...cluster.serving(), data: server.data });
      await grant("10.0.1.0/24:5432", "192.168.0.0/16:25");
      expect(await reached()).toEqual(["10.0.1.0/24:5432", "192.168.0.0/16:25"]);
      expect((await get(server.url + new URL(app).pathname)).status).toBe(200);
    });

    test("an app sees its client's host and scheme, and no client steers Knative", async () => {
      const { app } = await server.deploy(appProject("steer", { app: { ...SERVER, runner: "knative" } }));
      const headers = {
        host: "app--steer--dev.localhost",
        "user-agent": "kube-probe/1.34",
        "Knative-Serving-Revision": "other",
        "knative-serving-namespace": "other",
        "K-Network-Probe": "probe",
        "K-Original-Host": "forged.example",
        "x-envoy-retry-on": "5xx",
      };
      const { json } = await get(`${new URL(app).origin}/x`, { headers });
      expect(json.headers).toMatchObject({ host: headers.host, "x-forwarded-proto": "http" });
      const atIngress = cluster.ingress.heads.at(-1);
      expect(atIngress.host).toMatch(/^app-\w+\.loams-steer-\w+\.svc$/);
      expect(Object.keys(atIngress).filter((name) => /^(?:k|x-envoy)/.test(name))).toEqual([
        "k-original-host",
      ]);
    });

    test.skipIf(lacks("grpcurl"))(
      "what an app's protocol can't carry is refused, naming the key",
      async () => {
        const apps = { app: { ...SERVER, runner: "knative" }, rpc: { ...GRPC_SERVER, runner: "knative" } };
        const { rpc } = await server.deploy(appProject("steer", apps));
        const { stderr } = await grpcurl(server, "app--steer--dev.localhost", "Once", [{ text: "hi" }]);
        expect(stderr).toContain('protocol = "h2c"');
        const { json } = await get(`${rpc}/socket`, {
          headers: { connection: "upgrade", upgrade: "websocket" },
        });
        expect(json.error.message).toContain('no WebSocket to an app that has protocol = "h2c"');
      },
    );

    test("calls for which the node has no room burst to it", async () => {
      const held = await gate();
      await server.cli("org", "update", "default", "--egress", held.host);
      const app = { burst: "knative", limits: { concurrency: 1 }, network: { allow: [held.host] } };
      const urls = await server.deploy(project("spill", { app }));
      const first = get(`${urls.app}/proxy?url=http://${held.host}`);
      await expect.poll(() => held.waiting).toHaveLength(1);
      expect(await get(`${urls.app}/echo`, { method: "POST", body: "over" })).toMatchObject({
        text: "over",
        headers: { "x-loams-runner": "knative" },
      });
      held.open();
      expect((await first).headers["x-loams-runner"]).toBe("supervisor");
    });

    test("a deploy that needs the services is refused while pods can't reach them", async () => {
      const { stderr } = await server.attempt(
        "deploy",
        project("needy", { app: onKnative("", { kv: ["NOTES"] }) }),
      );
      expect(stderr).toMatch(/functions\.app\.kv: .*services_url/);
    });

    test("`loams doctor` says how it is", async () => {
      const { stdout } = await server.attempt("doctor");
      expect(stdout).toMatch(/ok +knative runner +calls go to http:.*pods have no services/);
    });
  });

  servicesOnKnative(() => cluster);
  membersOnKnative(() => cluster);

  test.skipIf(lacks(POSTGRES))(
    "the Express and Django examples reach PostgreSQL through their NetworkPolicies",
    { timeout: 180_000 },
    async () => {
      const port = await postgres();
      await cluster.addService("postgres", "db", {
        selector: { app: "postgres" },
        ports: [{ port: 5432, targetPort: port }],
      });
      const base_images = { node: cluster.nodeBase, python3: await cluster.registry.pythonBase() };
      const server = await serve(cluster.serving({ base_images }));
      const keys = { runner: "knative", network: { allow: ["postgres.db.svc:5432"] } };
      const post = (url, body) =>
        get(url, {
          method: "POST",
          headers: { "content-type": "application/json" },
          body: JSON.stringify(body),
        });
      cluster.isFenced = true;

      // The stand-in node has no DNS, and a Service's pods are ports on its loopback.
      const vars = { DATABASE_URL: `postgres://postgres@localhost:${port}/postgres` };
      const { web } = await server.deploy(await example("express", { ...keys, vars }));
      expect((await get(`${web}/notes`)).status).toBe(500);
      await server.cli("org", "update", "default", "--egress", "postgres.db.svc:5432");
      await cluster.controller.scaleDown();
      expect((await post(`${web}/notes`, { text: "from a pod" })).status).toBe(201);
      expect((await get(`${web}/notes`)).json).toEqual([{ id: 1, text: "from a pod" }]);

      const django = await server.deploy(
        await example("django", { ...keys, vars: { PGPORT: String(port) } }),
      );
      expect((await post(`${django.web}/guests`, { name: "Ada" })).json).toEqual({ guests: ["Ada"] });
      const host = "web--django--dev.localhost";
      expect((await get(`${server.url}/?a=1`, { headers: { host } })).json.url).toBe(`http://${host}/?a=1`);
      cluster.isFenced = false;
    },
  );

  test("the documented role reads no secret, and changes nothing outside projects' namespaces", async () => {
    const asServer = { token: kube.token };
    const [{ metadata }] = await kube.list("/api/v1/secrets?fieldSelector=metadata.name=loams-pull");
    const secret = `/api/v1/namespaces/${metadata.namespace}/secrets/loams-pull`;
    await expect(kube.send("GET", secret, asServer)).rejects.toThrow("forbidden");
    await expect(kube.send("DELETE", "/api/v1/namespaces/data", asServer)).rejects.toThrow(
      "outside its projects'",
    );
    const policy = {
      apiVersion: "networking.k8s.io/v1",
      kind: "NetworkPolicy",
      metadata: { name: "x", namespace: "data" },
    };
    await expect(kube.apply(policy, asServer)).rejects.toThrow("outside its projects'");

    const theirs = { apiVersion: "v1", kind: "Secret", metadata: { name: "theirs", namespace: "data" } };
    const secrets = "/api/v1/namespaces/data/secrets";
    await kube.apply(theirs);
    await expect(kube.apply(theirs, asServer)).rejects.toThrow("cannot patch");
    await expect(kube.send("GET", secrets, asServer)).rejects.toThrow("cannot list");
    await expect(kube.send("DELETE", secrets, asServer)).rejects.toThrow("outside its projects'");
    for (const [method, path] of Object.entries({ POST: secrets, PUT: `${secrets}/theirs` }))
      await expect(kube.send(method, path, { ...asServer, body: theirs })).rejects.toThrow(
        "outside its projects'",
      );
  });

  test("a server in a pod uses the pod's service account", async () => {
    const account = scratch({ token: kube.token, "ca.crt": kube.ca });
    const folder = "/var/run/secrets/kubernetes.io/serviceaccount";
    const mount = `mount -t tmpfs none /var/run && mkdir -p ${folder} && cp "$0"/* ${folder} && exec "$@"`;
    const { args, env } = cluster.serving({ kubeconfig: undefined });
    const server = await serve({
      args,
      env: { ...env, KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: new URL(kube.url).port },
      command: ["unshare", "--mount", "sh", "-c", mount, account, process.execPath, BIN],
    });
    const { app } = await server.deploy(project("inside", { app: { runner: "knative" } }));
    expect((await get(`${app}/hello`)).text).toBe("hello");
  });

  test("a server whose credentials the cluster refuses says so, and says that a new policy is not in force", async () => {
    const server = await serve(cluster.serving({ kubeconfig: kube.kubeconfigOf("a-stale-token") }));
    const { stderr } = await server.attempt("deploy", project("shop", { app: { runner: "knative" } }));
    expect(stderr).toContain("The cluster: Unauthorized; the operator checks the server's credentials");
    expect((await server.attempt("org", "update", "default", "--egress", "*:443")).stderr).toContain(
      "stored, but not yet in force",
    );
    expect(await server.attempt("doctor")).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/MISSING +knative runner/),
    });
    expect(server.output.stderr).not.toContain("a-stale-token");
  });

  test("the committed types are those that the cluster's own OpenAPI document gives", async () => {
    const out = join(scratch(), "serving.ts");
    const command = [process.execPath, join(ROOT, "scripts/generate-knative.ts")];
    const { stderr } = await run(["--out", out], {
      command,
      env: { KUBECONFIG: kube.kubeconfigOf(kube.token) },
    });
    expect(stderr).toBe("");
    expect(readFileSync(out, "utf8")).toBe(
      readFileSync(join(ROOT, "runners/knative/generated/serving.ts"), "utf8"),
    );
  });
});
