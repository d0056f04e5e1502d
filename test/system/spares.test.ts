import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { get } from "../support/http.ts";
import { project, serve } from "../support/loams.ts";
import { descendantsOf, isAlive, unlessGone, workerdsOf } from "../support/machine.ts";

let server;
let urls;

/** Each workerd beneath the server, with the org in whose cgroup it is. */
function engines() {
  const read = (pid, file) => unlessGone(() => readFileSync(`/proc/${pid}/${file}`, "utf8")) ?? "";
  return workerdsOf(server.pid)
    .filter(isAlive)
    .map((pid) => ({ pid, org: /tenant-(\w+)\.slice/.exec(read(pid, "cgroup"))?.[1] }));
}

async function spareOf(org) {
  const instances = async () => (await server.api("GET", `/v1/activity?org=${org}`)).json[0].instances;
  await expect.poll(instances).toBe(0);
  await expect.poll(engines).toMatchObject([{ org }]);
  return engines()[0].pid;
}

beforeAll(async () => {
  server = await serve({ env: { LOAMS_IDLE_SECONDS: "0", LOAMS_SPARE_SANDBOXES: "1" } });
  urls = await server.deploy(project("shop", { app: { limits: { memory_mb: 64 } } }));
});

test("a cold start takes the sandbox that was started ahead, which then has the function's memory limit", async () => {
  const spare = await spareOf("default");
  expect((await get(`${urls.app}/buffers`)).json.error.code).toBe("MEMORY_LIMIT");
  expect(isAlive(spare)).toBe(false);
});

test("a spare that has died costs the next call nothing", async () => {
  const spare = await spareOf("default");
  const warden = descendantsOf(server.pid).find((pid) => descendantsOf(pid).includes(spare));
  process.kill(spare, "SIGKILL");
  await expect.poll(() => descendantsOf(server.pid)).not.toContain(warden);
  expect((await get(`${urls.app}/hello`)).text).toBe("hello");
});

test("the spare is the latest org's, and goes with that org's last function", async () => {
  const first = await spareOf("default");
  await server.cli("org", "create", "acme");
  await server.deploy(project("till"), "--org", "acme");
  expect(await spareOf("acme")).not.toBe(first);
  await server.cli("delete", "--project", "till", "--org", "acme", "--yes");
  await expect.poll(engines).toEqual([]);
});
