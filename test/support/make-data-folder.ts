/**
 * Uses this release as a user would, and keeps its data folder for later releases to open:
 * `node test/support/make-data-folder.ts test/fixtures/data-VERSION`, after a build. It never replaces one.
 */
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { cleanUp, scratch, write } from "./cleanup.ts";
import { dumpFolder } from "./data-folder.ts";
import { ENV_PROXY, envAt } from "./env-proxy.ts";
import { get, upstream } from "./http.ts";
import { serve } from "./loams.ts";

const SHOP = {
  "loams.toml": `project = "shop"

[functions.app]
entry = "app.ts"
kv = ["KV"]
buckets = ["FILES"]
secrets = ["API_KEY"]
vars = { EDITION = "first" }
subscriptions = [{ topic = "orders", max_attempts = 1 }, { topic = "refunds", backoff_ms = 3600000 }]

[functions.flows]
durable = "flows.ts"

[functions.notes]
contract = "typed"
entry = "notes.ts"
collections = { notes = "write" }

[collections.notes]
schema = "note.json"
indexes = [["text"]]

[queries.plan_of]
database = "CRM_URL"
sql = "select 1"

[endpoints.rest]
kind = "http"
auth = [{ type = "bearer", secret = "API_KEY", tenant = "ada" }]
routes = [{ method = "POST", path = "/notes", function = "notes" }]

[schedules.yearly]
function = "notes"
cron = "0 0 1 7 *"
`,
  "env-proxy.ts": ENV_PROXY,
  "app.ts": `import proxy from "./env-proxy.ts";
export default {
  async fetch(request, env) {
    const { pathname } = new URL(request.url);
    if (pathname === "/edition") return new Response(env.EDITION + " " + env.API_KEY);
    if (pathname === "/upload") {
      const upload = await env.FILES.createMultipartUpload("in-parts.txt");
      return Response.json(await upload.complete([await upload.uploadPart(1, "a part, which is a file")]));
    }
    if (!request.headers.has("x-loams-trigger")) return proxy.fetch(request, env);
    if (!(await env.KV.get("open"))) return new Response("closed", { status: 500 });
    await env.KV.put(pathname, JSON.stringify((await request.json()).data));
    return new Response();
  },
};
`,
  "flows.ts": `export function* remind(ctx, name) {
  const greeting = yield* ctx.run(() => (console.log("greeted " + name), "Hello, " + name));
  yield* ctx.sleep(24 * 3600000);
  return greeting + ", a day later";
}
`,
  "notes.ts": `export default async (ctx, { add }) => {
  const notes = ctx.collection("notes");
  if (add) await Promise.all([notes.create({ text: add }), ctx.storage.set("last", add), ctx.audit.write("noted", { add })]);
  const { records } = await notes.query({ orderBy: ["text"] });
  return { texts: records.map((it) => it.data.text), last: await ctx.storage.get("last") };
};
`,
  "note.json": '{ "type": "object", "properties": { "text": { "type": "string" } } }\n',
};

const COUNTER = {
  "wrangler.json": JSON.stringify({
    name: "counter",
    main: "worker.js",
    compatibility_date: "2025-01-01",
    assets: { directory: "public" },
    durable_objects: { bindings: [{ name: "COUNTER", class_name: "Counter" }] },
    migrations: [{ tag: "v1", new_sqlite_classes: ["Counter"] }],
  }),
  "public/page.txt": "a static file",
  "worker.js": `export class Counter {
  constructor({ storage }) { this.storage = storage; }
  async fetch() {
    const count = ((await this.storage.get("count")) ?? 0) + 1;
    await this.storage.put("count", count);
    return Response.json(count);
  }
}
export default { fetch: (request, env) => env.COUNTER.getByName("one").fetch(request) };
`,
};

/** What a later release must still answer, whatever fields it adds. */
const READS = [
  "/v1/orgs",
  "/v1/projects",
  "/v1/sandbox-keys",
  ...["tokens", "components", "aws/accounts", "audit"].map((it) => `/v1/${it}?org=acme`),
  "/v1/daprd?org=default",
  ...[
    "deployments",
    "secrets",
    "logs",
    "versions",
    "workspace",
    "queries",
    "executions",
    "schedules",
    "dead-letters",
    "publish-keys",
    "durable/runs?environment=production",
  ].map((it) => `/v1/projects/shop/${it}`),
];

/** These are measured as they are asked for. */
const MEASURED = new Set(["data_bytes", "wall_ms"]);

const [folder] = process.argv.slice(2);
if (!folder || existsSync(folder)) throw new Error("Name a folder that does not exist yet");

