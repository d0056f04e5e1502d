import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { MIB } from "../../model/limits.ts";
import { scratch, write } from "../support/cleanup.ts";
import { DAPR_PROXY, daprd, mosquitto, nats, RELAY, vault } from "../support/daprd.ts";
import { freePort, get } from "../support/http.ts";
import { project, run, serve } from "../support/loams.ts";
import { lacks } from "../support/machine.ts";

const TOKENS = { apiToken: "the-api-token-of-daprd", appToken: "the-app-token-of-daprd" };
const event = (id, rest = {}) =>
  JSON.stringify({ specversion: "1.0", id, source: "test", type: "t", ...rest });
const reader = (...subscriptions) => ({ source: RELAY, subscriptions });

describe.skipIf(lacks("bubblewrap", "daprd", "vault", "nats-server", "mosquitto"))(
  "with a real daprd",
  () => {
    let server, shared, launch, settings, resources, servicesPort, secrets, stream, mqtt, acme, rival, dapr;

    const startServer = async (data) => {
      server = await serve({ data, env: settings, args: ["--services-port", String(servicesPort)] });
    };
    const adminOf = async (org, hosts) => {
      await server.api("POST", "/v1/orgs", { name: org, policy: { egress: hosts } });
      return (await server.api("POST", `/v1/tokens?org=${org}`, { role: "admin" })).json.token;
    };
    const as = (token) => server.as(token);
    const piped = (token, input, ...words) => run(words, { env: as(token).credentials, input });
    const stateOf = async (token, name, environment = "development") =>
      (await as(token).api("GET", "/v1/components")).json.find(
        (it) => it.name === name && (it.environment ?? environment) === environment,
      ).state;
    const ready = (...which) => expect.poll(() => stateOf(...which)).toBe("ready");
    const add = async (token, component) => {
      const { status, json } = await as(token).api("POST", "/v1/components", component);
      expect(status, JSON.stringify(json)).toBe(200);
      return json;
    };
    const addNats = (token, name, environment) =>
      add(token, {
        kind: "broker",
        name,
        environment,
        type: "jetstream",
        metadata: { natsURL: `nats://${stream.host}`, token: stream.token, ackWait: "1s" },
      });
    const gotBy = async (name, environment = "development") =>
      (await server.logs(name))
        .filter((it) => it.environment === environment && it.message.startsWith("got "))
        .map((it) => JSON.parse(it.message.slice(4)));
    const idsAt = async (...where) => (await gotBy(...where)).map((it) => it.id);
    const post = (path, body) =>
      get(dapr + path, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify(body),
      });
    const filesIn = (folder) =>
      readdirSync(folder, { recursive: true })
        .map((name) => join(folder, name))
        .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile());

    beforeAll(async () => {
      const port = await freePort();
      [resources, servicesPort] = [scratch(), await freePort()];
      settings = {
        LOAMS_DAPRD_URL: `http://127.0.0.1:${port}`,
        LOAMS_DAPRD_RESOURCES: resources,
        LOAMS_DAPRD_API_TOKEN: TOKENS.apiToken,
        LOAMS_DAPRD_APP_TOKEN: TOKENS.appToken,
      };
      [secrets, stream, mqtt] = await Promise.all([vault(), nats(), mosquitto(), startServer()]);
      const configuration = join(resources, "config/loams.yaml");
      launch = () => daprd({ ...TOKENS, port, appPort: servicesPort, resources, configuration });
      shared = await launch();
      const hosts = [secrets.host, stream.host, mqtt.host];
      [acme, rival] = [await adminOf("acme", hosts), await adminOf("rival", hosts)];
      await stream.addStream("shop", ["orders", "refunds", "mail"]);
      dapr = (await as(acme).deploy(project("door", { app: { ...DAPR_PROXY, bindings: ["lamp"] } }))).app;
    });

    describe("a Vault store", () => {
      const link = (token, name, key) =>
        as(token).api("POST", `/v1/projects/keys/secrets/${name}`, { store: "vault", key });

      test("gives a function its secrets, with no restart of daprd", async () => {
        await secrets.put("shop/model", { key: "model-key-from-vault" });
        await secrets.put("db", { user: "db-user-from-vault", password: "db-password-from-vault" });
        const words = ["secret", "store", "add", "vault", "--type", "hashicorp.vault", "--from", "-"];
        const flags = ["--set", `vaultAddr=http://${secrets.host}`, "--allow", "shop/model", "db", "absent"];
        const added = await piped(
          acme,
          `\ufeff# Ours\r\nvaultToken: ${secrets.token}\r\n`,
          ...words,
          ...flags,
        );
        expect(added).toEqual({ status: 0, stdout: "Added the secret store vault\n", stderr: "" });

        await as(acme).cli(
          "secret",
          "set",
          "MODEL",
          "--project",
          "keys",
          "--store",
          "vault",
          "--key",
          "shop/model",
        );
        expect((await link(acme, "DB", "db#password")).status).toBe(200);
        const { app } = await as(acme).deploy(
          project("keys", { app: { source: RELAY, secrets: ["MODEL", "DB"] } }),
        );
        expect((await get(`${app}/secret/MODEL`)).text).toBe("model-key-from-vault");
        expect((await get(`${app}/secret/DB`)).text).toBe("db-password-from-vault");
      });

      test.each([
        ["db", /several fields; pick one, as in "db#FIELD"/],
        ["db#constructor", /db#constructor/],
        ["absent", /absent/],
        ["other", /does not allow the key "other"/],
        ["db/../other", /only dots/],
        ["bulk", /keeps for itself/],
      ])("refuses the key %s", async (key, message) => {
        const { status, json } = await link(acme, "BAD", key);
        expect([status >= 400 && status < 500, json.error.message]).toEqual([
          true,
          expect.stringMatching(message),
        ]);
      });

      test("is not another org's", async () => {
        const { json } = await as(rival).api("POST", "/v1/projects/theirs/secrets/DB", {
          store: "vault",
          key: "db#user",
        });
        expect(json.error.message).toMatch(/no secret store "vault"/);
        expect((await as(rival).api("GET", "/v1/components")).json).toEqual([]);
        expect((await as(rival).api("GET", "/v1/components?org=acme")).status).toBe(404);
        expect((await as(rival).api("DELETE", "/v1/components/secret-store/vault")).status).toBe(404);
      });

      test("is held to its keys by daprd too once that has restarted, and can still be given more", async () => {
        await secrets.put("other", { key: "other-key-from-vault" });
        await shared.stop();
        expect(await stateOf(acme, "vault")).toBe("unknown");
        shared = await launch();
        const [{ daprd_name }] = await as(acme).cli("secret", "store", "list");
        expect((await shared.ask(`secrets/${daprd_name}/shop%2Fmodel`)).status).toBe(200);
        expect((await shared.ask(`secrets/${daprd_name}/other`)).json.errorCode).toBe(
          "ERR_PERMISSION_DENIED",
        );

        await as(acme).cli("secret", "store", "allow", "vault", "other");
        expect((await link(acme, "OTHER", "other")).status).toBe(200);
      });
    });

    describe("a broker", () => {
      test("feeds each project that subscribes, once for each id, and no other org", async () => {
        await addNats(acme, "bus");
        const orders = { topic: "orders", pubsub: "bus" };
        await Promise.all([
          as(acme).deploy(project("shop", { app: reader(orders) })),
          as(acme).deploy(project("audit", { app: reader(orders) })),
          as(rival).deploy(project("theirs", { app: reader(orders) })),
        ]);
        await ready(acme, "bus");
        const claims = {
          org: "rival",
          pubsubname: "bus",
          topic: "refunds",
          loamspublisher: "app",
          data: { n: 1 },
        };
        for (const message of [event("a", claims), event("a"), event("b")])
          await stream.send("orders", message);

        for (const name of ["shop", "audit"])
          await expect.poll(async () => (await idsAt(name)).sort()).toEqual(["a", "b"]);
        const first = (await gotBy("shop")).find((it) => it.id === "a");
        expect(first).toMatchObject({ topic: "orders", loamspublisher: "broker:bus", data: { n: 1 } });
        expect(await gotBy("theirs")).toEqual([]);
      });

      test.each([
        ["JSON", '{"n":2}', { datacontenttype: "application/json", data: { n: 2 } }],
        ["text", "plain words", { datacontenttype: "text/plain", data: "plain words" }],
        ["bytes", Buffer.from([0xff, 0]), { data_base64: "/wA=" }],
        ["an event with a number for its trace", event("odd", { traceparent: 5 }), { id: "odd" }],
      ])("passes on %s", async (_, message, expected) => {
        await stream.send("orders", message);
        await expect.poll(() => gotBy("shop")).toContainEqual(expect.objectContaining(expected));
      });

      test("gives development and production each their own copy", async () => {
        await as(acme).api("POST", "/v1/projects/shop/release", {});
        await addNats(acme, "bus", "production");
        await ready(acme, "bus", "production");
        await stream.send("orders", event("both"));
        for (const environment of ["development", "production"])
          await expect.poll(() => idsAt("shop", environment)).toContain("both");
      });

      test("takes what is published to its name", async () => {
        expect((await post("/v1.0/publish/bus/mail?metadata.cloudevent.id=m1", { to: "ada" })).status).toBe(
          204,
        );
        expect((await post("/v1.0/publish/bus/mail?metadata.rawPayload=true", { to: "bob" })).status).toBe(
          204,
        );
        await expect
          .poll(() => stream.messagesOn("mail").map(JSON.parse))
          .toEqual([
            expect.objectContaining({ id: "m1", source: "app", data: { to: "ada" } }),
            { to: "bob" },
          ]);
        const failed = await post("/v1.0/publish/bus/nowhere", {});
        expect([failed.status, failed.json.message]).toEqual([
          502,
          expect.stringMatching(/^The broker "bus" failed/),
        ]);
      });

      test("that refuses a topic or a password stops nothing else", async () => {
        const metadata = { natsURL: `nats://${stream.host}`, token: "a-wrong-token" };
        const locked = await add(rival, { kind: "broker", name: "locked", type: "jetstream", metadata });
        await addNats(rival, "lost");
        await ready(rival, "lost");
        await as(rival).deploy(project("theirs", { app: reader({ topic: "no-stream", pubsub: "lost" }) }));
        await shared.says(new RegExp(`Ignoring error.*${locked.daprd_name}`));
        await shared.says(/Ignoring error.*no-stream/);
        expect([await stateOf(rival, "locked"), await stateOf(rival, "lost")]).toEqual([
          "not loaded",
          "not loaded",
        ]);

        await stream.send("orders", event("still"));
        await expect.poll(() => idsAt("shop")).toContain("still");
        for (const name of ["locked", "lost"]) await as(rival).api("DELETE", `/v1/components/broker/${name}`);
      });

      test("keeps its messages while the org is suspended", async () => {
        await server.api("PATCH", "/v1/orgs/acme", { suspended: true });
        expect(readdirSync(resources)).toEqual(["config"]);
        await expect.poll(async () => (await shared.ask("metadata")).json.components).toBeUndefined();
        await stream.send("orders", event("kept"));
        await server.api("PATCH", "/v1/orgs/acme", { suspended: false });
        await expect.poll(() => idsAt("shop")).toContain("kept");
      });

      test("is not told that a message was stored while the server is down, and keeps its files over a restart", async () => {
        await ready(acme, "bus", "production");
        const files = readdirSync(resources);
        await server.stop();
        await stream.send("orders", event("late"));
        await shared.says(/Error processing JetStream message/);
        await startServer(server.data);
        await expect.poll(() => idsAt("shop")).toContain("late");
        expect(readdirSync(resources)).toEqual(files);
        dapr = `${server.url}/fn-dev/door/app`;
      });
    });

    describe("over MQTT", () => {
      test("a binding sends, and listens once a function subscribes; so does a broker", async () => {
        const url = `tcp://${mqtt.host}`;
        await add(acme, {
          kind: "binding",
          name: "lamp",
          type: "mqtt3",
          metadata: { url, topic: "home/+/state", retain: "true" },
        });
        await add(acme, { kind: "broker", name: "things", type: "mqtt3", metadata: { url } });
        await add(acme, {
          kind: "binding",
          name: "clock",
          type: "cron",
          metadata: { schedule: "@every 1s" },
        });
        const subscriptions = [
          { topic: "states", pubsub: "lamp" },
          { topic: "alarms", pubsub: "things" },
          { topic: "ticks", pubsub: "clock" },
        ];
        await as(acme).deploy(project("home", { app: reader(...subscriptions) }));
        await Promise.all([
          ready(acme, "lamp"),
          ready(acme, "things"),
          mqtt.says(/home\/\+\/state \(QoS 1\)/),
        ]);

        const metadata = { topic: "home/hall/set" };
        expect(
          (await post("/v1.0/bindings/lamp", { operation: "create", data: { on: true }, metadata })).status,
        ).toBe(204);
        expect(await mqtt.retainedOn("home/hall/set")).toBe('{"on":true}');

        await Promise.all([mqtt.send("home/hall/state", '{"on":true}'), mqtt.send("alarms", event("fire"))]);
        for (const expected of [
          { topic: "states", source: "lamp", data: { on: true } },
          { topic: "alarms", id: "fire" },
          { topic: "ticks", loamspublisher: "binding:clock" },
        ])
          await expect.poll(() => gotBy("home")).toContainEqual(expect.objectContaining(expected));
      });

      test("a message too large to store is dropped with a note, and does not come back", async () => {
        const acks = () => mqtt.output.stderr.match(/Received PUBACK from loams/g).length;
        await expect.poll(acks).toBe(2);
        await mqtt.send("alarms", "x".repeat(6 * MIB));
        await expect.poll(acks).toBe(3);
        await expect
          .poll(async () => (await server.logs("home")).map((it) => it.message))
          .toContainEqual(expect.stringMatching(/^A message from things was dropped.*over the limit/));
      });

      test("a call's mistakes are named", async () => {
        const messageFor = async (call) => (await post("/v1.0/bindings/lamp", call)).json.message;
        expect(await messageFor({ operation: "dance" })).toMatch(/no such operation/);
        expect(await messageFor({ operation: "create", metadata: { filePath: "x" } })).toMatch(
          /filePath: unknown key/,
        );
      });
    });

    test("an org's own daprd runs any type, and delivers only that org's events", async () => {
      const [port, apiToken, folder, files] = [
        await freePort(),
        "the-orgs-own-api-token",
        scratch(),
        scratch(),
      ];
      const attach = () => piped(rival, `${apiToken}\n`, "daprd", "attach", `http://127.0.0.1:${port}`);
      expect((await attach()).stderr).toMatch(/is not allowed; have the operator add "127.0.0.1:\d+"/);
      await server.api("PATCH", "/v1/orgs/rival", { policy: { egress: [`127.0.0.1:${port}`] } });
      const appToken = (await attach()).stdout.trim();

      const disk = await as(rival).attempt(
        "binding",
        "add",
        "my_disk",
        "--type",
        "localstorage",
        "--set",
        `rootPath=${files}`,
      );
      const bus = await addNats(rival, "bus");
      const functions = {
        app: reader({ topic: "refunds", pubsub: "bus" }),
        door: { ...DAPR_PROXY, bindings: ["my_disk"] },
      };
      const { door } = await as(rival).deploy(project("theirs", functions));
      const { configuration, subscriptions } = (await as(rival).api("GET", "/v1/daprd")).json;
      write(folder, {
        "a.yaml": disk.stdout,
        "b.yaml": bus.yaml,
        "c.yaml": subscriptions,
        "config/c.yaml": configuration,
      });
      await daprd({
        port,
        apiToken,
        appToken,
        appPort: servicesPort,
        resources: folder,
        configuration: join(folder, "config/c.yaml"),
      });

      const body = JSON.stringify({ operation: "create", data: "noted", metadata: { fileName: "note" } });
      const invoke = () => get(`${door}/v1.0/bindings/my_disk`, { method: "POST", body });
      expect((await invoke()).json).toEqual({ fileName: "note" });
      expect(readFileSync(join(files, "note"), "utf8")).toBe("noted");
      await stream.send("refunds", event("own"));
      await expect.poll(() => idsAt("theirs")).toEqual(["own"]);

      const routeIn = (text) => /\/daprd\/in\/\w+/.exec(text)[0];
      const acmes = routeIn(
        readFileSync(
          filesIn(resources).find((it) => it.includes("subscription")),
          "utf8",
        ),
      );
      const deliver = async (route, token) => {
        const options = { method: "POST", headers: { "dapr-api-token": token }, body: event("forged") };
        return (await get(`http://127.0.0.1:${servicesPort}${route}`, options)).status;
      };
      expect(await deliver(acmes, appToken)).toBe(503);
      expect(await deliver(routeIn(subscriptions), TOKENS.appToken)).toBe(503);
      expect(await deliver(acmes, TOKENS.apiToken)).toBe(401);

      await server.api("PATCH", "/v1/orgs/rival", { policy: { egress: ["*"] } });
      expect((await invoke()).json.message).toMatch(/is a private address/);
      expect((await as(rival).api("DELETE", "/v1/daprd")).json.error.message).toMatch(
        /still runs my_disk, bus/,
      );
    });

    test("a narrowed egress policy takes a component out of daprd", async () => {
      const naming = (host) => filesIn(resources).filter((path) => readFileSync(path, "utf8").includes(host));
      expect(naming(mqtt.host)).not.toEqual([]);
      await server.api("PATCH", "/v1/orgs/acme", { policy: { egress: ["*", secrets.host] } });
      expect([naming(mqtt.host), naming(secrets.host).length]).toEqual([[], 1]);
      expect(await stateOf(acme, "lamp")).toBe("refused");
    });

    test("no credential or secret is in the data folder, the log or a listing", async () => {
      const listing = (await as(acme).api("GET", "/v1/components")).text;
      const all = [
        listing,
        server.output.stdout,
        server.output.stderr,
        ...filesIn(server.data).map((it) => readFileSync(it, "latin1")),
      ];
      const secret = [
        secrets.token,
        stream.token,
        "the-orgs-own-api-token",
        "-from-vault",
        ...Object.values(TOKENS),
      ];
      expect(secret.filter((it) => all.some((text) => text.includes(it)))).toEqual([]);
    });
  },
);
