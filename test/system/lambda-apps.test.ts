/** `http-port` apps on the local Lambda, with the real Express, Koa and Fastify. */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { stringify } from "smol-toml";
import { beforeAll, describe, expect, test } from "vitest";
import { scratch } from "../support/cleanup.ts";
import { gate, get, open, times } from "../support/http.ts";
import { LOCAL_LAMBDA, TWO_PROCESSORS } from "../support/lambda.ts";
import { serve, tail } from "../support/loams.ts";
import { ROOT } from "../support/machine.ts";

const ROUTES = readFileSync(join(ROOT, "test/fixtures/lambda-routes.cjs"));
const BYTES = Buffer.from(Array.from({ length: 1024 }, (_, i) => (i * 7) % 256));
const LARGE = randomBytes(300_000);

const EXPRESS = `const express = require("express");
const app = express().set("trust proxy", true);
app.post("/own", express.json(), (request, response) => response.cookie("a", "1").json(request.body));
app.get("/file", (request, response) => response.sendFile(__dirname + "/large.bin"));
app.get("/where", ({ protocol, host, body }, response) => response.json({ protocol, host, body }));
app.use(require("./routes.cjs"));`;

const FRAMEWORKS = {
  express: { "app.cjs": `${EXPRESS}\nmodule.exports = app;` },
  koa: {
    "app.mjs": `import { createReadStream } from "node:fs";
import { json } from "node:stream/consumers";
import Koa from "koa";
import routes from "./routes.cjs";
export default new Koa().use(async (context) => {
  if (context.path === "/own") return void (context.body = await json(context.req));
  if (context.path === "/file") return void (context.body = createReadStream("large.bin"));
  context.respond = false;
  context.status = 200;
  routes(context.req, context.res);
});`,
  },
  fastify: {
    "app.mjs": `import { createReadStream } from "node:fs";
import fastify from "fastify";
import routes from "./routes.cjs";
export const app = fastify();
app.register(async (it) => it.post("/own", async (request) => request.body));
app.get("/file", (request, reply) => reply.send(createReadStream("large.bin")));
app.addHook("onRequest", (request, reply, next) =>
  ["/own", "/file"].includes(request.url) ? next() : void routes(request.raw, reply.hijack().raw));`,
  },
  listening: { "app.cjs": `${EXPRESS}\napp.listen(process.env.PORT);` },
};

/** Answers how it was called: serverless-http's socket has no port. */
const HOW = `const app = { handle: (request, response) => response.end(request.socket.remotePort ? "loopback" : "exported") };
app.listen = (port) => require("node:http").createServer(app.handle).listen(port);
const { PORT, AWS_LAMBDA_FUNCTION_NAME, LAMBDA_TASK_ROOT } = process.env;`;

/** Each app is a folder, whose first file is its entry. Packages are this repository's, through a link. */
function apps(name, all) {
  const [files, functions] = [{}, {}];
  for (const [fn, { settings, ...own }] of Object.entries(all)) {
    for (const [path, content] of Object.entries({ ...own, "routes.cjs": ROUTES }))
      files[`${fn}/${path}`] = content;
    const entry = `${fn}/${Object.keys(own)[0]}`;
    functions[fn] = {
      contract: "http-port",
      runner: "lambda",
      dir: fn,
      entry,
      ...TWO_PROCESSORS,
      ...settings,
    };
  }
  const folder = scratch({ ...files, "loams.toml": stringify({ project: name, functions }) });
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  return folder;
}

const plain = (settings) => ({
  "app.cjs": 'require("node:http").createServer(require("./routes.cjs")).listen(process.env.PORT);',
  settings,
});

let server;
let meter;
let held;
let urls;
const messagesOf = async (id, name = "shop") =>
  (await server.logs(name)).filter((it) => it.invocation_id === id).map((it) => it.message);

