import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { scratch, write } from "../support/cleanup.ts";
import { gate, get, upstream } from "../support/http.ts";
import { ADD_WASM, dev, run, serve, tail } from "../support/loams.ts";
import { telling, worker } from "../support/workers.ts";

let server;
beforeAll(async () => {
  server = await serve({ args: ["--allow-unsandboxed", "--lambda", "local"] });
});

const deployed = async (folder, ...words) => `${(await server.deploy(folder, ...words)).worker}/`;
const answerOf = async (folder) => (await get(await deployed(folder))).json;
const inProduction = (url) => url.replace("/fn-dev/", "/fn/");
const setSecret = (project, name, value) =>
  run(["secret", "set", name, "--project", project], { env: server.credentials, input: value });

describe("a Wrangler config with no loams.toml", () => {
  test("gives each environment its own vars and stores, also as the module loads", async () => {
    const folder = scratch({
      "wrangler.toml": `name = "2nd_Shop"
        main = "index.ts"
        compatibility_date = 2026-09-01
        vars = { MODE = "top", PLAN = { seats = 3 } }
        kv_namespaces = [{ binding = "ONE", id = "ab12" }, { binding = "SAME", id = "ab12" }, { binding = "OTHER" }]
        r2_buckets = [{ binding = "FILES", bucket_name = "my-files" }]
        version_metadata = { binding = "VERSION" }
        [env.production]
        vars = { MODE = "live" }`,
      "index.ts": `import { env as early } from "cloudflare:workers";
        const atLoad: string[] = Object.keys(early).sort();
        export default { async fetch(request, env) {
          await env.ONE?.put("k", "v");
          await env.FILES?.put("k", "bytes");
          const stored = env.ONE && [await env.SAME.get("k"), await env.OTHER.get("k"), (await env.FILES.head("k")).size];
          return Response.json({ atLoad, mode: env.MODE, plan: env.PLAN, stored, version: env.VERSION?.id, process: { ...process.env } });
        } };`,
    });
    const { project, functions } = await server.cli("deploy", folder);
    expect(project).toBe("w-2nd_shop");
    expect((await get(functions[0].urls[0])).json).toEqual({
      atLoad: ["FILES", "MODE", "ONE", "OTHER", "PLAN", "SAME", "VERSION"],
      mode: "top",
      plan: { seats: 3 },
      stored: ["v", null, 5],
      version: functions[0].version,
      process: { MODE: "top", PLAN: '{"seats":3}' },
    });
    expect((await run(["release"], { cwd: folder, env: server.credentials })).status).toBe(0);
    const live = await get(inProduction(functions[0].urls[0]));
    expect(live.json).toEqual({ atLoad: ["MODE"], mode: "live", process: { MODE: "live" } });
  });

  test("gets a secret as soon as it is set, and fails a deploy for want of a required one", async () => {
    const url = await deployed(worker("keys", telling("env.TOKEN?.length ?? null")));
    expect((await get(url)).json).toBeNull();
    await setSecret("keys", "TOKEN", "a-value-of-19-chars");
    await expect.poll(async () => (await get(url)).json).toBe(19);
    const strict = worker("keys", telling("1"), { secrets: { required: ["MISSING"] } });
    expect((await server.attempt("deploy", strict)).stderr).toContain("The secret MISSING is not set");
  });

  test("reaches no private host, whatever the org's policy", async () => {
    const host = await upstream((_request, response) => response.end("reached"));
    await server.cli("org", "update", "default", "--egress", `*,${host}`);
    const source = telling(`await fetch("http://${host}").then((it) => it.text(), (error) => error.message)`);
    expect(await answerOf(worker("outward", source))).toMatch(/^fetch failed: .*private/);
    const manifest = `project = "outward"\n[functions.worker]\nwrangler = "."\nnetwork.allow = ["${host}"]`;
    expect(await answerOf(worker("outward", source, {}, { "loams.toml": manifest }))).toBe("reached");
  });

  test("has request.cf, which a copy of the request keeps, with no place made up", async () => {
    const url = await deployed(
      worker("where", telling('{ ...new Request(request).cf, ip: request.headers.get("cf-connecting-ip") }')),
    );
    const { json } = await get(url, { headers: { "cf-ipcountry": "DE", "cf-connecting-ip": "203.0.113.9" } });
    expect(json).toMatchObject({ country: "XX", timezone: "UTC", httpProtocol: "HTTP/1.1", ip: "127.0.0.1" });
    expect(json).not.toHaveProperty("invocationId");
  });

  test("is refused with each thing that Loams lacks, by name", async () => {
    const folder = worker("lacking", telling("1"), {
      d1_databases: [{ binding: "DB", database_id: "x" }],
      queues: { consumers: [{ queue: "jobs" }] },
    });
    const { status, stderr } = await server.attempt("deploy", folder);
    expect(status).toBe(1);
    expect(stderr).toContain("wrangler.json: d1_databases: Loams does not offer D1");
    expect(stderr).toContain("wrangler.json: queues: Loams does not offer Queues");
  });

  test("fails to deploy, with the source line, if it throws as it loads", async () => {
    const { stderr } = await server.attempt(
      "deploy",
      worker("throws", telling("1", '\nthrow new Error("early");')),
    );
    expect(stderr).toMatch(/src\/index\.js:2:\d+: Error: early/);
  });

  test("ticks on Cloudflare's weekdays, and is told the rule as it was written", async () => {
    const source = `export default { scheduled: (event) => console.log("tick", event.cron) };`;
    await deployed(worker("ticker", source, { triggers: { crons: ["0 9 * * 1"] } }));
    await server.cli("release", "--project", "ticker");
    const [schedule] = await server.cli("schedules", "--project", "ticker", "--env", "production");
    expect(new Date(schedule.next_at).toUTCString()).toMatch(/^Sun, .* 09:00:00/);
    await server.cli("schedules", "run", schedule.name, "--project", "ticker", "--env", "production");
    await expect
      .poll(async () => (await server.logs("ticker")).map((it) => it.message))
      .toContain("tick 0 9 * * 1");
    const deaf = worker("ticker", telling("1"), { triggers: { crons: ["0 9 * * 1"] } });
    expect((await server.attempt("deploy", deaf)).stderr).toContain("no scheduled() handler");
  });
});

