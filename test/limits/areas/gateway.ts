import { once } from "node:events";
import { readdirSync } from "node:fs";
import { connect } from "node:http2";
import { createConnection } from "node:net";
import { runInNewContext } from "node:vm";
import { Agent, request } from "undici";
import { beforeAll, expect } from "vitest";
import { gate, get } from "../../support/http.ts";
import { APP, answering, project } from "../../support/loams.ts";
import { atOnce, inTurn, KIB, MIB, named, ok, text, together } from "../requests.ts";

const HEADED = `export default { fetch: (request) =>
  new Response("", { headers: { long: "x".repeat(new URL(request.url).pathname.slice(1)) } }) };`;

/** Functions whose `/proxy` waits at a gate, with room for few calls and for many. */
function waitingFunctions(rig, name, more = {}) {
  const made = {};
  beforeAll(async () => {
    const held = await gate();
    await rig.allow({ egress: [held.host] });
    const network = { allow: [held.host] };
    const functions = { app: { network }, small: { network, limits: { memory_mb: 64 } }, ...more };
    Object.assign(
      made,
      { held, path: `/proxy?url=http://${held.host}` },
      await rig.server.deploy(project(name, functions)),
    );
  });
  return made;
}

export function gateway(rig) {
  const it = waitingFunctions(rig, "gateway", { headed: { source: HEADED } });

  rig.limit("a request's head", { under: 63 * KIB, over: 200 * KIB, refusal: /^431/ }, (bytes) =>
    ok(get(`${it.app}/hello`, { headers: { long: text(bytes) } })),
  );

  rig.limit("a response's head", { under: 63 * KIB, over: 10 * MIB, refusal: /^502/ }, async (bytes) => {
    const dispatcher = new Agent({ maxHeaderSize: 20 * MIB, pipelining: 0 });
    const { statusCode: status, headers, body } = await request(`${it.headed}/${bytes}`, { dispatcher });
    await ok({ status, text: await body.text() });
    expect(headers.long).toHaveLength(bytes);
  });

  rig.limit(
    "streams on an HTTP/2 connection",
    { under: 250, over: 2000, refusal: "Stream closed with error code", costly: true },
    async (count) => {
      // All are sent before the server's settings have come, which a client would otherwise keep to.
      const session = connect(rig.server.url, { peerMaxConcurrentStreams: count }).on("error", () => {});
      const path = new URL(it.app).pathname + it.path;
      await atOnce(it.held, count, () => session.request({ ":path": path }).toArray()).finally(() =>
        session.destroy(),
      );
    },
  );

  rig.limit(
    "calls in an instance of 64 MB",
    { under: 256, over: 900, refusal: /^429/, costly: true },
    (count) => atOnce(it.held, count, () => ok(get(it.small + it.path))),
  );

  /** Has each of some fresh functions log, and gives the project's lines once a last one has come. */
  let projects = 0;
  async function logged(path, functions = 1) {
    const name = `logs${projects++}`;
    const urls = await rig.server.deploy(project(name, { ...named(functions, () => ({})), last: {} }));
    await inTurn(functions, (i) => ok(get(urls[`n${i}`] + path)));
    await get(`${urls.last}/log/1?text=end`);
    await expect.poll(async () => (await rig.server.logs(name)).at(-1)?.message).toBe("end 0");
    return (await rig.server.logs(name))
      .map((line) => line.message)
      .filter((line) => /^(?:x|line )/.test(line));
  }
  rig.cut("a log line", { under: 8190, over: 20e6, most: 8192, costly: true }, async (length) => {
    const [line] = await logged(`/log/1?text=x&repeat=${length}`);
    return /^x+/.exec(line)[0].length;
  });
  rig.cut(
    "a burst of log lines",
    { under: 2000, over: 200_000, most: 9000, costly: true },
    async (count) => (await logged(`/log/${count}`)).length,
  );
  rig.cut(
    "log lines kept for a project",
    { under: 9500, over: 38_000, most: 10_000, costly: true },
    async (count) => (await logged("/log/1900", count / 1900)).length,
  );

  const loading = (prelude) => rig.deploy(project("loading", { app: { source: prelude + APP } }));
  rig.limit(
    "CPU for loading a module",
    { under: 2000, over: 1e9, refusal: "3000 ms of CPU", costly: true },
    // workerd's clock stands still while code runs, so the work is sized here, on the same engine.
    (ms) => {
      const work = (rounds) =>
        `(() => { let x = 1; const { sqrt } = Math; for (let i = 0; i < ${rounds}; i++) x = sqrt(x + i); globalThis.x = x; })();`;
      const before = process.threadCpuUsage();
      runInNewContext(work(1e7));
      return loading(work((1e7 * ms * 1000) / process.threadCpuUsage(before).user));
    },
  );

  rig.limit(
    "processes of an app",
    { under: 950, over: 5000, refusal: "EAGAIN", costly: true },
    async (count) => {
      const source = `import { spawn } from "node:child_process"; import { once } from "node:events"; import { createServer } from "node:http";
      createServer(async (_, to) => {
        const children = [];
        const add = () => once(children[children.push(spawn("/bin/sleep", ["100"], { stdio: "ignore" })) - 1], "spawn");
        try { while (children.length < ${count}) await add(); } catch ({ code }) { to.writeHead(500).write(code); }
        for (const child of children) if (child.pid) child.kill();
        to.end();
      }).listen(process.env.PORT);`;
      await ok(get((await rig.deploy(project("forking", { app: { source, contract: "http-port" } }))).url));
    },
  );
}