beforeAll(async () => {
  server = await serve({ args: LOCAL_LAMBDA, env: { LOAMS_TRUST_PROXY: "true" } });
  meter = await tail(server.socket);
  held = await gate();
  await server.cli("org", "update", "default", "--egress", held.host);
  const settings = { vars: { WHO: "me", LANG: "de_DE.UTF-8" } };
  urls = await server.deploy(
    apps("shop", {
      ...Object.fromEntries(
        Object.entries(FRAMEWORKS).map(([name, files]) => [name, { ...files, "large.bin": LARGE, settings }]),
      ),
      plain: plain({ network: { allow: [held.host] } }),
      tight: plain({ limits: { cpu_ms: 300, wall_ms: 2000 } }),
    }),
  );
});

describe.each(Object.keys(FRAMEWORKS))("%s", (name) => {
  const call = (target, options) => get(urls[name] + target, options);

  test("parses and answers JSON in its own way", async () => {
    const headers = { "content-type": "application/json" };
    expect((await call("/own", { method: "POST", headers, body: '{"a":"é"}' })).json).toEqual({ a: "é" });
  });

  test("sends a file in its own way", async () => {
    expect((await call("/file")).bytes.equals(LARGE)).toBe(true);
  });

  test("sees the target as sent, the client's Host and the scheme", async () => {
    const target = "/seen/a%2Fb/../%C3%A9//{x}?a=1&a=2&q=%3F&b=+%20&c";
    const { json } = await call(target, {
      headers: { cookie: ["a=1", "b=2"], "x-forwarded-proto": "https" },
    });
    expect(json).toMatchObject({ method: "GET", url: target, isEncrypted: false });
    expect(json.headers).toMatchObject({
      host: new URL(server.url).host,
      cookie: "a=1; b=2",
      "x-forwarded-proto": "https",
    });
    expect(json.headers).not.toHaveProperty("content-length");
    expect((await call("/seen")).json.headers["x-forwarded-proto"]).toBe("http");
  });

  test("two Set-Cookie lines stay two", async () => {
    expect((await call("/cookies")).headers["set-cookie"]).toEqual([
      "a=1; Expires=Wed, 21 Oct 2037 07:28:00 GMT",
      "b=2",
    ]);
  });

  test.each([0, 1, 300_000])("%i arbitrary bytes go both ways, also in chunks", async (length) => {
    const body = randomBytes(length);
    for (const headers of [{}, { "transfer-encoding": "chunked" }]) {
      const { status, bytes } = await call("/echo", { method: "POST", headers, body });
      expect([status, bytes.equals(body)]).toEqual([200, true]);
    }
  });

  test("a chunked body, and one that is compressed, keep their bytes", async () => {
    expect((await call("/chunked")).bytes).toEqual(Buffer.concat([Buffer.from("\r\n\r\n"), BYTES, BYTES]));
    const { headers, bytes } = await call("/gzip");
    expect([headers["content-encoding"], gunzipSync(bytes)]).toEqual(["gzip", BYTES]);
  });

  test("an answer that leaves the upload unread arrives", async () => {
    const options = { method: "POST", body: Buffer.alloc(4_000_000) };
    expect(await call("/refuses", options)).toMatchObject({ status: 413, text: "unread" });
  });

  test("HEAD, and a status with no body, have none", async () => {
    expect(await call("/sized", { method: "HEAD" })).toMatchObject({
      headers: { "content-length": "5" },
      text: "",
    });
    for (const status of [204, 304, 302])
      expect(await call(`/status?${status}`)).toMatchObject({
        status,
        headers: { location: "/a" },
        text: "",
      });
  });

  test("a response that breaks off is never taken for whole", async () => {
    const outcome = await call("/breaks").then(
      (it) => it.status,
      (error) => error.code,
    );
    expect(outcome).toBe(name === "listening" ? "ECONNRESET" : 502);
  });

  test("the response finishes and closes within its call, and an early hint is no part of it", async () => {
    const { id, text } = await call("/events");
    expect(text).toBe("hello");
    await expect.poll(() => messagesOf(id)).toEqual(["finish true", "close true"]);
  });

  test("runs in its folder, with its vars over the defaults", async () => {
    expect((await call("/process")).json).toMatchObject({
      env: { WHO: "me", LANG: "de_DE.UTF-8", NODE_ENV: "production" },
      cwd: expect.stringMatching(`/${name}$`),
    });
  });

  test("its CPU and its output belong to the call", async () => {
    const record = await meter.recordOf((await call("/burn?100")).id);
    expect(record).toMatchObject({ runner: "lambda", cpu_estimated: false });
    expect(record.cpu_usec).toBeGreaterThanOrEqual(100_000);
    const { id } = await call("/log");
    await expect.poll(() => messagesOf(id)).toEqual(["by console", "by stdout", "by descriptor"]);
  });
});

