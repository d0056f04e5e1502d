/** Packed functions on a real server. `packs.test.ts` has what needs no more than the runner. */
import { beforeAll, expect, test } from "vitest";
import { write } from "../support/cleanup.ts";
import { shown, waitsAt } from "../support/durable.ts";
import { get, upstream } from "../support/http.ts";
import { answering, NO_SPARES, project, serve } from "../support/loams.ts";
import { workerdsOf } from "../support/machine.ts";
import { setSecret } from "../support/secrets.ts";

const PACKED = { isolation: "tenant" };
const source = `export default {
  async fetch(request, env) {
    const { pathname, searchParams } = new URL(request.url);
    const asked = searchParams.get("q");
    if (pathname === "/throw") {
      console.log("key", env.KEY);
      throw new Error("from " + env.WHO);
    }
    if (pathname === "/put") await Promise.all([env.KV.put("k", env.WHO), env.FILES.put("k", env.WHO)]);
    if (pathname === "/put") await caches.default.put("http://k/", new Response(env.WHO, { headers: { "cache-control": "max-age=60" } }));
    if (pathname === "/stored") {
      const found = await Promise.all([env.FILES.get("k"), caches.default.match("http://k/")]);
      return Response.json(await Promise.all([env.KV.get("k"), ...found.map((it) => it?.text())]));
    }
    if (pathname === "/secret") return Response.json(await env.SECRETS.get(asked).catch(({ code }) => code));
    if (pathname === "/fetch") return fetch(asked).catch(() => new Response("refused"));
    if (pathname === "/start") return Response.json(await env.LOAMS.durable.start("ask", asked));
    if (pathname === "/resolve") return Response.json((await env.LOAMS.durable.resolve(asked, "yes")) ?? null);
    return Response.json({ names: Object.getOwnPropertyNames(env).sort(), process: process.env });
  },
};`;
const FLOWS = `export function* ask(ctx) {
  const answer = yield* ctx.promise();
  return [yield* answer, ctx.getDependency("env").WHO];
}`;

let server;
let host;
let urls;

const processes = () => workerdsOf(server.pid);
const packs = async () =>
  /packed: (.*) functions/.exec((await server.api("GET", "/v1/status")).json.runners[0].detail)?.[1];
const settlesAt = (sizes, count) =>
  expect.poll(async () => [await packs(), processes().length]).toEqual([sizes, count]);

/** Starts a run that waits. Gives the way to let it end, which gives its result. */
async function waitingRun(id) {
  await get(`${urls.post}/start?q=${id}`);
  const promise = await waitsAt(server, "blog", id, "promise");
  return async () => {
    await get(`${urls.post}/resolve?q=${encodeURIComponent(promise.id)}`);
    await expect.poll(() => shown(server, "blog", id)).toMatchObject({ state: "resolved" });
    return (await shown(server, "blog", id)).steps[0].value;
  };
}

beforeAll(async () => {
  [server, host] = await Promise.all([
    serve({ env: NO_SPARES }),
    upstream((_request, response) => response.end("reached")),
  ]);
  await server.api("PATCH", "/v1/orgs/default", { policy: { egress: [host] } });
  await setSecret(server, "shop", "KEY", "key-of-the-shop");
  await setSecret(server, "blog", "KEY", "key-of-the-blog");
  const granted = (WHO) => ({ source, vars: { WHO }, secrets: ["KEY"], kv: ["KV"], buckets: ["FILES"] });
  const shop = { cart: { ...granted("cart"), network: { allow: [host] } }, bare: { source } };
  const post = { ...granted("post"), source: `\n\n${source}`, durable: "flows.js" };
  const blog = project("blog", { post }, PACKED);
  write(blog, { "flows.js": FLOWS });
  const deployed = await Promise.all([server.deploy(project("shop", shop, PACKED)), server.deploy(blog)]);
  urls = Object.assign(...deployed);
});

