import { createHmac } from "node:crypto";
import { generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { Webhook } from "standardwebhooks";
import { beforeAll, describe, expect, test } from "vitest";
import { JwtVerifier } from "../../gateway/typed/auth/jwt.ts";
import { letReach } from "../support/durable.ts";
import { get, times, upstream } from "../support/http.ts";
import { serve } from "../support/loams.ts";
import { setSecret } from "../support/secrets.ts";
import { issuer, post, posting, typedProject } from "../support/typed.ts";

const SECRETS = { KEY: "the-api-key", PASSWORD: "pä:ssword", HOOK: `whsec_${btoa("the-signing-key")}` };

let server;
let idp;
let folder;
let unlisted = 0;
const urlOf = (endpoint) => `${server.url}/http-dev/desk/${endpoint}/echo`;
const bearer = (token) => ({ authorization: `Bearer ${token}` });
const basic = (text) => ({ authorization: `basic ${Buffer.from(text).toString("base64")}` });

async function callerAt(endpoint, headers, body) {
  const { status, json } = await post(urlOf(endpoint), body, headers);
  return json.caller ?? `${status} ${json.error.message}`;
}

beforeAll(async () => {
  [server, idp] = await Promise.all([serve(), issuer()]);
  await letReach(server, idp);
  const elsewhere = await upstream((_request, response) => response.end(String(unlisted++)));
  const policies = {
    key: [{ type: "api_key", secret: "KEY", tenant: "acme" }],
    header: [{ type: "api_key", secret: "KEY", header: "X-Desk-Key" }],
    bearer: [{ type: "bearer", secret: "KEY", subject: "ci" }],
    basic: [{ type: "basic", username: "ada", secret: "PASSWORD" }],
    jwt: [{ ...idp.policy, tenant_claim: "org.id", permissions: ["base"] }],
    mixed: [{ type: "bearer", secret: "KEY" }, idp.policy, { type: "public" }],
    barred: [{ ...idp.policy, jwks_url: `http://${elsewhere}/` }, { type: "public" }],
    hook: [{ type: "webhook", secret: "HOOK" }],
    stripe: [{ type: "webhook", secret: "HOOK", scheme: "stripe" }],
  };
  const endpoints = Object.fromEntries(
    Object.entries(policies).map(([name, auth]) => [name, posting(["echo"], auth)]),
  );
  folder = typedProject("desk", { echo: {} }, { endpoints });
  expect((await server.attempt("deploy", folder)).stderr).toMatch("The secret HOOK is not set");
  for (const [name, value] of Object.entries(SECRETS)) await setSecret(server, "desk", name, value);
  await server.deploy(folder);
});

test.each([
  ["key", { "x-api-key": SECRETS.KEY }, { type: "api_key", subject: "KEY", tenant: "acme", permissions: [] }],
  ["key", bearer(SECRETS.KEY), { type: "api_key" }],
  ["header", { "x-desk-key": SECRETS.KEY }, { tenant: null }],
  ["bearer", bearer(SECRETS.KEY), { type: "bearer", subject: "ci" }],
  ["basic", basic(`ada:${SECRETS.PASSWORD}`), { type: "basic", subject: "ada" }],
  ["mixed", {}, { type: "public" }],
])("%s lets in %j", async (endpoint, headers, caller) => {
  expect(await callerAt(endpoint, { ...headers, "x-tenant-id": "rival" }, { tenant: "rival" })).toMatchObject(
    caller,
  );
});

test.each([
  ["key", {}, "Send a key in the header x-api-key"],
  ["key", { "x-api-key": "" }, "not the right one"],
  ["key", { "x-api-key": `${SECRETS.KEY}x` }, "not the right one"],
  ["header", { "x-api-key": SECRETS.KEY }, "x-desk-key"],
  ["bearer", basic(SECRETS.KEY), "Bearer TOKEN"],
  ["basic", basic(`eve:${SECRETS.PASSWORD}`), "not the right one"],
  ["basic", { authorization: "Basic !!!" }, "not the right one"],
  ["mixed", bearer("neither"), "refused"],
  ["mixed", bearer(""), "refused"],
  ["jwt", bearer(""), "no token that the issuer has signed"],
])("%s refuses %j", async (endpoint, headers, message) => {
  expect(await callerAt(endpoint, headers)).toMatch(new RegExp(`^401 .*${message}`));
});

test("a browser is asked for a password, and a changed key holds at once", async () => {
  expect((await post(urlOf("basic"))).headers["www-authenticate"]).toMatch(/^Basic realm=/);
  expect((await server.attempt("secret", "delete", "PASSWORD", "--project", "desk")).stderr).toMatch(
    "the endpoint basic",
  );
  await setSecret(server, "desk", "PASSWORD", "another-one");
  expect(await callerAt("basic", basic(`ada:${SECRETS.PASSWORD}`))).toMatch(/^401/);
  expect(await callerAt("basic", basic("ada:another-one"))).toMatchObject({ subject: "ada" });
});

describe("a JWT", () => {
  const org = { id: "acme" };

  test("gives its subject, its tenant and its scopes but for wildcards, and its keys are fetched once", async () => {
    const headers = bearer(await idp.sign({ org, scope: "tickets:read * admin:*" }));
    const callers = await times(5, () => callerAt("jwt", headers));
    expect(callers[4]).toMatchObject({
      subject: "ada",
      tenant: "acme",
      permissions: ["base", "tickets:read"],
      claims: { org },
    });
    expect(await callerAt("mixed", headers)).toMatchObject({ type: "jwt", tenant: null });
    expect(idp.asked).toEqual(["/jwks"]);
  });

  test.each([
    ["has expired", () => idp.sign({ org, exp: 1 }), "has expired"],
    ["never expires", () => idp.sign({ org, exp: undefined }), '"exp"'],
    ["is not yet good", () => idp.sign({ org, nbf: 2 ** 32 }), '"nbf"'],
    ["is another issuer's", () => idp.sign({ org, iss: "https://other.example" }), '"iss"'],
    ["is for another audience", () => idp.sign({ org, aud: "other" }), '"aud"'],
    ["has no tenant", () => idp.sign({ org: { id: "" } }), "names no tenant"],
    [
      "has another key's signature",
      async () => idp.sign({ org }, { kid: "k0", ...(await generateKeyPair("ES256")) }),
      "has signed",
    ],
    [
      "names an unknown key",
      async () => idp.sign({ org }, { kid: "k9", ...(await generateKeyPair("ES256")) }),
      "has signed",
    ],
    [
      "has no signature",
      () => new UnsecuredJWT({ org, iss: idp.url, aud: "desk", exp: 2 ** 32 }).encode(),
      "has signed",
    ],
    [
      "has an HMAC",
      () => new SignJWT({ org }).setProtectedHeader({ alg: "HS256", kid: "k0" }).sign(new Uint8Array(32)),
      "has signed",
    ],
  ])("that %s is refused", async (_, make, cause) => {
    const { status, json, headers } = await post(urlOf("jwt"), {}, bearer(await make()));
    expect([status, json.error.message]).toEqual([401, expect.stringContaining(cause)]);
    expect(headers["www-authenticate"]).toMatch(
      /error="invalid_token", resource_metadata="http.*\/http-dev\/desk\/jwt"/,
    );
  });

  test("is checked against keys with large certificates, but no large set of keys is held", async () => {
    const [key] = (await get(`${idp.url}/jwks`)).json.keys;
    const token = await idp.sign({});
    const policy = { ...idp.policy, permissions: [], permissions_claim: false };
    const verify = (keys) =>
      new JwtVerifier(async () => JSON.stringify({ keys })).verify("org", policy, token);
    expect(await verify([{ ...key, x5c: ["c".repeat(1e5)] }])).toMatchObject({ subject: "ada" });
    await expect(verify([key, ...Array(100).fill({})])).rejects.toThrow("limit of 100 keys");
    await expect(verify([key, { kid: "k".repeat(1e5) }])).rejects.toThrow("limit of 64 KiB");
  });

  test("is not checked against a host that the org may not reach, and its bearer is not taken for the public", async () => {
    expect(await callerAt("barred", bearer(await idp.sign({})))).toMatch(
      /^503 The credential can't be checked/,
    );
    expect([unlisted, (await server.logs("desk")).at(-1).message]).toEqual([
      0,
      expect.stringMatching("not in the org's egress policy"),
    ]);
  });
});

describe("a webhook", () => {
  const body = { paid: "é" };
  function signed(id, at = new Date(), secret = SECRETS.HOOK) {
    const signature = new Webhook(secret).sign(id, at, JSON.stringify(body));
    return {
      "webhook-id": id,
      "webhook-timestamp": Math.floor(at / 1000),
      "webhook-signature": `v1,b2xk ${signature}`,
    };
  }

  test("is let in once, however many copies come together, and its sender's retry again", async () => {
    const headers = signed("m1");
    const callers = await times(5, () => callerAt("hook", headers, body));
    expect(callers.filter((it) => it.type === "webhook")).toHaveLength(1);
    expect(callers).toContain("401 The credential is refused: it has been received before");
    expect(await callerAt("hook", signed("m1", new Date(Date.now() + 5000)), body)).toMatchObject({
      type: "webhook",
    });
  });

  test("is refused with another body, id or key, or far from its time", async () => {
    expect(await callerAt("hook", signed("m2"), { paid: "e" })).toMatch("does not match");
    expect(await callerAt("hook", { ...signed("m2"), "webhook-id": "m3" }, body)).toMatch("does not match");
    expect(await callerAt("hook", signed("m2", new Date(), `whsec_${btoa("other")}`), body)).toMatch(
      "does not match",
    );
    for (const ms of [-310_000, 310_000])
      expect(await callerAt("hook", signed("m2", new Date(Date.now() + ms)), body)).toMatch("five minutes");
  });

  test("of Stripe's is let in once, in whatever letter case", async () => {
    const seconds = Math.floor(Date.now() / 1000);
    const hex = createHmac("sha256", SECRETS.HOOK)
      .update(`${seconds}.${JSON.stringify(body)}`)
      .digest("hex");
    const send = (signature) =>
      callerAt("stripe", { "stripe-signature": `t=${seconds},v1=${signature},v0=00` }, body);
    expect([await send(hex), await send(hex.toUpperCase())]).toMatchObject([
      { type: "webhook" },
      expect.stringMatching("received before"),
    ]);
  });

  test("is still a replay after a crash", async () => {
    const headers = signed("m4");
    expect(await callerAt("hook", headers, body)).toMatchObject({ type: "webhook" });
    await server.stop("SIGKILL");
    server = await serve({ data: server.data });
    expect(await callerAt("hook", headers, body)).toMatch("received before");
  });
});

test("a change is audited whatever its subject is named", async () => {
  await server.api("POST", "/v1/projects/desk/secrets/tests?environment=development", { value: "a-value" });
  const { json } = await server.api("GET", "/v1/audit?kind=control&limit=1");
  expect(json).toMatchObject([{ action: "POST /v1/projects/desk/secrets/tests" }]);
});

test("a suspended org's endpoints tell nothing", async () => {
  await server.api("POST", "/v1/orgs", { name: "idle" });
  await server.deploy(
    typedProject("idle", { echo: {} }, { endpoints: { api: posting(["echo"]) } }),
    "--org",
    "idle",
  );
  await server.api("PATCH", "/v1/orgs/idle", { suspended: true });
  expect((await get(`${server.url}/http-dev/idle/api/openapi.json`)).status).toBe(403);
});
