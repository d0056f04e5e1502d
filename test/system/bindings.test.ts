import { join } from "node:path";
import { text } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import { scratch } from "../support/cleanup.ts";
import { DAPR_PROXY } from "../support/daprd.ts";
import { get, upstream } from "../support/http.ts";
import { project, run, serve } from "../support/loams.ts";
import { lacks } from "../support/machine.ts";

describe.skipIf(lacks("bubblewrap"))("an HTTP binding", () => {
  let server, api, mirror, unlisted, app;
  const seen = [];

  const invoke = (call, name = "crm", at = app) =>
    get(`${at}/v1.0/bindings/${name}`, {
      method: "POST",
      body: JSON.stringify({ operation: "get", ...call }),
    });
  const add = (name, metadata) =>
    server.api("POST", "/v1/components", { kind: "binding", type: "http", name, metadata });

  async function echo(request, response) {
    const { method, url, headers } = request;
    const query = Object.fromEntries(new URL(url, "http://x").searchParams);
    seen.push(headers.host);
    response.writeHead(Number(query.status ?? 200), {
      "x-rate-left": "7",
      ...(query.to && { location: query.to }),
    });
    response.end(
      query.big ? Buffer.alloc(5 << 20) : JSON.stringify({ method, url, headers, body: await text(request) }),
    );
  }

  beforeAll(async () => {
    [server, api, mirror, unlisted] = await Promise.all([
      serve(),
      upstream(echo),
      upstream(echo),
      upstream(echo),
    ]);
    await server.api("PATCH", "/v1/orgs/default", { policy: { egress: [api, mirror, unlisted] } });
    const file = join(
      scratch({ "crm.json": '{"securityToken": "crm-token", "securityTokenHeader": "X-Key"}' }),
      "crm.json",
    );
    await server.cli(
      "binding",
      "add",
      "crm",
      "--type",
      "http",
      "--set",
      `url=http://${api}/v2/`,
      "--from",
      file,
    );
    await add("far", { url: `http://${unlisted}` });
    await add("ungranted", { url: `http://${api}` });
    const settings = { ...DAPR_PROXY, bindings: ["crm", "far"], network: { allow: [api, mirror] } };
    ({ app } = await server.deploy(project("shop", { app: settings })));
  });

  test("sends the operation, path, headers and data, and gives back the status and headers", async () => {
    const metadata = { path: "/leads?page=2", "X-Trace": "t1", Host: "elsewhere", lower: "no header" };
    const { status, headers, json } = await invoke({ operation: "create", data: { name: "Ada" }, metadata });
    expect(json).toMatchObject({ method: "POST", url: "/v2/leads?page=2", body: '{"name":"Ada"}' });
    expect(json.headers).toMatchObject({ host: api, "x-key": "crm-token", "x-trace": "t1" });
    expect(json.headers).not.toHaveProperty("lower");
    expect([status, headers["metadata.status"], headers["metadata.x-rate-left"]]).toEqual([
      200,
      "200 OK",
      "7",
    ]);
  });

  test("fails on an error's status, unless it is told not to", async () => {
    const failed = await invoke({ metadata: { path: "?status=404" } });
    expect([failed.json.errorCode, failed.headers["metadata.statuscode"]]).toEqual([
      "ERR_INVOKE_OUTPUT_BINDING",
      "404",
    ]);
    const passed = await invoke({ metadata: { path: "?status=404", errorIfNot2XX: "false" } });
    expect([passed.status, passed.headers["metadata.statuscode"]]).toEqual([200, "404"]);
  });

  test("follows a redirect, and leaves its token behind at another origin", async () => {
    const call = (status, to) =>
      invoke({ operation: "put", data: 1, metadata: { path: `?status=${status}&to=${to}` } });
    expect((await call(307, "/moved")).json).toMatchObject({
      method: "PUT",
      body: "1",
      headers: { "x-key": "crm-token" },
    });
    const { json } = await call(303, `http://${mirror}/moved`);
    expect([json.method, json.headers.host, json.headers["x-key"]]).toEqual(["GET", mirror, undefined]);
    expect((await call(302, "%23")).json.message).toMatch(/redirected over 10 times/);
  });

  test("goes only where the function may, even by a redirect", async () => {
    for (const answer of [
      await invoke({}, "far"),
      await invoke({ metadata: { path: `?status=302&to=http://${unlisted}` } }),
    ])
      expect([answer.status, answer.json.message]).toEqual([
        403,
        `${unlisted} is not in the function's network.allow`,
      ]);
    expect(seen).not.toContain(unlisted);
  });

  test.each([
    [{ metadata: { path: "a/../../admin" } }, 400, /must stay under the binding's URL/],
    [{ metadata: { "X-Note": "a\r\nb: c" } }, 400, /X-Note: must be one line/],
    [{ operation: "connect" }, 400, /operation: must be "create"/],
    [{ metadata: { path: "?big=1" } }, 502, /over the limit of 4 MiB/],
    [{ metadata: { "X-Note": "x".repeat(40_000) } }, 413, /over the limit of 32 KiB/],
  ])("refuses a bad call or answer (%#)", async (call, status, message) => {
    const answer = await invoke(call);
    expect([answer.status, answer.json.message]).toEqual([status, expect.stringMatching(message)]);
  });

  test("needs a grant, and belongs to one environment", async () => {
    expect((await invoke({}, "ungranted")).status).toBe(403);
    await server.cli("release", "--project", "shop");
    const { json } = await invoke({}, "crm", `${server.url}/fn/shop/app`);
    expect(json.message).toMatch(/no binding "crm" in production/);
  });

  test("obeys the org's egress policy", async () => {
    await server.api("PATCH", "/v1/orgs/default", { policy: { egress: [mirror] } });
    expect((await invoke({})).json.message).toBe(`${api} is not in the org's egress policy`);
  });

  test("only an admin changes one", async () => {
    const developer = server.as((await server.api("POST", "/v1/tokens", { role: "developer" })).json.token);
    expect((await developer.api("DELETE", "/v1/components/binding/crm")).status).toBe(403);
    await server.cli("binding", "delete", "far");
    expect((await developer.attempt("binding", "list")).stdout).toMatch(
      /^NAME.*\ncrm +bindings.http +loams +ready +development\nungranted .*\n$/,
    );
  });

  test.each([
    [["--type", "http", "--set", "securityToken=hunter2"], "", /holds a credential; give it with --from/],
    [["--type", "http", "--from", "-"], "url: x\nsecurityToken: [hunter2", /stdin: line 2: must be lines of/],
    [
      ["--type", "http", "--from", "-"],
      "a: *hunter2\nb: &hunter2\nc: #hunter2\n{d:hunter2}: x",
      /line 1: .*quotes.*\n.*line 2: .*\n.*line 3: .*\n.*line 4: the key/,
    ],
    [["--type", "http", "--from", "-"], "apiVersion: v1\nspec: { metadata: [hunter2] }", /whole Component/],
    [["--type", "http", "--from", "-"], "url: http://me:hunter2@x", /url: must hold no password/],
    [["--type", "mqtt3", "--from", "-"], "url: hunter2", /no shared daprd.*loams daprd attach/],
  ])(
    "`loams binding add` says what is wrong, and repeats no credential (%#)",
    async (flags, input, message) => {
      const { status, stderr } = await run(["binding", "add", "new", ...flags], {
        env: server.credentials,
        input,
      });
      expect([status, stderr]).toEqual([1, expect.stringMatching(message)]);
      expect(stderr).not.toContain("hunter2");
    },
  );
});
