/** `env.LOAMS`: state, and calls between functions. */
import { randomBytes } from "node:crypto";
import { beforeAll, describe, expect, test } from "vitest";
import { ENV_PROXY, envAt } from "../support/env-proxy.ts";
import { get, open, times } from "../support/http.ts";
import { project, serve, tail } from "../support/loams.ts";
import { samplesOf } from "../support/metrics.ts";

/** Hands its request on to the function that the path starts with. */
const RELAY = `export default {
  async fetch(request, env) {
    const { pathname, search } = new URL(request.url);
    const [, name, ...rest] = pathname.split("/");
    if (name === "form") return env.LOAMS.call("mirror", "/", { method: "POST", body: new URLSearchParams(search) });
    const target = new Request("http://any/" + rest.join("/") + search, request);
    return env.LOAMS.call(name, target).catch(({ code, message }) => Response.json({ code, message }, { status: 599 }));
  },
};`;
const MIRROR = `export default {
  fetch: (request) => Response.json({ url: request.url, headers: Object.fromEntries(request.headers) }),
};`;

let server;
let usage;
let urls;

beforeAll(async () => {
  server = await serve({ args: ["--allow-unsandboxed"] });
  usage = await tail(server.socket);
  urls = await server.deploy(
    project("shop", {
      supervisor: { source: ENV_PROXY },
      process: { source: ENV_PROXY, runner: "process" },
      narrow: { source: ENV_PROXY, calls: ["mirror"], state: ["other"] },
      supervisor_relay: { source: RELAY },
      process_relay: { source: RELAY, runner: "process" },
      mirror: { source: MIRROR, public: false },
      app: { public: false },
    }),
  );
});