test.each(["express", "listening"])(
  "Express (%s) knows where it was called, and has no body unasked",
  async (name) => {
    const { json } = await get(`${urls[name]}/where`, { headers: { "x-forwarded-proto": "https" } });
    expect(json).toEqual({ protocol: "https", host: new URL(server.url).host });
  },
);

test.each([
  ["express", "throws", false, /Uncaught Error: out of the blue\n.*routes\.cjs:\d+/],
  ["plain", "throws", false, /Uncaught Error: out of the blue\n.*routes\.cjs:\d+/],
  ["plain", "exits", true, /ended before the call did/],
])(
  "%s that %s in a call gives 502 with usage, and the next call works",
  async (name, how, isEstimated, line) => {
    const { status, id } = await get(`${urls[name]}/${how}`);
    expect([status, await meter.recordOf(id)]).toMatchObject([502, { cpu_estimated: isEstimated }]);
    await expect.poll(async () => (await messagesOf(id)).join("\n")).toMatch(line);
    expect((await get(`${urls[name]}/sized`)).text).toBe("hello");
  },
);

test("cpu_ms and wall_ms stop a call, and the next one works", async () => {
  const [spun, hung] = await Promise.all([get(`${urls.tight}/burn?60000`), get(`${urls.tight}/hang`)]);
  expect([spun.json.error.code, hung.json.error.code]).toEqual(["CPU_LIMIT", "TIMEOUT"]);
  expect((await get(`${urls.tight}/sized`)).text).toBe("hello");
});

test("an app that listens streams, and a slow reader holds it back", async () => {
  const { outgoing, head } = open(`${urls.tight}/endless`);
  outgoing.end();
  const response = await head;
  await once(response, "readable");
  const id = response.headers["x-loams-invocation-id"];
  // Unchecked, it would have reached Lambda's limit on size or its own on CPU long before its deadline.
  expect((await meter.recordOf(id)).cpu_estimated).toBe(false);
  await expect.poll(async () => (await messagesOf(id)).join()).toMatch(/^[^,]*wall_ms[^,]*$/);
});

test("an exported app's endless response ends at Lambda's limit", async () => {
  const { status, json } = await get(`${urls.express}/endless`);
  expect([status, json.error.message]).toEqual([502, expect.stringContaining("over the 200 MB")]);
});

test("environments on one machine each have a port, and fetch reaches only that and network.allow", async () => {
  const calls = times(4, () => get(`${urls.plain}/fetch?http://${held.host}/`));
  await expect.poll(() => held.waiting.length).toBe(4);
  held.open();
  expect((await calls).map((it) => it.text)).toEqual(Array(4).fill("through"));
  expect((await get(`${urls.plain}/fetch?http://127.0.0.1:PORT/sized`)).text).toBe("hello");
  expect((await get(`${urls.tight}/fetch?http://${held.host}/`)).text).toContain(
    "not in the function's network.allow",
  );
});

test("an app bursts to Lambda, where the same build answers", async () => {
  const settings = { runner: "supervisor", burst: "lambda", limits: { concurrency: 1 } };
  const { app } = await server.deploy(apps("busy", { app: { ...FRAMEWORKS.express, settings } }));
  const { outgoing, head } = open(`${app}/echo`, { method: "POST" });
  outgoing.write("at ");
  await expect.poll(async () => (await server.activity("busy", "app")).in_flight).toBe(1);
  const burst = await get(`${app}/echo`, { method: "POST", body: "away" });
  outgoing.end("home");
  expect([burst.headers["x-loams-runner"], burst.text]).toEqual(["lambda", "away"]);
  expect([(await head).headers["x-loams-runner"], await text(await head)]).toEqual(["supervisor", "at home"]);
});