describe("modules", () => {
  test("follow the rules, aliases and defines of the config", async () => {
    const prelude = `import notes from "./notes.md"; import page from "./page.html"; import blob from "./blob.bin";
      import add from "./add.wasm"; import name from "left-pad"; import rows from "./deep/rows.csv";`;
    const expression = `[notes, page, blob instanceof ArrayBuffer && [...new Uint8Array(blob)],
      new WebAssembly.Instance(add).exports.add(2, 3), name, BUILD, rows]`;
    const config = {
      rules: [{ type: "Text", globs: ["**/*.md", "*.csv"], fallthrough: true }],
      alias: { "left-pad": "./src/stand-in.js" },
      define: { BUILD: '"b7"' },
    };
    const folder = worker("ruled", telling(expression, prelude), config, {
      "src/notes.md": "# é",
      "src/deep/rows.csv": "a,b",
      "src/page.html": "<p>",
      "src/blob.bin": Buffer.from([0, 255]),
      "src/add.wasm": ADD_WASM,
      "src/stand-in.js": 'export default "aliased";',
    });
    expect(await answerOf(folder)).toEqual(["# é", "<p>", [0, 255], 5, "aliased", "b7", "a,b"]);
  });

  test("of a framework's build run as they lie, and their waitUntil keeps the call open", async () => {
    const work = await gate();
    await server.cli("org", "update", "default", "--egress", work.host);
    const built = {
      name: "built",
      main: "index.js",
      no_bundle: true,
      rules: [{ type: "ESModule", globs: ["**/*.js"] }],
    };
    const folder = worker(
      "built",
      'import "virtual:routes";',
      {},
      {
        "loams.toml": `project = "built"\n[functions.worker]\nwrangler = "wrangler.json"\nnetwork.allow = ["${work.host}"]`,
      },
    );
    expect((await server.attempt("deploy", folder)).stderr).toContain("build the app first");
    write(folder, {
      ".wrangler/deploy/config.json": '{"configPath": "../../dist/wrangler.json"}',
      "dist/wrangler.json": JSON.stringify({ ...built, compatibility_date: "2026-09-01" }),
      "dist/index.js": telling('(await import(["./pages", "home.js"].join("/"))).render()'),
      "dist/pages/home.js": `import { waitUntil } from "cloudflare:workers"; import text from "../home.txt";
        export const render = () => (waitUntil(fetch("http://${work.host}")), text);`,
      "dist/home.txt": "home",
    });
    const usage = await tail(server.socket);
    const { json, id } = await get(await deployed(folder));
    expect(json).toBe("home");
    await expect.poll(() => work.waiting).toHaveLength(1);
    expect((await server.activity("built", "worker")).calls ?? 0).toBe(0);
    work.open();
    await usage.recordOf(id);
  });

  test("keep work alive with the imported waitUntil, also behind ctx.exports", async () => {
    const prelude = `import { waitUntil, WorkerEntrypoint } from "cloudflare:workers";
      export class Jobs extends WorkerEntrypoint {
        start() { waitUntil(scheduler.wait(100).then(() => console.log("done"))); return 1; }
      }`;
    expect(await answerOf(worker("jobs", telling("await ctx.exports.Jobs.start()", prelude)))).toBe(1);
    await expect.poll(async () => (await server.logs("jobs")).map((it) => it.message)).toEqual(["done"]);
  });

  test("may be in the older syntax, with bindings as globals", async () => {
    const source = `((module) => { module.exports = 1; })({});
      addEventListener("fetch", (event) => event.respondWith(Response.json([GREETING, event.request.method])));`;
    const folder = worker("older", source, { compatibility_date: "2021-11-10", vars: { GREETING: "hi" } });
    expect(await answerOf(folder)).toEqual(["hi", "GET"]);
  });

  test.each([
    ["2023-06-01", [], "undefined"],
    ["2024-09-23", ["nodejs_compat"], "object"],
    ["2026-09-01", ["nodejs_compat"], "object"],
    ["2026-09-01", ["no_nodejs_compat", "no_nodejs_compat_v2"], "undefined"],
  ])("on %s with %j have Node's globals as on Cloudflare", async (date, flags, kind) => {
    const prelude =
      kind === "object" ? 'import "fs"; import "node:tty"; import "./old.cjs";' : 'import "portable";';
    const caught = "await (async () => { await 0; return (async () => { throw 1; })(); })().catch(() => {})";
    const source = telling(`(${caught}, console.log("%d items", 2), typeof process)`, prelude);
    const files = {
      "src/old.cjs": 'require("os").EOL.length',
      "node_modules/portable/package.json": '{"browser": {"fs": false}}',
      "node_modules/portable/index.js": 'import "fs"; import own from "punycode"; own.isThePackage();',
      "node_modules/punycode/index.js": "exports.isThePackage = () => {};",
    };
    const config = { compatibility_date: date, compatibility_flags: flags };
    const name = `node-${date}-${flags.length}`;
    expect(await answerOf(worker(name, source, config, files))).toBe(kind);
    await expect.poll(async () => (await server.logs(name)).map((it) => it.message)).toEqual(["2 items"]);
  });
});

