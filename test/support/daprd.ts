/** The real daprd, and what its components connect to. All of it listens on loopback only. */
import { once } from "node:events";
import { connect } from "node:net";
import { join } from "node:path";
import { expect } from "vitest";
import { atEnd, scratch } from "./cleanup.ts";
import { freePort, get } from "./http.ts";
import { run, start } from "./loams.ts";

/** A function that shows a secret, and logs the events that it gets. */
export const RELAY = `export default {
  async fetch(request, env) {
    const [, verb, name] = new URL(request.url).pathname.split("/");
    if (verb === "secret") return new Response(await env.SECRETS.get(name));
    console.log("got " + (await request.text()));
    return new Response("");
  },
};`;

/** An app that hands each request to the Dapr API on its loopback. */
export const DAPR_PROXY = {
  contract: "http-port",
  source: `import { createServer, request } from "node:http";
    createServer((from, to) => {
      const { url: path, method, headers } = from;
      const answered = (answer) => answer.pipe(to.writeHead(answer.statusCode, answer.rawHeaders));
      // A body that has been refused is not read to its end.
      const broken = (error) => to.headersSent || to.writeHead(502).end(error.code);
      from.pipe(request({ host: "127.0.0.1", port: 3500, path, method, headers }, answered).on("error", broken));
    }).listen(process.env.PORT);`,
};

export async function daprd({
  port,
  appPort,
  resources,
  configuration,
  apiToken,
  appToken,
  appId = "loams",
}) {
  const flags = {
    "app-id": appId,
    "app-port": appPort,
    "resources-path": resources,
    config: configuration,
    "dapr-http-port": port,
    "dapr-grpc-port": 0,
    "dapr-internal-grpc-port": await freePort(),
    "dapr-listen-addresses": "127.0.0.1",
    "dapr-internal-grpc-listen-address": "127.0.0.1",
    "enable-metrics": false,
    "dapr-graceful-shutdown-seconds": 1,
  };
  const running = start(
    Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
    {
      command: ["daprd"],
      env: { DAPR_API_TOKEN: apiToken, APP_API_TOKEN: appToken, DAPR_HOST_IP: "127.0.0.1" },
    },
  );
  await running.says("dapr initialized");
  const ask = (path) =>
    get(`http://127.0.0.1:${port}/v1.0/${path}`, { headers: { "dapr-api-token": apiToken } });
  return { ...running, ask, stop: () => running.stop("SIGKILL") };
}

export async function vault() {
  const [host, token] = [`127.0.0.1:${await freePort()}`, "vault-root-token-for-tests"];
  const flags = ["-dev", "-dev-no-store-token", `-dev-listen-address=${host}`, `-dev-root-token-id=${token}`];
  // One of its drivers would start a session bus.
  const env = { DBUS_SESSION_BUS_ADDRESS: "disabled:" };
  await start(["server", ...flags], { command: ["vault"], env }).says("Development mode should NOT");
  const put = async (key, data) => {
    const options = { method: "POST", headers: { "x-vault-token": token }, body: JSON.stringify({ data }) };
    await expect
      .poll(async () => (await get(`http://${host}/v1/secret/data/dapr/${key}`, options)).status)
      .toBe(200);
  };
  return { host, token, put };
}

/** NATS with JetStream, and a client that speaks just enough of its protocol. It hears the subject `mail`. */
export async function nats() {
  const [port, token] = [await freePort(), "nats-token-for-tests"];
  const flags = [
    "--addr",
    "127.0.0.1",
    "--port",
    String(port),
    "--auth",
    token,
    "--jetstream",
    "--store_dir",
    scratch(),
  ];
  await start(flags, { command: ["nats-server"] }).says("Server is ready");
  const socket = connect(port, "127.0.0.1").on("error", () => {});
  atEnd(() => socket.destroy());
  await once(socket, "connect");
  let heard = "";
  socket.setEncoding("utf8").on("data", (text) => {
    heard += text;
    if (text.includes("PING\r\n")) socket.write("PONG\r\n");
  });
  socket.write(
    `CONNECT ${JSON.stringify({ verbose: false, auth_token: token })}\r\nSUB reply.* 1\r\nSUB mail 2\r\n`,
  );

  const messagesOn = (subject) =>
    [...heard.matchAll(/^MSG (\S+) .*\r\n(.*)\r\n/gm)].filter((it) => it[1] === subject).map((it) => it[2]);
  let requests = 0;
  /** Resolves with JetStream's answer. */
  const send = async (subject, message = "") => {
    const [inbox, bytes] = [`reply.${requests++}`, Buffer.from(message)];
    socket.write(
      Buffer.concat([Buffer.from(`PUB ${subject} ${inbox} ${bytes.length}\r\n`), bytes, Buffer.from("\r\n")]),
    );
    while (messagesOn(inbox).length === 0) await once(socket, "data");
    return JSON.parse(messagesOn(inbox)[0]);
  };
  const addStream = (name, subjects) =>
    send(`$JS.API.STREAM.CREATE.${name}`, JSON.stringify({ name, subjects }));
  const consumersOf = async (stream) => (await send(`$JS.API.CONSUMER.LIST.${stream}`)).consumers;
  return { host: `127.0.0.1:${port}`, token, send, addStream, consumersOf, messagesOn };
}

export async function mosquitto() {
  const port = await freePort();
  const folder = scratch({ conf: `listener ${port} 127.0.0.1\nallow_anonymous true\nlog_type all\n` });
  const running = start(["-c", join(folder, "conf")], { command: ["mosquitto"] });
  await running.says("running");
  const client = (program, ...args) =>
    run(["-h", "127.0.0.1", "-p", String(port), "-q", "1", ...args], { command: [program] });
  return {
    host: `127.0.0.1:${port}`,
    says: running.says,
    output: running.output,
    send: (topic, message) =>
      client("mosquitto_pub", "-t", topic, "-f", join(scratch({ message }), "message")),
    retainedOn: async (topic) =>
      (await client("mosquitto_sub", "-t", topic, "-C", "1", "-W", "20")).stdout.trimEnd(),
  };
}