/** With a descriptor limit of 1,000. */
export function descriptors(rig) {
  const it = waitingFunctions(rig, "few");

  rig.limit("an org's calls on a node", { under: 200, over: 245, refusal: /^429/ }, (count) =>
    atOnce(it.held, count, () => ok(get(it.app + it.path))),
  );

  rig.limit(
    "its outbound connections",
    { under: 200, over: 850, refusal: /^500.*connections/ },
    async (count) => {
      const { host, waiting, open } = it.held;
      const source = `export default { fetch: () => Promise.allSettled([1, 2, 3, 4, 5].map(() => fetch("http://${host}").then((it) => it.text())))
      .then((all) => all.find((it) => it.reason)?.reason.message)
      .then((refusal) => new Response(refusal, { status: refusal ? 500 : 200 })) };`;
      const { app } = await rig.server.deploy(
        project("fanning", { app: { source, network: { allow: [host] } } }),
      );
      // The last row's connections count for as long as they are kept alive.
      await expect.poll(() => readdirSync(`/proc/${rig.server.pid}/fd`).length).toBeLessThan(150);
      open();
      let ended = 0;
      const calls = together(count / 5, () => ok(get(app)).finally(() => ended++));
      calls.catch(() => {});
      // While the gate is shut, only a refusal ends a call.
      await expect.poll(() => waiting.length === count || ended > 0).toBe(true);
      const opening = setInterval(open, 500);
      await calls.finally(() => clearInterval(opening));
    },
  );

  rig.cut("client connections", { under: 295, over: 3000, most: 299 }, async (count) => {
    const { port, pathname } = new URL(`${it.app}/hello`);
    const sockets = [];
    let answered = 0;
    await inTurn(count, async () => {
      const socket = createConnection(port, "127.0.0.1").on("error", () => {});
      sockets.push(socket);
      socket.write(`GET ${pathname} HTTP/1.1\r\nHost: localhost\r\n\r\n`);
      answered += await new Promise((resolve) =>
        socket.on("data", () => resolve(1)).on("close", () => resolve(0)),
      );
    });
    await Promise.all(sockets.map((socket) => socket.closed || once(socket.end(), "close")));
    return answered;
  });

  rig.cut("instances on a node", { under: 20, over: 80, most: 25 }, async (count) => {
    const urls = await rig.server.deploy(
      project(
        "crowd",
        named(count, () => answering("up")),
      ),
    );
    await inTurn(count, (i) => ok(get(urls[`n${i}`])));
    const { json } = await rig.api("GET", "/v1/activity?project=crowd");
    return json.reduce((sum, { instances }) => sum + instances, 0);
  });
}
