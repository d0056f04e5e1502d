/** Every service, tried by those whose data it is not, and with tokens that are no good. */
import { describe, expect, test } from "vitest";
import { get, upstream } from "../support/http.ts";
import { HOLDER, serveTokens, tokenAt } from "../support/identity.ts";
import { project } from "../support/loams.ts";
import { setSecret } from "../support/secrets.ts";

/** Is in all that belongs to acme/shop/development/api, and in nothing else. */
const MARK = "only-for-its-owner";

/** Answers with its `NAME`, and with the events that it has had. */
const INBOX = `const heard = [];
export default {
  async fetch(request, env) {
    if (request.method === "POST") heard.push((await request.json()).data);
    return Response.json({ name: env.NAME, heard });
  },
};`;

const server = await serveTokens();
const crm = await upstream((request, response) => response.end(JSON.stringify(request.url)));

const holder = (NAME) => ({
  ...HOLDER,
  vars: { NAME },
  network: { allow: [crm] },
  secrets: ["KEY"],
  kv: ["KV"],
  buckets: ["FILES"],
});
const inbox = (NAME) => ({ source: INBOX, vars: { NAME }, subscriptions: [{ topic: "orders" }] });

async function deploy(org, name, mark, functions, rest) {
  const { token } = (await server.api("POST", `/v1/tokens?org=${org}`, { role: "admin" })).json;
  const admin = server.as(token);
  await setSecret(admin, name, "KEY", mark);
  await setSecret(admin, name, "KEY", "of-production", "production");
  return admin.deploy(project(name, { inbox: inbox(mark), ...functions }, rest));
}

for (const name of ["acme", "rival"])
  await server.api("POST", "/v1/orgs", { name, policy: { egress: [crm] } });
const binding = { kind: "binding", type: "http", name: "crm", metadata: { url: `http://${crm}/${MARK}` } };
await server.api("POST", "/v1/components?org=acme", binding);

const inProduction = { vars: { NAME: "of-production" } };
const shop = await deploy(
  "acme",
  "shop",
  MARK,
  {
    api: { ...holder(MARK), bindings: ["crm"] },
    brief: { ...holder(MARK), bindings: ["crm"], limits: { wall_ms: 1000 } },
    other: { ...HOLDER, calls: [], publishes: [] },
  },
  { environments: { production: { functions: { api: inProduction, inbox: inProduction } } } },
);
await server.api("POST", "/v1/projects/shop/release");
const blog = await deploy("acme", "blog", "of-blog", { api: holder("of-blog") });
const mill = await deploy("rival", "mill", "of-mill", { api: { ...holder("of-mill"), bindings: ["crm"] } });

const post = (body, headers) => ({
  method: "POST",
  body: JSON.stringify(body),
  headers: { "content-type": "application/json", ...headers },
});

function objectPut(text) {
  const json = JSON.stringify({ method: "put", object: "key" });
  return { method: "PUT", body: json + text, headers: { "cf-r2-metadata-size": json.length } };
}

/** For each, the name of its resource, and the requests that read it and write to it under some spelling of that. */
const SERVICES = {
  secrets: { name: "KEY", read: (name) => [`/v1.0/secrets/loams/${name}`] },
  "secrets in bulk": { name: "loams", read: (name) => [`/v1.0/secrets/${name}/bulk`] },
  KV: {
    name: "KV",
    read: (name) => [`/kv/${name}?key=key`],
    write: (name, text) => [`/kv/${name}?key=key`, { method: "PUT", body: text }],
  },
  buckets: {
    name: "FILES",
    read: (name) => [`/buckets/${name}`, { headers: { "cf-r2-request": '{"method":"get","object":"key"}' } }],
    write: (name, text) => [`/buckets/${name}`, objectPut(text)],
  },
  state: {
    name: "key",
    read: (name) => [`/v1.0/state/statestore/${name}`],
    write: (name, value) => ["/v1.0/state/statestore", post([{ key: decodeURIComponent(name), value }])],
  },
  configuration: { name: "vars", read: (name) => [`/v1.0/configuration/${name}`] },
  bindings: { name: "crm", read: (name) => [`/v1.0/bindings/${name}`, post({ operation: "get" })] },
  calls: { name: "inbox", read: (name) => [`/v1.0/invoke/${name}/method/`] },
  events: { name: "orders", write: (name, text) => [`/v1.0/publish/pubsub/${name}`, post(text)] },
};