try {
  const key = Buffer.from("made for a test, guards nothing.").toString("base64");
  const data = scratch({ "secrets.key": `# Made for a test. It guards nothing.\n${key}\n` });
  const server = await serve({ data, env: { LOAMS_REVIEWED_QUERIES: "true" } });
  const ask = async (...request) => {
    const response = await server.api(...request);
    if (response.status >= 300) throw new Error(`${request[1]}: ${response.text}`);
    return response.json;
  };

  const tokens = await fillOrgs(server, ask);
  const publishKey = await fillShop(server, server.as(tokens.admin), ask);
  const { worker } = await server.deploy(scratch(COUNTER));
  for (const _ of [1, 2]) await get(worker);

  // A server that has stopped has written all that it held back.
  await server.stop();
  const again = await serve({ data, env: { LOAMS_REVIEWED_QUERIES: "true" } });
  const answers = {};
  for (const path of READS) {
    const response = await again.api("GET", path);
    if (response.status !== 200) throw new Error(`${path}: ${response.text}`);
    answers[path] = JSON.parse(response.text, (key, value) => (MEASURED.has(key) ? undefined : value));
  }
  await again.stop();

  dumpFolder(data, join(folder, "data"));
  const facts = { made_at: new Date().toISOString(), tokens, publish_key: publishKey, answers };
  writeFileSync(join(folder, "facts.json"), `${JSON.stringify(facts, null, 1)}\n`);
} finally {
  await cleanUp();
}

async function fillOrgs(server, ask) {
  const inAcme = (...words) => server.cli(...words, "--org", "acme");
  await server.cli("org", "create", "acme", "--rate", "1234", "--egress", "crm.example.com");
  const { token: admin } = await inAcme("token", "create", "--role", "admin", "--label", "for a test");
  const revoked = await inAcme("token", "create", "--role", "viewer", "--label", "revoked");
  await inAcme("token", "revoke", revoked.id);
  await inAcme("aws", "init", "--principal", "arn:aws:iam::111111111111:role/gateway");
  await inAcme("binding", "add", "crm", "--type", "http", "--set", "url=https://crm.example.com/");

  await server.cli("sandbox-key", "rotate");

  const daprd = await upstream((_request, response) => response.end());
  await ask("PATCH", "/v1/orgs/default", { policy: { egress: [daprd] } });
  await ask("POST", "/v1/daprd", { url: `http://${daprd}`, api_token: "made-for-a-test-and-no-secret" });
  return { admin, revoked: revoked.token };
}

async function fillShop(server, admin, ask) {
  const inShop = (...words) => admin.cli(...words, "--project", "shop");
  const shop = scratch(SHOP);
  await admin.cli("save", shop);
  for (const environment of ["development", "production"]) {
    const secrets = { API_KEY: `key-of-${environment}`, CRM_URL: "postgres://crm.example.com/crm" };
    for (const [name, value] of Object.entries(secrets))
      await ask("POST", `/v1/projects/shop/secrets/${name}?environment=${environment}`, { value });
  }
  const [query] = await inShop("query", "list");
  await inShop("query", "approve", query.digest);
  await admin.deploy(shop);
  await inShop("release");
  write(shop, { "loams.toml": SHOP["loams.toml"].replace('"first"', '"second"') });
  await admin.deploy(shop);

  const { files } = await ask("GET", "/v1/projects/shop/workspace");
  const { path, content, digest } = files.find((it) => it.path === "notes.ts");
  const edit = { path, content: `// Edited in the console.\n${content}`, replaces: digest };
  await ask("PATCH", "/v1/projects/shop/workspace?org=acme", { files: [edit] });

  const app = `${server.url}/fn/shop/app`;
  const env = envAt(app);
  await env.KV.put("greeting", "hello", { metadata: { by: "ada" } });
  await env.FILES.put("small.txt", "a small object");
  await get(`${app}/upload`);
  await env.LOAMS.state.set("cart", { items: 3 });
  for (const add of ["pears", "apples"]) {
    const headers = { authorization: "Bearer key-of-production", "content-type": "application/json" };
    await get(`${server.url}/http/shop/rest/notes`, {
      method: "POST",
      headers,
      body: JSON.stringify({ add }),
    });
  }
  await inShop("schedules", "run", "yearly", "--env", "production");

  await env.LOAMS.publish("orders", { order: 1 }, { id: "order-1" });
  await env.LOAMS.publish("refunds", { refund: 1 });
  await env.LOAMS.durable.start("remind", "reminder", "Ada");
  await until(async () => (await inShop("events", "dead")).length === 1);
  await until(async () => (await inShop("durable", "show", "reminder", "--env", "production")).replays > 0);
  return (await inShop("events", "key", "create", "--env", "production")).key;
}

async function until(holds) {
  const deadline = AbortSignal.timeout(30_000);
  while (!(await holds())) await sleep(100, undefined, { signal: deadline });
}