test("each way that apps have of starting works", async () => {
  const ways = {
    later: ["module.exports = app; setTimeout(() => app.listen(PORT), 300);", "loopback"],
    main: ["module.exports = app; if (require.main === module) app.listen(PORT);", "loopback"],
    elsewhere: ["module.exports = app; if (!AWS_LAMBDA_FUNCTION_NAME) app.listen(PORT);", "loopback"],
    adapted: ["if (LAMBDA_TASK_ROOT) exports.handler = () => {}; else app.listen(PORT);", "loopback"],
    never: ['exports.app = app; if (process.env.NODE_ENV !== "production") app.listen(PORT);', "exported"],
    pooled: ["module.exports = app; setInterval(() => {}, 1000);", "exported"],
    forks: [
      'const cluster = require("node:cluster"); cluster.isPrimary ? cluster.fork() : app.listen(PORT);',
      "loopback",
    ],
    bare: ['module.exports = require("node:http").createServer(app.handle);', "loopback"],
  };
  const all = Object.entries(ways).map(([name, [ending]]) => [name, { "app.cjs": `${HOW}\n${ending}` }]);
  const deployed = await server.deploy(apps("ways", Object.fromEntries(all)));
  for (const [name, [, how]] of Object.entries(ways))
    expect([name, (await get(`${deployed[name]}/`)).text]).toEqual([name, how]);
});

test("the app has its files as they are: links, modes, empty folders and nested packages", async () => {
  const folder = apps("files", {
    app: {
      "app.js": `const { readdirSync, readlinkSync, statSync } = require("node:fs");
const found = [require("a"), require("b"), readlinkSync("linked"), readdirSync("empty"), statSync("é ü.txt").mode & 0o111];
found.push(String(require("node:child_process").execFileSync("./linked")));
require("node:http").createServer((_, response) => response.end(JSON.stringify(found))).listen(process.env.PORT);`,
      "node_modules/a/index.js": 'module.exports = require("b");',
      "node_modules/a/node_modules/b/index.js": 'module.exports = "nested";',
      "node_modules/b/index.js": 'module.exports = "top";',
      "node_modules/b/unused.node": "for another machine",
      "bin/run": "#!/bin/sh\nprintf ran",
      "é ü.txt": "",
      "large.bin": randomBytes(9 << 20),
    },
  });
  chmodSync(join(folder, "app/bin/run"), 0o755);
  symlinkSync("bin/run", join(folder, "app/linked"));
  mkdirSync(join(folder, "app/empty"));
  expect((await get(`${(await server.deploy(folder)).app}/`)).json).toEqual([
    "nested",
    "top",
    "bin/run",
    [],
    0,
    "ran",
  ]);
  await expect
    .poll(() => server.logs("files"))
    .toMatchObject([{ level: "warn", message: expect.stringContaining("node_modules/b/unused.node") }]);
});

test.each([
  ["throws", { "app.cjs": '\nthrow new Error("no database");' }, /: app\.cjs:2:7: Error: no database/],
  [
    "throws in TypeScript",
    { "app.ts": 'interface A {}\n\nawait 1;\nthrow new Error("no database");\nexport {};' },
    /: app\.ts:4:7: Error: no database/,
  ],
  [
    "throws on its way to listening",
    { "app.mjs": 'setTimeout(async () => {\nthrow new Error("no database"); }, 20);' },
    /: app\.mjs:2:7: Error: no database/,
  ],
  ["can't be parsed", { "app.mjs": 'import "./b.mjs";', "b.mjs": "\nlet a = ;" }, /: b\.mjs:2: SyntaxError/],
  ["does nothing", { "app.cjs": "exports.a = 1;" }, /neither listens on \$PORT nor exports an app/],
  [
    "needs an addon for another machine",
    { "app.cjs": 'require("fast/a.node");', "node_modules/fast/a.node": "\xcf\xfa\xed\xfe" },
    /app\.cjs:1:1: Error: .*can't load the native code in node_modules\/fast\/a\.node.*npm install --os=linux/s,
  ],
])("an app that %s fails the deploy with the cause", async (_how, app, message) => {
  const { status, stderr } = await server.attempt("deploy", apps("broken", { app }));
  expect([status, stderr]).toEqual([1, expect.stringMatching(message)]);
});
