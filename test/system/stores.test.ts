/** KV namespaces and buckets as storage: quotas, large bodies, restarts, backups and deletion. */
import { hash, randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { MIB } from "../../model/limits.ts";
import { scratch } from "../support/cleanup.ts";
import { get, open } from "../support/http.ts";
import { run, serve } from "../support/loams.ts";
import { steps, storesProject } from "../support/stores.ts";

const UNSANDBOXED = ["--allow-unsandboxed"];
const bytes = (of) => ({ $: "bytes", of });
const server = await serve({ args: UNSANDBOXED });

const usedBy = async (org) =>
  (await server.api("GET", "/v1/orgs")).json.find((it) => it.name === org).data_bytes;
const filesIn = (data) =>
  readdirSync(join(data, "objects"), { recursive: true }).filter((it) => /^(blobs|unfinished)\/./.test(it));

describe.each(["supervisor", "process"])("on the %s runner", async (runner) => {
  await server.api("POST", "/v1/orgs", { name: runner, policy: { data_mb: 24 } });
  const { app } = await server.deploy(storesProject(runner, runner), "--org", runner);
  const put = (key, body) => get(`${app}/?key=${key}`, { method: "PUT", body });

  test("an object streams in and out", async () => {
    const body = randomBytes(20 * MIB);
    expect((await put("large", body)).text).toBe(hash("md5", body));
    expect((await get(`${app}/?key=large`)).bytes.equals(body)).toBe(true);
  });

  test("a write past the org's quota is refused, and what it would have replaced stays", async () => {
    const before = await usedBy(runner);
    const [, kv, object, kept] = await steps(app, [
      ["KV", "put", "key", "small"],
      ["KV", "put", "key", bytes(5 * MIB)],
      ["BUCKET", "put", "key", bytes(5 * MIB)],
      ["KV", "get", "key"],
      ["KV", "delete", "key"],
    ]);
    expect([kv.message, object.message, kept]).toEqual([
      expect.stringMatching(/^KV PUT failed: 403 The org's data would pass its 24 MB/),
      expect.stringMatching(/^put: The org's data would pass its 24 MB.* \(10003\)$/),
      "small",
    ]);
    expect(await usedBy(runner)).toBe(before);
  });

  test("an upload that is broken off stores nothing, and gives back what it held", async () => {
    const before = await usedBy(runner);
    const { outgoing } = open(`${app}/?key=broken`, {
      method: "PUT",
      headers: { "content-length": 2 * MIB },
    });
    outgoing.write(randomBytes(MIB));
    await expect.poll(() => usedBy(runner)).toBeGreaterThan(before);
    outgoing.destroy();
    await expect.poll(() => usedBy(runner)).toBe(before);
    expect(await steps(app, [["BUCKET", "head", "broken"]])).toEqual([null]);
  });

  test("a body that is left unread is let go when its call and its waitUntil work have ended", async () => {
    expect((await get(`${app}/unread?key=large`)).json).toBe(20 * MIB);
    await expect.poll(() => filesIn(server.data)).toEqual([]);
    const [kept] = await steps(app, [["KV", "get", "large", "arrayBuffer"]]);
    expect(kept).toMatch(/^9 bytes/);
    await put("large", randomBytes(MIB));
  });

  test("of writers that want a key to be new, one wins", async () => {
    const claim = (text) =>
      steps(app, [["BUCKET", "put", "lock", text, { onlyIf: { etagDoesNotMatch: "*" } }]]);
    const results = (await Promise.all(["a", "b", "c", "d", "e"].map(claim))).flat();
    expect(results.filter(Boolean)).toHaveLength(1);
  });

  test("the data goes with its project", async () => {
    await steps(app, [
      ["KV", "put", "key", "old"],
      ["KV", "get", "key"],
    ]);
    await server.api("DELETE", `/v1/projects/${runner}`);
    expect([await usedBy(runner), filesIn(server.data)]).toEqual([0, []]);
    await server.deploy(storesProject(runner, runner), "--org", runner);
    expect(
      await steps(app, [
        ["KV", "get", "key"],
        ["BUCKET", "head", "large"],
      ]),
    ).toEqual([null, null]);
  });
});

test("values, objects and unfinished uploads are in a backup, and outlive a kill", async () => {
  const { app } = await server.deploy(storesProject("shop"));
  await steps(app, [
    ["KV", "put", "small", "é", { metadata: { a: 1 }, expirationTtl: 3600 }],
    ["KV", "put", "large", bytes(100_000)],
    ["BUCKET", "put", "empty", ""],
    ["BUCKET", "createMultipartUpload", "parts"],
    ["upload", "uploadPart", 1, bytes(5 * MIB)],
    ["upload", "uploadPart", 2, bytes(9)],
    ["upload", "complete", { $: "parts", of: [1, 2] }],
    ["BUCKET", "createMultipartUpload", "unfinished"],
    ["upload", "uploadPart", 1, bytes(7)],
  ]);
  const reads = [
    ["KV", "list"],
    ...["small", "large"].map((key) => ["KV", "get", key, "arrayBuffer"]),
    ...["empty", "parts"].map((key) => ["BUCKET", "get", key]),
  ];
  const expected = [await steps(app, reads), await usedBy("default"), filesIn(server.data)];
  expect(expected[0].at(-1).size).toBe(5 * MIB + 9);

  const { outgoing } = open(`${app}/?key=cut`, { method: "PUT", headers: { "content-length": 2 * MIB } });
  outgoing.write(randomBytes(MIB));
  await expect.poll(() => filesIn(server.data).length).toBeGreaterThan(expected[2].length);
  const [file, restored] = [join(scratch(), "backup"), scratch()];
  await server.cli("backup", "--out", file);
  await server.stop("SIGKILL");
  expect((await run(["restore", file, "--data", restored])).status).toBe(0);

  for (const data of [server.data, restored]) {
    const again = await serve({ data, args: UNSANDBOXED });
    const { data_bytes } = (await again.api("GET", "/v1/orgs")).json.find((it) => it.name === "default");
    expect([await steps(`${again.url}/fn-dev/shop/app`, reads), data_bytes, filesIn(data)]).toEqual(expected);
  }
});