const AUTH = `import { RpcTarget, WorkerEntrypoint } from "cloudflare:workers";
  class Session extends RpcTarget { name() { return "ada"; } }
  export class Admin extends WorkerEntrypoint {
    add(a, b) { return { sum: a + b, at: new Date(0), role: this.ctx.props.role, realm: this.env.REALM }; }
    open() { return new Session(); }
    get session() { return new Session(); }
    get realm() { return this.env.REALM; }
    async shout(request) { return new Response((await request.text()).toUpperCase(), { status: 201 }); }
    ignore() { return "unread"; }
    callBack(callback) { return callback(); }
    endless() { return new ReadableStream({ pull: (it) => it.enqueue("x".repeat(4e6)) }); }
    fail() { throw new RangeError("no"); }
  }
  export default class extends WorkerEntrypoint {
    async fetch(request) {
      if (request.url.endsWith("/moved")) return Response.redirect("https://id.example/there", 302);
      return Response.json([request.url, request.method, await request.text()]);
    }
  }`;

const CALLER = telling(`await (async () => {
  const later = env.ADMIN.add(1, 2);
  const failure = (call) => call.then(() => "ran", (error) => error.message);
  const fetched = await env.AUTH.fetch("https://id.example/check?a=1", { method: "POST", body: "b", headers: request.headers });
  const upload = () => new Request("https://x/", { method: "POST", duplex: "half", body: new ReadableStream({
    async start(it) {
      await new Promise((resolve) => setTimeout(resolve, 20));
      for (let i = 0; i < 10; i++) it.enqueue(new Uint8Array(50000).fill(97));
      it.close();
    },
  }) });
  const shouted = await env.ADMIN.shout(upload());
  const session = await env.ADMIN.open();
  return {
    shouted: [shouted.status, await shouted.text() === "A".repeat(500000)],
    ignored: await env.ADMIN.ignore(upload()),
    got: [await env.ADMIN.realm, await env.ADMIN.session.name()],
    late: await failure(session.name()),
    calledBack: await failure(env.ADMIN.callBack(() => 1)),
    endless: await failure(env.ADMIN.endless()),
    url: fetched.url,
    fetched: await fetched.json(),
    followed: await (await env.AUTH.fetch("https://id.example/moved")).json(),
    added: { ...await later },
    piped: await env.ADMIN.open().name(),
    failed: await failure(env.ADMIN.fail()),
    unbound: await failure(env.AUTH.add(1, 2)),
    own: await failure(env.ADMIN.env()),
  };
})()`);