test("functions of two projects share a process, and each has only its own vars and secrets", async () => {
  await settlesAt("3", 1);
  const seen = await Promise.all([urls.cart, urls.post, urls.bare].map(async (url) => (await get(url)).json));
  expect(seen.map((it) => it.process)).toEqual([
    { WHO: "cart", KEY: "key-of-the-shop" },
    { WHO: "post", KEY: "key-of-the-blog" },
    {},
  ]);
  expect(seen[2].names).toEqual(["LOAMS", "SECRETS"]);
});

test("each is itself at the services and at its door", async () => {
  const ask = (path) =>
    Promise.all([urls.cart, urls.post, urls.bare].map(async (url) => (await get(url + path)).text));
  expect(await ask("/secret?q=KEY")).toEqual(['"key-of-the-shop"', '"key-of-the-blog"', '"FORBIDDEN"']);
  expect(await ask(`/fetch?q=http://${host}`)).toEqual(["reached", "refused", "refused"]);
  await get(`${urls.post}/put`);
  expect((await get(`${urls.post}/stored`)).json).toEqual(["post", "post", "post"]);
  expect((await get(`${urls.cart}/stored`)).json).toEqual([null, null, null]);
});

test("each has its own log, redacted and with its own source lines", async () => {
  const [cart, post] = await Promise.all([get(`${urls.cart}/throw`), get(`${urls.post}/throw`)]);
  for (const [name, fn, { id }, line] of [
    ["shop", "cart", cart, 7],
    ["blog", "post", post, 9],
  ]) {
    const thrown = expect.stringMatching(new RegExp(`from ${fn}\\n.*src/${fn}.ts:${line}:`));
    await expect
      .poll(() => server.logs(name))
      .toMatchObject(
        ["key [redacted]", thrown].map((message) => ({ function: fn, invocation_id: id, message })),
      );
  }
});

test("a durable run is replayed in the pack, with its own function's vars", async () => {
  const before = processes();
  const finish = await waitingRun("packed");
  expect([await finish(), processes()]).toEqual([["yes", "post"], before]);
});

test("code that does not load fails its own deploy, and the pack stays", async () => {
  const before = processes();
  const broken = project(
    "blog",
    { post: { source: '\nthrow new Error("at load");\nexport default {};' } },
    PACKED,
  );
  expect((await server.attempt("deploy", broken)).stderr).toMatch(
    /"post" did not start: src\/post.ts:2:\d+: Error: at load/,
  );
  expect((await get(urls.post)).status).toBe(200);
  expect(processes()).toEqual(before);
});

test("a rotated secret replaces the process, with one start for all", async () => {
  const starts = async () => (await server.activity("shop", "bare")).cold_starts;
  const before = await starts();
  await setSecret(server, "blog", "KEY", "new-key-of-the-blog");
  expect((await get(urls.post)).json.process.KEY).toBe("new-key-of-the-blog");
  expect((await get(urls.cart)).json.process.KEY).toBe("key-of-the-shop");
  await settlesAt("3", 1);
  expect(await starts()).toBe(before + 1);
});

test("a deploy and a rollback each end in one process, and a run ends on the revision that has left it", async () => {
  const finish = await waitingRun("outlived");
  const post = { source, vars: { WHO: "second" } };
  await server.deploy(project("blog", { post, more: answering("more") }, PACKED));
  expect((await get(urls.post)).json.process.WHO).toBe("second");
  await settlesAt("4", 1);
  expect(await finish()).toEqual(["yes", "post"]);
  await settlesAt("4", 1);
  await server.cli("rollback", "--project", "blog", "--env", "development");
  expect((await get(urls.post)).json.process.WHO).toBe("post");
  await settlesAt("3", 1);
});

test("after a restart each function starts for its first call, and then they are packed once", async () => {
  await server.stop();
  server = await serve({ data: server.data, env: NO_SPARES });
  const paths = ["shop/cart", "shop/bare", "blog/post"];
  const answers = await Promise.all(paths.map((path) => get(`${server.url}/fn-dev/${path}/`)));
  expect(answers.map((it) => it.status)).toEqual([200, 200, 200]);
  await settlesAt("3", 1);
  await expect.poll(() => server.activity("shop", "cart")).toMatchObject({ instances: 1, cold_starts: 2 });
});
