/** The limits of time that are short enough to sit out. Far over is for ever, and both ends wait side by side. */
import { once } from "node:events";
import { createConnection } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, expect, test } from "vitest";
import { DAPR_PROXY } from "../../support/daprd.ts";
import { upstream } from "../../support/http.ts";
import { project } from "../../support/loams.ts";
import { posting, typedProject } from "../../support/typed.ts";
import { post } from "../requests.ts";

const HELLO = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n";
const POSTING = "POST /http-dev/slow/api/app HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{";
const NEVER = 3600;

/** Sends the rest after a pause, and rejects with what the server said if that comes first. */
async function paused(url, first, seconds, rest, { isAnsweredTwice } = {}) {
  const socket = createConnection(new URL(url).port, "127.0.0.1").setEncoding("latin1");
  socket.on("error", () => {}).write(first);
  if (isAnsweredTwice) await once(socket, "data");
  const said = new Promise((resolve) => socket.on("data", resolve).on("close", () => resolve("closed")));
  const early = await Promise.race([said, sleep(seconds * 1000, undefined, { ref: false })]);
  if (early === undefined) socket.write(rest);
  const answer = await said.finally(() => socket.destroy());
  if (early !== undefined || !/^HTTP\/1.1 (?:200|404)/.test(answer)) throw new Error(answer);
}

export function waits(rig) {
  let proxy;
  beforeAll(async () => {
    await rig.server.deploy(typedProject("slow", { app: {} }, { endpoints: { api: posting(["app"]) } }));
    const host = await upstream((request, response) =>
      setTimeout(() => response.end(), 1000 * request.url.slice(1)).unref(),
    );
    await rig.allow({ egress: [host] });
    await rig.api("POST", "/v1/components", {
      kind: "binding",
      type: "http",
      name: "crm",
      metadata: { url: `http://${host}` },
    });
    proxy = (
      await rig.server.deploy(
        project("bound", { app: { ...DAPR_PROXY, bindings: ["crm"], network: { allow: [host] } } }),
      )
    ).app;
  });

  const starting = (kind, seconds, settings) => rig.deploy(project(`${kind}${seconds}`, { app: settings }));
  const idle = (url, seconds) =>
    paused(url, `${HELLO}\r\n`, seconds, `${HELLO}\r\n`, { isAnsweredTwice: true });
  const WAITS = [
    ["a request's head", 27, /408/, (seconds) => paused(rig.server.url, HELLO, seconds, "\r\n")],
    ["an idle connection", 62, "closed", (seconds) => idle(rig.server.url, seconds)],
    ["the same to the services", 62, "closed", (seconds) => idle(rig.servicesUrl, seconds)],
    ["an endpoint's body", 57, /504/, (seconds) => paused(rig.server.url, POSTING, seconds, "}")],
    [
      "a binding's call",
      27,
      /^504/,
      (seconds) =>
        post(`${proxy}/v1.0/bindings/crm`, { operation: "get", metadata: { path: String(seconds) } }),
    ],
    [
      "an app's start",
      55,
      "60 s",
      (seconds) =>
        starting("app", seconds, {
          contract: "http-port",
          source: `setTimeout(() => require("node:http").createServer().listen(process.env.PORT), ${seconds * 1000});`,
        }),
    ],
  ];

  test.concurrent.each(WAITS)("%s", async (_name, under, refusal, attempt) => {
    await Promise.all([attempt(under), expect(attempt(NEVER)).rejects.toThrow(refusal)]);
  });
}
