import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:http2";
import { request } from "node:https";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { beforeAll, describe, expect, test } from "vitest";
import { WebSocket } from "ws";
import { appProject, GRPC_SERVER, grpcurl, SERVER } from "../support/apps.ts";
import { selfSigned } from "../support/certificate.ts";
import { atEnd, scratch } from "../support/cleanup.ts";
import { podsOf, project } from "../support/helm/pods.ts";
import { EVERYTHING, IMAGE, K3D, nameOf, render, workloadsIn } from "../support/helm/render.ts";
import { minioAs, postgresAs } from "../support/helm/stores.ts";
import { gate, get, times } from "../support/http.ts";
import { eventually, lacksCluster, pathOf, startKubernetes } from "../support/knative/kubernetes.ts";
import { APP, run, runWarm, tail } from "../support/loams.ts";
import { lacks, ROOT } from "../support/machine.ts";
import { POSTGRES } from "../support/postgres.ts";

const PROGRAMS = ["helm", "envoy", "aioquic-python", "daprd", "grpcurl", "minio", "valkey-server", POSTGRES];
const isSkipped = lacksCluster() || lacks("bubblewrap", ...PROGRAMS);

const PER_CLIENT = 50;
const RUNNING = {
  daprd: { enabled: true },
  edge: {
    adminHost: "admin.example",
    servicesHost: "services.example",
    grpcWebOrigins: ["https://a.example"],
    pauseSeconds: 0,
    rateLimit: { perClient: PER_CLIENT },
  },
};

const OUTSIDE = { enabled: false, urlSecret: { name: "outside" } };
const LEAST = {
  ...IMAGE,
  credentialsSecret: "mine",
  rustfs: OUTSIDE,
  postgresql: OUTSIDE,
  valkey: OUTSIDE,
  edge: { enabled: false },
  networkPolicy: { enabled: false },
  node: { privileges: "none" },
};

let kubernetes;

beforeAll(async () => {
  if (!isSkipped) kubernetes = await startKubernetes();
});

/** Makes the namespace and all the objects. Returns the API server's warnings by object. */
async function install(namespace, objects) {
  const labels = { "pod-security.kubernetes.io/warn": "restricted" };
  await kubernetes.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace, labels } });
  const warnings = {};
  for (const object of objects) {
    const path = `${pathOf(object).replace(/\/[^/]+$/, "")}?fieldValidation=Strict`;
    const { statusCode, headers, body } = await kubernetes.open("POST", path, { body: object });
    expect(statusCode, await body.text()).toBe(201);
    if (headers.warning) warnings[nameOf(object)] = String(headers.warning);
  }
  return warnings;
}

