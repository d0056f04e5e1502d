/** What every gateway and worker of a cluster talks to: an AWS account, a daprd and a Resonate server. */
import { join } from "node:path";
import { DeleteFunctionCommand } from "@aws-sdk/client-lambda";
import { beforeAll, describe, expect, test } from "vitest";
import { clientsFor } from "../../runners/lambda/clients.ts";
import { awsAccount, tinyNode } from "../support/aws.ts";
import { lacksBackends, startBackends } from "../support/backends.ts";
import { scratch } from "../support/cleanup.ts";
import { clusterOn, clusterProject, nodesReach, through } from "../support/cluster.ts";
import { DAPR_PROXY, daprd, nats, RELAY } from "../support/daprd.ts";
import { witness } from "../support/durable.ts";
import { freePort, get } from "../support/http.ts";
import { project } from "../support/loams.ts";
import { lacks } from "../support/machine.ts";
import { resonateServer } from "../support/resonate.ts";
import { setSecret } from "../support/secrets.ts";

const TOKENS = { apiToken: "the-api-token-of-daprd", appToken: "the-app-token-of-daprd" };
const RESONATE_TOKEN = "the-token-of-resonate";

describe.skipIf(lacksBackends() || lacks("bubblewrap", "daprd", "nats-server"))(
  "two gateways, a node and two workers",
  () => {
    let a, b, aws, seen, stream, letGo;

    beforeAll(async () => {
      let stores, resonate;
      [stores, aws, resonate, seen, stream] = await Promise.all([
        startBackends(),
        awsAccount(),
        resonateServer(RESONATE_TOKEN),
        witness(),
        nats(),
      ]);
      seen.onVisit = (_kind, name) => name === "held" && new Promise((resolve) => (letGo = resolve));
      const [port, appPort, servicesPort, resources] = [
        await freePort(),
        await freePort(),
        await freePort(),
        scratch(),
      ];
      const env = {
        ...aws.env,
        LOAMS_LAMBDA_NODE: tinyNode(),
        LOAMS_KEEP_DEPLOYMENTS: "2",
        LOAMS_SERVICES_URL: `http://127.0.0.1:${servicesPort}`,
        LOAMS_DAPRD_URL: `http://127.0.0.1:${port}`,
        LOAMS_DAPRD_API_TOKEN: TOKENS.apiToken,
        LOAMS_DAPRD_APP_TOKEN: TOKENS.appToken,
        LOAMS_RESONATE_URL: resonate.url,
        LOAMS_RESONATE_TOKEN: RESONATE_TOKEN,
      };
      const cluster = clusterOn(stores, { env });
      [a, b] = await Promise.all([
        cluster.gateway({ args: ["--services-port", String(servicesPort)] }),
        cluster.gateway(),
        cluster.node(),
        cluster.worker(),
        cluster.worker({
          args: ["--services-port", String(appPort)],
          env: { LOAMS_DAPRD_RESOURCES: resources },
        }),
      ]);
      await Promise.all([
        daprd({ ...TOKENS, port, appPort, resources, configuration: join(resources, "config/loams.yaml") }),
        a.api("PATCH", "/v1/orgs/default", { policy: { egress: [seen.host, stream.host] } }),
        a.cli("aws", "init").then((stack) => a.cli("aws", "attach", aws.deployStack(stack))),
        nodesReach(1, a, b),
      ]);
      aws.requests.length = 0;
    }, 120_000);

    describe("with a function on Lambda", () => {
      const version = (version) =>
        clusterProject("far", seen, { version, runner: "lambda", secrets: ["KEY"] });
      const at = async (path, options) => (await get(`${b.url}/fn-dev/far/app/${path}`, options)).json;
      const deleted = () =>
        aws.requests.filter((it) => it.action === "lambda:DeleteFunction").map((it) => it.url.search);

      test("one gateway calls what the other has published, and that other answers its service calls", async () => {
        await setSecret(b, "far", "KEY", "first-value");
        await a.deploy(version("1"));
        await expect.poll(() => at("version")).toBe("1");
        await at("put/key", { method: "POST", body: "kept" });
        expect([await at("get/key"), await at("secret")]).toEqual(["kept", ["first-value", "first-value"]]);
        expect(await at("deeper/0")).toBe(8);
        expect([aws.count("lambda:PublishLayerVersion"), aws.count("lambda:PublishVersion")]).toEqual([1, 1]);
      });

      test("a version that is no longer kept is deleted only after the other gateway's call", async () => {
        const answer = get(`${b.url}/fn-dev/far/app/call/held`);
        await expect.poll(() => seen.visitsOf("call")).toEqual(["held"]);
        for (const number of ["2", "3", "4"]) await a.deploy(version(number));
        await expect.poll(deleted).toEqual(["?Qualifier=2"]);
        letGo();
        expect((await answer).status).toBe(200);
        await expect.poll(deleted).toEqual(["?Qualifier=2", "?Qualifier=1"]);
      });

      test("a function that was deleted by hand is published again once, though both gateways miss it", async () => {
        const { FunctionName } = JSON.parse(
          aws.requests.find((it) => it.action === "lambda:CreateFunction").body,
        );
        const clients = clientsFor(aws.local.connection);
        await clients.control.send(new DeleteFunctionCommand({ FunctionName })).finally(clients.close);
        aws.requests.length = 0;
        const answers = await Promise.all([a, b].map(({ url }) => get(`${url}/fn-dev/far/app/version`)));
        expect(answers.map((it) => it.json)).toEqual(["4", "4"]);
        expect([aws.count("lambda:CreateFunction"), aws.count("lambda:PublishVersion")]).toEqual([1, 1]);
      });
    });

    test("a broker's messages are each delivered once, and a node's app publishes to it", async () => {
      await stream.addStream("shop", ["orders", "mail"]);
      const metadata = { natsURL: `nats://${stream.host}`, token: stream.token };
      await a.api("POST", "/v1/components", { kind: "broker", name: "bus", type: "jetstream", metadata });
      const reader = { source: RELAY, subscriptions: [{ topic: "orders", pubsub: "bus" }] };
      const { door } = await b.deploy(project("near", { reader, door: DAPR_PROXY }));
      await expect.poll(async () => (await a.api("GET", "/v1/components")).json[0].state).toBe("ready");

      // They are no CloudEvents, so a second delivery would not be recognised and dropped.
      const sent = [..."0123456789"].map((digit) => `order ${digit}`);
      for (const text of sent) await stream.send("orders", text);
      const post = { method: "POST", headers: { "content-type": "application/json" }, body: '"hello"' };
      expect(
        (await get(`${through(a, door)}/v1.0/publish/bus/mail?metadata.rawPayload=true`, post)).status,
      ).toBe(204);
      const got = async () =>
        (await a.logs("near")).flatMap((it) => /order \d/.exec(it.message) ?? []).sort();
      await expect.poll(got).toEqual(sent);
      expect([stream.messagesOn("mail"), (await stream.consumersOf("shop")).length]).toEqual([
        ['"hello"'],
        1,
      ]);
    });

    test("runs that a node starts on a Resonate server take each step once", async () => {
      const { app } = await a.deploy(clusterProject("runs", seen));
      const ids = [..."012345"].map((digit) => `run${digit}`);
      await Promise.all(ids.map((id) => get(`${app}/start/${id}`)));
      for (const id of ids) {
        await expect
          .poll(async () => (await get(`${through(b, app)}/result/${id}`)).json.state)
          .toBe("resolved");
        expect(seen.visitsOf(id)).toEqual(["before", "after", "child"]);
      }
    });
  },
);
