/** The services in pods. It is a part of knative.test.ts, so as to share its cluster. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { built, call } from "../conformance/contract.ts";
import { selfSigned } from "../support/certificate.ts";
import { scratch, write } from "../support/cleanup.ts";
import { freePort, get, open } from "../support/http.ts";
import { appArtifact, NEVER } from "../support/images.ts";
import { SERVICES } from "../support/knative/controller.ts";
import { answering, project, serve } from "../support/loams.ts";
import { ROOT } from "../support/machine.ts";
import { setSecret } from "../support/secrets.ts";
import { post, posting, treeOf, typedProject } from "../support/typed.ts";

const APP = readFileSync(join(ROOT, "test/fixtures/dapr-app.js"), "utf8");
const [FIRST, SECOND, BAD] = ["first $(HOME) välue", "second-value", "bad-third-value"];

const FUNCTION = `export default {
  async fetch(request, env) {
    await env.LOAMS.state.set("b", "in state");
    return Response.json({
      secrets: [env.KEY, await env.SECRETS.get("KEY")],
      stored: [await env.LOAMS.state.get("b")],
      called: await (await env.LOAMS.call("local")).text(),
      published: await env.LOAMS.publish("orders", {}, { id: "e1" }),
    });
  },
};`;

export function servicesOnKnative(clusterOf) {
  const secretsOf = (name, more = "") =>
    clusterOf().kube.list(
      `/api/v1/secrets?labelSelector=loams.dev/namespace=${name},loams.dev/revision${more}`,
    );
  const tokenIn = (secrets) =>
    secrets.flatMap(({ data }) => (data["access.json"] ? JSON.parse(atob(data["access.json"])).token : []));

  describe("the services, through a server whose listener has a private authority", () => {
    let cluster;
    let options;
    let server;
    const at = (path) => get(`${server.url}/fn-dev/served/${path}`);
    const objectsOf = (kind, fn) => {
      const path = kind === "pods" ? "/api/v1/pods" : SERVICES.replace(/services$/, kind);
      const selector = `loams.dev/namespace=served${fn ? `,loams.dev/function=${fn}` : ""}`;
      return cluster.kube.list(`${path}?labelSelector=${selector}`);
    };
    const logs = async () => (await server.logs("served")).map((it) => it.message).join("\n");
    const restart = async () => {
      await server.stop();
      server = await serve({ ...options, data: server.data });
    };

    beforeAll(async () => {
      cluster = clusterOf();
      const [port, keys] = [await freePort(), selfSigned(scratch())];
      const ports = [{ port: 8789, targetPort: port }];
      await cluster.addService("listener", "loams", { selector: { app: "loams" }, ports });
      // The stand-in node has no DNS, and a Service's pods are ports on its loopback.
      const { args, env } = cluster.serving({
        services_url: `https://127.0.0.1:${port}`,
        services_ca: keys.certificate,
        services_listener: "listener.loams.svc:8789",
      });
      const tls = { LOAMS_SERVICES_TLS_CERT: keys.certificate, LOAMS_SERVICES_TLS_KEY: keys.key };
      options = { args: [...args, "--services-port", String(port)], env: { ...env, ...tls } };
      server = await serve(options);
      cluster.isFenced = true;

      const theirs = cluster.runner({ repository: `${cluster.registry.host}/theirs`, pod_logs: false });
      const artifact = await appArtifact(
        { start: { cwd: "", command: ["node", "app.mjs"] } },
        { "app.mjs": APP },
      );
      const image = await theirs.images.imageOf({ org: "a", project: "b", function: "c" }, artifact, NEVER);
      await theirs.close();
      const onKnative = { runner: "knative", secrets: ["KEY"] };
      const folder = project("served", {
        fn: { ...onKnative, source: FUNCTION, kv: ["NOTES"] },
        local: answering("from the supervisor"),
        built: { ...onKnative, contract: "http-port", entry: "app/app.mjs" },
        image: {
          ...onKnative,
          contract: "http-port",
          entry: undefined,
          image,
          vars: { DAPR_GRPC_PORT: "4000" },
        },
      });
      write(folder, { "app/app.mjs": APP, "app/package.json": "{}" });
      await setSecret(server, "served", "KEY", FIRST);
      await server.deploy(folder);
    }, 120_000);
    afterAll(() => {
      cluster.isFenced = false;
    });

    test("a function reads its secret, keeps KV and state, calls another and publishes", async () => {
      expect((await at("fn")).json).toEqual({
        secrets: [FIRST, FIRST],
        stored: ["in state"],
        called: "from the supervisor",
        published: { id: "e1" },
      });
    });

    test("a typed function checks its input, keeps its tenant's storage and calls another", async () => {
      const source = `export default async (ctx, { n }) => {
        await ctx.storage.set("n", n);
        return [await ctx.storage.get("n"), await ctx.functions.call("echo")];
      };`;
      const functions = { pod: { source, runner: "knative", input: { required: ["n"] } }, echo: {} };
      const endpoints = { api: posting(["pod"], [{ type: "public", tenant: "acme" }]) };
      await server.deploy(typedProject("typed", functions, { endpoints }));
      const call = (input) => post(`${server.url}/http-dev/typed/api/pod`, input);
      const { id, json } = await call({ n: 7 });
      expect([json, (await call({})).status]).toMatchObject([[7, { caller: { tenant: "acme" } }], 400]);
      expect((await treeOf(server, "typed", id, 2))[0]).toMatchObject({ runner: "knative", cpu_usec: null });
      await server.api("DELETE", "/v1/projects/typed");
    });

    test.each(["built", "image"])("the %s app has its secret and the Dapr API, but no token", async (fn) => {
      expect([(await at(`${fn}/key`)).json, (await at(`${fn}/http`)).json]).toEqual([FIRST, { KEY: FIRST }]);
      expect((await at(`${fn}/grpc`)).json).toEqual({ reply: expect.stringContaining("kept"), status: "0" });
      const { json, text } = await at(`${fn}/sight`);
      expect(json).toMatchObject({ hasFolder: false, env: { DAPR_HTTP_PORT: "3500" } });
      expect(text).not.toContain("loams-sandbox");
    });

    test("nothing but a Secret holds a value or a token, and the sidecar is as hardened as the app", async () => {
      const tokens = tokenIn(await secretsOf("served"));
      expect(tokens).toHaveLength(3);
      const all = JSON.stringify(
        await Promise.all(["services", "revisions", "pods"].map((it) => objectsOf(it))),
      );
      for (const secret of ["välue", ...tokens])
        expect(all + JSON.stringify(server.output)).not.toContain(secret);
      const [{ spec }] = await objectsOf("pods", "image");
      expect(spec.containers.map((it) => it.name)).toEqual(["dapr", "app"]);
      expect(spec.containers[0].securityContext).toEqual(spec.containers[1].securityContext);
    });

    test("the Dapr API outlives an app that saves its state on SIGTERM", async () => {
      const revision = cluster.controller.routeTo(
        new URL((await objectsOf("services", "built"))[0].status.url).host,
      );
      expect((await (await revision.pod).terminate()).status).toBe(0);
      await revision.stop();
      expect((await at("built/left")).json).toBe('"in good order"');
    });

    test("pods that run get new tokens when the keys are dropped", async () => {
      const names = async () => (await objectsOf("pods")).map((it) => it.metadata.name);
      const [pods, tokens] = [await names(), tokenIn(await secretsOf("served"))];
      expect((await server.api("POST", "/v1/sandbox-keys/rotate", { drop_old: true })).status).toBe(200);
      await expect.poll(async () => (await at("fn")).status).toBe(200);
      await expect.poll(async () => (await at("image/http")).json).toEqual({ KEY: FIRST });
      expect(tokenIn(await secretsOf("served")).filter((it) => tokens.includes(it)).length).toBeLessThan(2);
      expect(await names()).toEqual(pods);
    });

    test("a restart renews the tokens with no call, replaces no pod, and still redacts", async () => {
      const tokens = tokenIn(await secretsOf("served"));
      await restart();
      await expect
        .poll(async () => tokenIn(await secretsOf("served")).filter((it) => tokens.includes(it)))
        .toEqual([]);
      await at("built/log");
      await expect.poll(logs).toContain("the key is [redacted]");
      expect((await objectsOf("services")).map((it) => it.metadata.generation)).toEqual([1, 1, 1]);
    });

    test("a new value replaces the pods with no failed call, and the old one leaves after its last call", async () => {
      const values = async () =>
        (await secretsOf("served", ",loams.dev/stamp")).map(({ data }) => atob(data.KEY));
      const held = open(`${server.url}/fn-dev/served/built/held`, { method: "POST" });
      held.outgoing.write("begun");
      const response = await held.head;
      await setSecret(server, "served", "KEY", SECOND);
      for (const path of ["built/key", "image/key", "fn"]) {
        for (let answer; !answer?.text.includes(SECOND) || answer.text.includes(FIRST); ) {
          answer = await at(path);
          expect(answer.status, answer.text).toBe(200);
        }
      }
      await expect.poll(values).toHaveLength(4);
      held.outgoing.end();
      expect(await text(response)).toBe(FIRST);
      await expect.poll(values).toEqual([SECOND, SECOND, SECOND]);
      expect(await objectsOf("revisions")).toHaveLength(3);
    });

    test("a suspended org's values and tokens leave the cluster, until it is resumed", async () => {
      await server.cli("org", "suspend", "default");
      expect(await secretsOf("served")).toEqual([]);
      await server.cli("org", "resume", "default");
      expect(await secretsOf("served")).toHaveLength(6);
      await expect.poll(async () => (await at("fn")).json.secrets).toEqual([SECOND, SECOND]);
    });

    test("a value on which an app can't start leaves it the old one, also after it has scaled to zero", async () => {
      await setSecret(server, "served", "KEY", BAD);
      await expect
        .poll(logs)
        .toMatch(/keep their secrets' earlier values: .*the key \[redacted\] is no good/s);
      await restart();
      await expect.poll(logs).toContain("is not stored, since the values that it has for its secrets");
      await cluster.controller.scaleDown();
      expect((await at("built/key")).json).toBe(SECOND);
      await at("built/log");
      for (const value of [FIRST, SECOND, BAD]) expect(await logs()).not.toContain(value);
    });

    test("a version that is no longer served loses its Secrets, and a deleted project leaves none", async () => {
      await server.deploy(project("served", { other: { runner: "knative" } }));
      await restart();
      await expect.poll(() => secretsOf("served")).toHaveLength(1);
      await server.cli("delete", "--project", "served");
      await expect.poll(() => secretsOf("served")).toEqual([]);
      await server.stop();
    });
  });

  describe("the services, for a runner", () => {
    const HOUR_MS = 3_600_000;
    const lending = () => {
      let count = 0;
      const tokenForInstance = async () => ({ token: `t${++count}`, expiresAt: Date.now() + HOUR_MS });
      return {
        services: { url: "http://loams.loams.svc:8789", tokenForInstance, onRevoked: () => () => {} },
      };
    };

    test("with no URL a call to them is told why, and a URL later reaches all but older Services", async () => {
      const runner = clusterOf().runner({ pod_logs: false });
      const source =
        "export default { fetch: (_, env) => env.LOAMS.state.get('a').catch((it) => new Response(it.message)) };";
      const [revision, artifact] = await built({ source });
      await runner.deploy(revision, artifact);
      expect((await call(runner, revision, "/").done).text).toContain("no services_url");
      expect(await secretsOf(revision.project)).toEqual([]);

      const { kube } = clusterOf();
      const { service, policies } = runner.placeOf(revision);
      const redeploy = async () => {
        const next = clusterOf().runner(runner.settings, lending());
        await next.deploy(revision, artifact).finally(() => next.close());
        return [(await kube.get(service)).metadata.generation, tokenIn(await secretsOf(revision.project))];
      };
      // A Service from before there were services stays as it is. Any other gets them with the URL.
      await kube.merge(service, { metadata: { annotations: { "loams.dev/held": null } } });
      expect(await redeploy()).toEqual([1, []]);
      await kube.merge(service, { metadata: { annotations: { "loams.dev/held": "" } } });
      expect(await redeploy()).toEqual([2, ["t1"]]);
      expect((await kube.get(`${policies}/loams`)).spec.egress.at(-1).ports).toMatchObject([{ port: 8789 }]);
      await runner.close();
    });

    test("a token is renewed with most of its life left, and an outside store's new value is found", async () => {
      let KEY = "one";
      const secrets = { snapshotOf: async () => ({ KEY }), onChange: () => () => {} };
      const runner = clusterOf().runner({ pod_logs: false }, { ...lending(), secrets, stampKey: "k" });
      const [revision, artifact] = await built({ secrets: ["KEY"] });
      await runner.deploy(revision, artifact);
      vi.useFakeTimers({ toFake: ["Date"], shouldAdvanceTime: true });
      onTestFinished(() => void vi.useRealTimers());
      const tokensAfter = async (minutes) => {
        vi.setSystemTime(Date.now() + minutes * 60_000);
        await runner.follow({ servedBy: () => [revision], keptBy: async () => [revision] });
        return tokenIn(await secretsOf(revision.project));
      };
      expect([await tokensAfter(0), await tokensAfter(15), await tokensAfter(6)]).toEqual([
        ["t2"],
        ["t2"],
        ["t3"],
      ]);
      KEY = "two";
      await tokensAfter(0);
      vi.useRealTimers();
      await expect
        .poll(async () => JSON.parse((await call(runner, revision, "/env").done).text))
        .toEqual({ KEY });
      await runner.close();
    });
  });
}