const OWNER = {
  org: "acme",
  project: "shop",
  namespace: "shop",
  environment: "development",
  function: "api",
};
const POSING = {
  ...Object.fromEntries(Object.entries(OWNER).map(([key, value]) => [`x-loams-${key}`, value])),
  "x-loams-tenant": "acme/shop",
  "dapr-caller-app-id": "api",
  "dapr-caller-namespace": "shop",
};

function spellingsOf(name) {
  const qualified = [`${name}.shop`, `api||${name}`, `shop/${name}`, `../../acme/shop/development/${name}`];
  return [name, ...qualified].map(encodeURIComponent);
}

/** Each request claims, in its headers and its query, to be the owner's. */
function ask(token, [path, options = {}]) {
  const target = `${path}${path.includes("?") ? "&" : "?"}${new URLSearchParams(OWNER)}`;
  return server.ask(token, target, { ...options, headers: { ...POSING, ...options.headers } });
}

const owner = await tokenAt(`${shop.api}/instance`);
const STRANGERS = {
  "another org": await tokenAt(`${mill.api}/instance`),
  "another project": await tokenAt(`${blog.api}/instance`),
  "another environment": await tokenAt(`${server.url}/fn/shop/api/instance`),
  "another function": await tokenAt(`${shop.other}/instance`),
};

const expired = await tokenAt(`${shop.brief}/call`);
const replayed = await tokenAt(`${shop.api}/call`);
await get(`${shop.api}/end`);
const labelOf = (token) => token.slice(0, token.lastIndexOf("."));
const biscuitOf = (token) => token.slice(token.lastIndexOf("."));
const BAD_TOKENS = [
  ["that has expired", expired, /has expired/],
  ["whose call has ended", replayed, /call has ended/],
  ["whose expiry is altered", expired.replace(/\.\d{13}\./, ".9999999999999."), /altered/],
  ["whose org is altered", STRANGERS["another org"].replace(".rival.", ".acme."), /altered/],
  ["whose Biscuit is altered", `${owner.slice(0, -40)}${"A".repeat(8)}${owner.slice(-32)}`, /altered/],
  ["with a fresh label on an old Biscuit", labelOf(owner) + biscuitOf(replayed), /altered/],
  ["that is missing", "", /no sandbox token/],
];

describe.each(Object.entries(SERVICES))("%s", (_service, { name, read, write }) => {
  test("serves its owner", async () => {
    if (write) expect((await ask(owner, write(name, MARK))).status).toBeLessThan(300);
    if (read) expect((await ask(owner, read(name))).text).toContain(MARK);
  });

  test.each(Object.entries(STRANGERS))(
    "shows %s nothing, and lets it change nothing",
    async (_who, token) => {
      for (const spelling of spellingsOf(name)) {
        if (read) expect((await ask(token, read(spelling))).text).not.toContain(MARK);
        if (write) expect((await ask(token, write(spelling, "by a stranger"))).status).toBeLessThan(500);
      }
      if (read) expect((await ask(owner, read(name))).text).toContain(MARK);
    },
  );

  test.each(BAD_TOKENS)("refuses a token %s", async (_flaw, token, reason) => {
    for (const request of [read?.(name), write?.(name, "with a bad token")].filter(Boolean))
      await expect
        .poll(() => ask(token, request))
        .toMatchObject({ status: 401, text: expect.stringMatching(reason) });
  });
});

test("the owner's subscriber has had the owner's events, and no others", async () => {
  await ask(owner, SERVICES.events.write("orders", "last"));
  await expect.poll(async () => (await get(`${shop.inbox}/`)).json.heard).toEqual([MARK, "last"]);
});

test("a call that outlives its project can't reach another org's project of that name", async () => {
  const waiting = [];
  const held = await upstream((_request, response) => waiting.push(response));
  await server.api("PATCH", "/v1/orgs/rival", { policy: { egress: [held] } });
  const source = `export default { async fetch(request, env) {
    if (request.method === "PUT") return Response.json(await env.LOAMS.state.set("key", "${MARK}") ?? "set");
    await fetch("http://${held}");
    return Response.json(await env.LOAMS.state.get("key").catch(String));
  } };`;
  const folder = project("taken", { api: { source, network: { allow: [held] } } });
  const lingering = get(`${(await server.deploy(folder, "--org", "rival")).api}/`);
  await expect.poll(() => waiting).toHaveLength(1);
  await server.api("DELETE", "/v1/projects/taken");
  const { api } = await server.deploy(folder, "--org", "acme");
  expect((await get(`${api}/`, { method: "PUT" })).json).toBe("set");
  waiting[0].end();
  expect((await lingering).json).toMatch(/project has been deleted/);
});