describe.each(["supervisor", "process"])("on the %s runner", (runner) => {
  const state = () => envAt(urls[runner]).LOAMS.state;
  const relay = (target, options) => get(`${urls[`${runner}_relay`]}${target}`, options);

  test.each(["plain", "..", "a/b?c#d", "%2F", "ключ 🔑", "bulk"])("state keeps the key %s", async (key) => {
    expect(await state().get(key)).toBeUndefined();
    await state().set(key, { key, list: [1, null] });
    expect(await state().get(key)).toEqual({ key, list: [1, null] });
    await state().delete(key);
    expect(await state().getWithEtag(key)).toEqual({ etag: null });
  });

  test("of writers that hold the same ETag, one wins", async () => {
    await state().set("turn", 0, { etag: null });
    await expect(state().set("turn", 0, { etag: null })).rejects.toMatchObject({ code: "CONFLICT" });
    const { etag } = await state().getWithEtag("turn");
    const attempt = (i) =>
      state()
        .set("turn", i, { etag })
        .then(
          () => i,
          ({ code }) => code,
        );
    const results = await times(10, attempt);
    expect(results.filter((it) => it !== "CONFLICT")).toEqual([await state().get("turn")]);
  });

  test("a delete that saw no value fails if there is one by now", async () => {
    const { etag } = await state().getWithEtag("cart");
    await state().delete("cart", { etag });
    expect(await state().getWithEtag("cart")).toEqual({ etag: null });
    await state().set("cart", "new");
    await expect(state().delete("cart", { etag })).rejects.toMatchObject({ code: "CONFLICT" });
    expect(await state().get("cart")).toBe("new");
  });

  test("a transaction with a failed condition changes nothing", async () => {
    const changes = [
      { set: "x", value: 1 },
      { delete: "y", etag: "stale" },
    ];
    await expect(state().transact(changes)).rejects.toMatchObject({ name: "ServiceError", code: "CONFLICT" });
    expect(await state().get("x")).toBeUndefined();
  });

  test.each([
    ["an empty key", ["", 1], /from 1 to 1024 bytes/],
    ["a long key", ["é".repeat(513), 1], /from 1 to 1024 bytes/],
    ["a large value", ["k", "x".repeat(2 ** 20)], /over the limit of 1 MiB/],
    ["a large request", ["k", "x".repeat(5 * 2 ** 20)], /over the limit of 4 MiB/],
    ["a broken time to live", ["k", 1, { ttlSeconds: 1.5 }], /whole number/],
  ])("state refuses %s", async (_name, args, message) => {
    await expect(state().set(...args)).rejects.toThrow(message);
  });

  test("a called function sees the target, and a caller that nobody can forge", async () => {
    const headers = {
      "x-loams-caller": "forged",
      "dapr-caller-app-id": "forged",
      authorization: "Bearer own",
    };
    const { json } = await relay("/mirror/a%2Fb?a=1&a=2&q=%3F", { headers });
    expect(json.url).toBe("http://mirror.internal/a%2Fb?a=1&a=2&q=%3F");
    expect(json.headers).toMatchObject({
      "x-loams-trigger": "internal",
      "x-loams-caller": `${runner}_relay`,
      "dapr-caller-app-id": `${runner}_relay`,
      authorization: "Bearer own",
    });
  });

  test("a body that is given whole arrives with its length and type", async () => {
    expect((await relay("/form?a=1")).json.headers).toMatchObject({
      "content-length": "3",
      "content-type": "application/x-www-form-urlencoded;charset=UTF-8",
    });
  });

  test("bytes, cookies, redirects and compression pass through a call", async () => {
    const body = randomBytes(3_000_000);
    expect((await relay("/app/echo", { method: "POST", body })).bytes.equals(body)).toBe(true);
    expect((await relay("/app/cookies")).headers["set-cookie"]).toHaveLength(2);
    expect(await relay("/app/redirect")).toMatchObject({ status: 302, headers: { location: "/elsewhere" } });
    expect(await relay("/app/status/204")).toMatchObject({ status: 204, text: "" });
    expect(await (await fetch(`${urls[`${runner}_relay`]}/app/gzip`)).text()).toBe("squeeze ".repeat(1000));
  });

  test("a function's own error is its answer, and the platform's is thrown", async () => {
    expect(await relay("/app/forge")).toMatchObject({ status: 500, text: "forged" });
    expect((await relay("/app/throw")).json.code).toBe("UPSTREAM_ERROR");
    expect((await relay("/nobody/")).json).toEqual({
      code: "NOT_FOUND",
      message: 'shop has no function "nobody" in development',
    });
  });

  test("calls nest eight deep and no deeper", async () => {
    const through = (hops) => relay(`${`/${runner}_relay`.repeat(hops - 1)}/app/hello`);
    expect((await through(8)).text).toBe("hello");
    expect((await through(9)).json).toMatchObject({
      code: "FORBIDDEN",
      message: expect.stringMatching("8 deep"),
    });
  });

  test("a caller that hangs up cancels the call that it led to", async () => {
    const { outgoing, head } = open(`${urls[`${runner}_relay`]}/app/endless`);
    outgoing.end();
    await head;
    expect((await server.activity("shop", "app")).in_flight).toBe(1);
    outgoing.destroy();
    await expect.poll(async () => (await server.activity("shop", "app")).in_flight).toBe(0);
  });
});

test("a manifest narrows what a function may call and store", async () => {
  const { LOAMS } = envAt(urls.narrow);
  expect((await LOAMS.call("mirror")).status).toBe(200);
  await expect(LOAMS.call("app")).rejects.toThrow('"app" is not in the function\'s `calls`');
  await expect(LOAMS.state.get("k")).rejects.toThrow('"statestore" is not in the function\'s `state`');
});

test("each call between functions has a usage record, and each service call is counted", async () => {
  const calls = (await server.activity("shop", "mirror")).calls;
  await expect.poll(() => usage.records().filter((it) => it.function === "mirror")).toHaveLength(calls);
  const counted = (await samplesOf(server)).filter((it) => it.name === "loams_dapr_calls_total");
  expect(counted.map(({ org, namespace, api, code }) => [org, namespace, api, code].join())).toEqual(
    expect.arrayContaining(["default,shop,state,204", "default,shop,state,409", "default,shop,invoke,302"]),
  );
});

test("state outlives a kill of the server", async () => {
  await envAt(urls.supervisor).LOAMS.state.set("kept", "yes");
  await server.stop("SIGKILL");
  const { url } = await serve({ data: server.data, args: ["--allow-unsandboxed"] });
  expect(await envAt(`${url}/fn-dev/shop/supervisor`).LOAMS.state.get("kept")).toBe("yes");
});