async function tokenOf(namespace, account) {
  const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`;
  return (await kubernetes.send("POST", path, { body: { spec: {} } })).status.token;
}

describe.skipIf(isSkipped)("a real API server", () => {
  test.for([
    ["defaults", IMAGE, [], "privileged"],
    ["k3d", {}, [K3D], "privileged"],
    ["least", LEAST, [], "procMount"],
  ])(
    "accepts the chart with %s, where all but nodes meet the restricted standard",
    async ([namespace, values, files, cause]) => {
      const warnings = await install(namespace, await render(values, { namespace, files }));
      expect(warnings).toEqual({ "DaemonSet/loams-node": expect.stringContaining(cause) });
    },
  );

  test("accepts it with everything on, and holds the servers' account to projects' namespaces", async () => {
    const warnings = await install("all", await render(EVERYTHING, { namespace: "all" }));
    const onlyTheMeter = expect.stringMatching(
      /latest\\": restricted volume types \(volume \\"meter\\"[^)]*\)"$/,
    );
    expect(warnings).toEqual({
      "DaemonSet/loams-node": expect.stringContaining("privileged"),
      ...Object.fromEntries(
        ["gateway", "worker", "daprd"].map((it) => [`Deployment/loams-${it}`, onlyTheMeter]),
      ),
    });

    const make = async (account, name) => {
      const body = { metadata: { name } };
      return kubernetes.send("POST", "/api/v1/namespaces?dryRun=All", {
        body,
        token: await tokenOf("all", account),
      });
    };
    await eventually(() => expect(make("loams-server", "other")).rejects.toThrow("changes nothing outside"));
    await make("loams-server", "loams-shop-0123456789abcdef");
    await expect(make("loams-node", "loams-shop-0123456789abcdef")).rejects.toThrow("forbidden");
  });
});

describe.skipIf(isSkipped)("the rendered pods, as processes", () => {
  const pods = {};
  let edge;
  let envoy;
  let gateway;
  let others;
  let meter;
  let ca;
  let held;
  let credentials;
  let generate;
  let clients = 0;

  const secretOf = async (name) => {
    const { data } = await kubernetes.get(`/api/v1/namespaces/run/secrets/${name}`);
    return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, atob(value)]));
  };
  const cli = async (...words) => {
    const { status, stdout, stderr } = await runWarm([...words, "--json"], { env: credentials });
    expect(status, stderr).toBe(0);
    return JSON.parse(stdout);
  };
  const hostOf = (fn) => `${fn}--shop--dev.loams.localhost`;
  /** Each client has an address of its own, and so its own share of the rate limit. */
  const reach = (servername) => ({
    host: edge.address,
    port: 8443,
    servername,
    ca,
    localAddress: `127.0.1.${++clients}`,
  });
  const begin = (host, path, { body, headers, ...options } = {}) =>
    once(
      request({ ...reach(host), path, headers: { host, ...headers }, agent: false, ...options }).end(body),
      "response",
    );
  const ask = async (...call) => {
    const [response] = await begin(...call);
    const bytes = await buffer(response);
    const { statusCode: status, headers, trailers } = response;
    return { status, headers, trailers, bytes, text: String(bytes) };
  };
  const session = (host) => {
    const createConnection = () => connectTls({ ...reach(host), ALPNProtocols: ["h2"] });
    const client = connect(`https://${host}`, { createConnection }).on("error", () => {});
    atEnd(() => client.destroy());
    return async (path) => {
      const stream = client.request({ ":authority": host, ":path": path });
      const [headers] = await once(stream, "response");
      return { status: headers[":status"], headers, text: await text(stream) };
    };
  };
  const accessLog = () =>
    envoy.output.stdout
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const logs = (fields) => expect.poll(accessLog).toContainEqual(expect.objectContaining(fields));

  beforeAll(async () => {
    const objects = await render(RUNNING, { namespace: "run", files: [K3D] });
    await install("run", objects);
    const account = { token: await tokenOf("run", "loams-secrets"), "ca.crt": String(kubernetes.ca) };
    const prepare = podsOf(objects, { secretOf, account });
    const [job] = await prepare("loams-secrets");
    const api = {
      KUBERNETES_SERVICE_HOST: "127.0.0.1",
      KUBERNETES_SERVICE_PORT: new URL(kubernetes.url).port,
    };
    generate = async () => (await job.start(api)).ended;
    expect(await generate()).toMatchObject({ status: 0 });
    ca = (await secretOf("loams-tls"))["tls.crt"];

    for (const { metadata } of workloadsIn(objects))
      pods[metadata.name.slice(6)] = await prepare(metadata.name);
    await Promise.all([postgresAs(pods.postgresql[0]), minioAs(pods.rustfs[0]), pods.valkey[0].start()]);
    meter = await tail(join(pods.node[0].root, "run/loams/meter/meter.sock"));
    [edge] = pods.edge;
    [gateway, envoy, ...others] = await Promise.all([
      ...[pods.gateway[0].start(), edge.start(), pods.node[0].start(), pods.worker[0].start()],
      pods.daprd[0].start().then((worker) => pods.daprd[1].start().then(() => worker)),
    ]);

    const { address, env } = pods.gateway[0];
    credentials = { LOAMS_URL: `http://${address}:8788`, LOAMS_TOKEN: env.LOAMS_ADMIN_TOKEN };
    held = await gate();
    await cli("org", "update", "default", "--egress", held.host);
    const functions = {
      fn: { contract: "fetch", entry: "fn.ts", network: { allow: [held.host] } },
      heard: {
        contract: "fetch",
        entry: "heard.ts",
        subscriptions: [{ pubsub: "clock", topic: "ticks" }],
      },
      app: SERVER,
      rpc: GRPC_SERVER,
    };
    const heard = 'export default { fetch: () => (console.log("heard a tick"), new Response("")) };';
    const deployed = await cli("deploy", appProject("shop", functions, { "fn.ts": APP, "heard.ts": heard }));
    expect(deployed.functions.flatMap((it) => it.urls)).toContain(`https://${hostOf("fn")}:8443/`);
  }, 180_000);

  test("keep the Secrets that were generated once, which their maker can't read", async () => {
    const before = await secretOf("loams-credentials");
    expect((await generate()).stdout).toBe("Kept the Secret loams-credentials\nKept the Secret loams-tls\n");
    expect(await secretOf("loams-credentials")).toEqual(before);
    const token = await tokenOf("run", "loams-secrets");
    await expect(
      kubernetes.send("GET", "/api/v1/namespaces/run/secrets/loams-tls", { token }),
    ).rejects.toThrow("forbidden");
  });

  test("find each other at the port that the policies open, and each give an operator its metrics", async () => {
    const headers = { authorization: `Bearer ${credentials.LOAMS_TOKEN}` };
    const { cluster } = JSON.parse((await get(`${credentials.LOAMS_URL}/v1/status`, { headers })).text);
    const roles = { gateway: "gateway", node: "node", worker: "worker", daprd: "worker" };
    expect(cluster.members).toHaveLength(4);
    for (const [name, role] of Object.entries(roles)) {
      const [{ address }] = pods[name];
      expect(cluster.members.find((it) => it.address === `${address}:8790`).roles).toEqual([role]);
      expect((await get(`http://${address}:8788/metrics`, { headers })).status, name).toBe(200);
      expect((await get(`http://${address}:8788/metrics`)).status, name).toBe(401);
    }
  });

  test("serve a function by HTTP/1.1, 2 and 3, with its tenant in the log and its usage on the node's socket", async () => {
    const host = hostOf("fn");
    const script = join(ROOT, "test/support/helm/http3.py");
    const third = await run([script, edge.address, "8443", host, "/echo", join(scratch({ ca }), "ca")], {
      command: ["aioquic-python"],
      input: "hello",
    });
    expect(third.status, third.stderr).toBe(0);
    const { headers, body } = JSON.parse(third.stdout);
    const answers = {
      "HTTP/1.1": await ask(host, "/hello?secret=1"),
      "HTTP/2": await session(host)("/hello"),
      "HTTP/3": { headers, text: body },
    };
    for (const [protocol, { headers, text }] of Object.entries(answers)) {
      expect(text).toBe("hello");
      expect(headers["alt-svc"]).toBe('h3=":8443"; ma=86400');
      expect(headers).not.toHaveProperty("x-loams-tenant");
      const invocation_id = headers["x-loams-invocation-id"];
      await logs({ protocol, invocation_id, host, status: 200, tenant: "default/shop" });
      expect(await meter.recordOf(invocation_id)).toMatchObject({ org: "default", function: "fn" });
    }
    expect(envoy.output.stdout).not.toContain("secret");
    expect(envoy.output.stderr).not.toMatch(/deprecated/i);
  });

  test("give a function the raw target, and believe nothing that a client says of itself", async () => {
    const target = "/a//b/../%2F%7e/./c?x=1&x=%3F";
    const forged = [
      "forwarded",
      "x-forwarded-host",
      "x-real-ip",
      "cf-connecting-ip",
      "CF-IPCountry",
      "x-envoy-retry-on",
    ];
    const headers = {
      ...Object.fromEntries([...forged, "x-forwarded-for"].map((name) => [name, "192.0.2.1"])),
      big: "x".repeat(15_000),
    };
    const seen = await ask(hostOf("app"), target, { headers });
    expect(JSON.parse(seen.text)).toMatchObject({
      target,
      headers: {
        "x-forwarded-for": expect.stringMatching(`^127.0.1.${clients}, `),
        "x-forwarded-proto": "https",
      },
    });
    expect(seen.text).not.toContain("192.0.2.1");
    expect((await ask(hostOf("app"), "/trailers")).trailers).toEqual({ "x-sum": "4" });
    await expect(ask(hostOf("app"), "/break")).rejects.toThrow("aborted");
  });

  test("pass WebSockets, gRPC and gRPC-Web", async () => {
    const socket = new WebSocket(`wss://${hostOf("app")}/socket`, {
      createConnection: () => connectTls(reach(hostOf("app"))),
    });
    await once(socket, "open");
    socket.send("ping");
    expect(String((await once(socket, "message"))[0])).toBe("ping");
    socket.send("bye");
    expect((await once(socket, "close"))[0]).toBe(4001);

    const [server, host] = [{ url: `https://${edge.address}:8443` }, hostOf("rpc")];
    const flags = ["-cacert", join(scratch({ ca }), "ca"), "-v"];
    expect((await grpcurl(server, host, "Once", [{ text: "a" }], flags)).stdout).toMatch(
      /trailers received:\s+x-heard/,
    );
    expect((await grpcurl(server, host, "Each", [{ text: "a" }, { text: "b" }], flags)).stdout).toMatch(
      /"A".*"B"/s,
    );

    const message = Buffer.from("\0\0\0\0\x04\x0a\x02hi");
    const origin = "https://a.example";
    const headers = { "content-type": "application/grpc-web+proto", origin };
    const web = await ask(host, "/test.Echo/Once", { method: "POST", headers, body: message });
    expect(web.bytes.subarray(0, 10)).toEqual(Buffer.concat([message, Buffer.of(0x80)]));
    expect(web.text).toContain("grpc-status:0");
    expect(web.headers["access-control-allow-origin"]).toBe(origin);
    const preflight = (fn, wanted) =>
      ask(hostOf(fn), "/hello", {
        method: "OPTIONS",
        headers: {
          origin,
          "access-control-request-method": "POST",
          "access-control-request-headers": wanted,
        },
      });
    expect((await preflight("rpc", "content-type,x-grpc-web")).headers["access-control-allow-origin"]).toBe(
      origin,
    );
    expect((await preflight("fn", "content-type")).text).toBe("hello");
  });

  test("limit each client's rate, redirect plain HTTP, and offer the other listeners only by their names", async () => {
    const greedy = session("loams.localhost");
    const answers = await times(4 * PER_CLIENT, () => greedy("/nothing"));
    expect(answers.find((it) => it.status === 429).headers["retry-after"]).toBe("1");
    expect(answers.filter((it) => it.status === 404).length).toBeGreaterThanOrEqual(PER_CLIENT);
    expect((await ask("loams.localhost", "/nothing")).status).toBe(404);

    const plain = await get(`http://${edge.address}:8080/a?b`, { headers: { host: "loams.localhost:8080" } });
    expect(plain).toMatchObject({ status: 308, headers: { location: "https://loams.localhost:8443/a?b" } });
    expect((await get(`http://${edge.address}:9902/config_dump`)).status).toBe(404);

    const headers = { authorization: `Bearer ${credentials.LOAMS_TOKEN}` };
    expect((await ask("admin.example", "/metrics", { headers })).text).toContain(
      "loams_gateway_requests_total",
    );
    expect((await ask("loams.localhost", "/metrics", { headers })).status).toBe(404);
    expect((await ask("services.example", "/v1.0/metadata")).status).toBe(401);
  });

  test("deliver from daprd, through the worker beside it", async () => {
    await cli("binding", "add", "clock", "--type", "cron", "--set", "schedule=@every 1s");
    const headers = { authorization: `Bearer ${credentials.LOAMS_TOKEN}` };
    const logged = async () => (await ask("admin.example", "/v1/projects/shop/logs", { headers })).text;
    await expect.poll(logged, { interval: 250 }).toContain("heard a tick");
  });

  test("take a renewed certificate", async () => {
    const { certificate, key } = selfSigned(scratch(), "DNS:*.loams.localhost");
    ca = readFileSync(certificate);
    project(join(edge.root, "etc/envoy/tls"), { "tls.crt": ca, "tls.key": readFileSync(key) });
    const [response] = await eventually(() => begin(hostOf("fn"), "/hello"));
    expect(response.socket.getPeerX509Certificate().fingerprint).toBe(new X509Certificate(ca).fingerprint);
    response.resume();
  });

  test("stream, and let a call finish before the edge stops", async () => {
    const [response] = await begin(hostOf("fn"), `/events?url=http://${held.host}`);
    expect(String((await once(response, "data"))[0])).toBe("data: first\n\n");
    const rest = text(response);
    const draining = edge.preStop();
    await expect.poll(async () => (await get(`http://${edge.address}:9902/ready`)).status).toBe(503);
    await expect.poll(() => held.waiting).toHaveLength(1);
    expect(
      (await ask(hostOf("fn"), "/hello", { headers: { connection: "keep-alive" } })).headers.connection,
    ).toBe("close");
    expect(await Promise.race([draining, "still waiting"])).toBe("still waiting");
    held.open();
    expect(await rest).toBe("data: through\n\n");
    expect(await draining).toMatchObject({ status: 0 });
  });

  test("send a call again only if no gateway saw it, whatever the client asks", async () => {
    const headers = { "x-envoy-retry-on": "5xx,reset", "x-envoy-max-retries": "5" };
    const started = ask(hostOf("fn"), `/fetch?url=http://${held.host}`, { headers });
    await expect.poll(() => held.waiting).toHaveLength(1);
    await gateway.stop("SIGKILL");
    expect((await started).status).toBe(503);
    await logs({ status: 503, flags: "UC", attempts: 1 });
    expect((await ask(hostOf("fn"), "/hello")).status).toBe(503);
    await logs({ status: 503, attempts: 3 });
  });

  test("end cleanly at SIGTERM", async () => {
    held.open();
    for (const { status, stderr } of await Promise.all(others.map((it) => it.stop()))) {
      expect(status, stderr).toBe(0);
      expect(stderr).not.toMatch(/"level":[56]0/);
    }
  });
});