const BOUND = {
  services: [
    { binding: "AUTH", service: "auth" },
    { binding: "ADMIN", service: "auth", entrypoint: "Admin", props: { role: "root" } },
  ],
};

const CALLED = {
  shouted: [201, true],
  ignored: "unread",
  got: ["eu", "ada"],
  late: expect.stringContaining("can't be used once it has been awaited"),
  calledBack: expect.stringContaining("passed through a service binding can't be called"),
  endless: expect.stringContaining("over 32 MiB"),
  url: "https://id.example/check?a=1",
  fetched: ["https://id.example/check?a=1", "POST", "b"],
  followed: ["https://id.example/there", "GET", ""],
  added: { sum: 3, at: "1970-01-01T00:00:00.000Z", role: "root", realm: "eu" },
  piped: "ada",
  failed: "no",
  unbound: "'add' is not a function.",
  own: "'env' is not a function.",
};

describe("a service binding", () => {
  let auth;
  beforeAll(async () => {
    auth = await server.cli("deploy", worker("auth", AUTH, { workers_dev: false, vars: { REALM: "eu" } }));
  });

  test("reaches a Worker of another project that has no URL, by fetch and by RPC", async () => {
    expect(auth.functions[0].urls).toEqual([]);
    const url = await deployed(worker("front", CALLER, BOUND));
    // A header that a client has sent, and the Worker passes on, does not steer the call.
    expect((await get(url, { headers: { "dapr-app-id": "worker" } })).json).toEqual(CALLED);
  });

  test("works on Lambda, from the same config", async () => {
    const manifest = 'project = "far"\n[functions.worker]\nwrangler = "."\nrunner = "lambda"\nsecrets = []';
    const answer = await get(await deployed(worker("far", CALLER, BOUND, { "loams.toml": manifest })));
    expect([answer.headers["x-loams-runner"], answer.json]).toEqual(["lambda", CALLED]);
  });

  test("gives a client no way to an entrypoint", async () => {
    const url = await deployed(worker("open-auth", AUTH));
    const headers = { "x-loams-bound": '{"entrypoint":"Admin","isRpc":true}' };
    expect((await get(url, { method: "POST", headers, body: "b" })).json).toEqual([
      url.replace(/\/fn-dev.*/, "/"),
      "POST",
      "b",
    ]);
  });

  test("never leaves its org or its environment", async () => {
    const source = telling(
      'await env.AUTH.fetch("https://x/").then((it) => it.status, (error) => error.message)',
    );
    const own = await serve();
    await own.deploy(worker("auth", AUTH));
    await own.cli("org", "create", "rival");
    const { stdout, stderr } = await own.attempt(
      "deploy",
      worker("spy", source, BOUND),
      "--org",
      "rival",
      "--json",
    );
    expect(stderr).toContain("AUTH is bound to auth, but the org has no such Worker in development");
    expect((await get(JSON.parse(stdout).functions[0].urls[0])).json).toBe(
      "The org has no Worker named auth in development",
    );
    const { worker: url } = await own.deploy(worker("early", source, BOUND));
    await own.cli("release", "--project", "early");
    expect([(await get(url)).json, (await get(inProduction(url))).json]).toEqual([
      200,
      "The org has no Worker named auth in production",
    ]);
  });
});

test("loams dev runs the build command, lends all of .dev.vars and reaches this machine", async () => {
  const host = await upstream((_request, response) => response.end("local"));
  const source = (text) =>
    telling(`["${text}", env.MODE, env.KEY, await (await fetch("http://${host}")).text()]`);
  const config = {
    main: "out/index.js",
    workers_dev: false,
    services: [{ binding: "AUTH", service: "auth" }],
    vars: { MODE: "from the config" },
    build: { command: "mkdir -p out && cp src/index.js out && echo ran >> out/runs" },
  };
  const folder = worker("local", source("one"), config, {
    ".dev.vars": "KEY=k-123456\nMODE=from the file\n",
  });
  const { url, says } = await dev(folder);
  await says("warning: AUTH is bound to auth");
  expect((await get(url)).json).toEqual(["one", "from the file", "k-123456", "local"]);
  write(folder, { "src/index.js": source("two") });
  await expect.poll(async () => (await get(url)).json[0]).toBe("two");
  expect(readFileSync(join(folder, "out/runs"), "utf8")).toBe("ran\nran\n");
});
