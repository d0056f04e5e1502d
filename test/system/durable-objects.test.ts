import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { WebSocket } from "ws";
import { scratch } from "../support/cleanup.ts";
import { get, times } from "../support/http.ts";
import { run, serve } from "../support/loams.ts";
import { lacks } from "../support/machine.ts";
import { worker } from "../support/workers.ts";

/** It counts in memory and writes behind, so a second writer, or a lost write, shows as a number given twice. */
const counter = (version, name = "Counter") => `import { DurableObject } from "cloudflare:workers";
  export class ${name} extends DurableObject {
    async next() {
      this.count ??= (await this.ctx.storage.get("count")) ?? 0;
      this.ctx.storage.put("count", ++this.count);
      return { count: this.count, version: "${version}", id: this.ctx.id.toString() };
    }
    fill() { this.ctx.storage.sql.exec("create table if not exists t(a); insert into t values (randomblob(1500000))"); return {}; }
    ring(ms) { this.ctx.storage.setAlarm(Date.now() + ms); return {}; }
    alarm({ isRetry }) { console.log("rang"); if (!isRetry) throw new Error("cracked"); }
    fetch() {
      const [client, own] = Object.values(new WebSocketPair());
      this.ctx.acceptWebSocket(own);
      return new Response(null, { status: 101, webSocket: client });
    }
    webSocketMessage(_socket, text) { for (const socket of this.ctx.getWebSockets()) socket.send(text); }
  }
  export default { async fetch(request, env) {
    const [, method, argument] = new URL(request.url).pathname.split("/");
    const object = env.COUNTER.getByName("one");
    return method === "socket" ? object.fetch(request) : Response.json(await object[method](Number(argument)));
  } };`;

const FIRST = { tag: "v1", new_sqlite_classes: ["Counter"] };
const bound = (name = "Counter", ...migrations) => ({
  durable_objects: { bindings: [{ name: "COUNTER", class_name: name }] },
  migrations: [FIRST, ...migrations],
});
const counting = (project, version = "one", files = {}) => worker(project, counter(version), bound(), files);
const nextOn = async (server, project, prefix = "fn-dev") =>
  (await get(`${server.url}/${prefix}/${project}/worker/next`)).json;

/** Calls until it is told to stop. Resolves with the answers. */
function underLoad(server, project) {
  let isOn = true;
  const answers = [];
  const callers = times(4, async () => {
    while (isOn) answers.push(await nextOn(server, project));
  });
  const stop = async () => {
    isOn = false;
    await callers;
    return answers;
  };
  return { answers, stop };
}

describe("Durable Objects", () => {
  test("have one writer through deploys and a rollback under load, and lose no call", async () => {
    const server = await serve();
    await server.deploy(counting("tally"));
    const sockets = await times(2, async () => {
      const socket = new WebSocket(`${server.url.replace("http", "ws")}/fn-dev/tally/worker/socket`);
      await once(
        socket.on("error", () => {}),
        "open",
      );
      return socket;
    });
    sockets[0].send("hello");
    expect(String((await once(sockets[1], "message"))[0])).toBe("hello");

    const load = underLoad(server, "tally");
    const renaming = { tag: "v2", renamed_classes: [{ from: "Counter", to: "Tally" }] };
    await server.deploy(worker("tally", counter("two", "Tally"), bound("Tally", renaming)));
    await expect.poll(() => load.answers.at(-1).version).toBe("two");
    expect(sockets.map((it) => it.readyState)).toEqual([WebSocket.CLOSED, WebSocket.CLOSED]);
    const forgetful = { ...bound("Tally"), migrations: [{ tag: "v1", new_sqlite_classes: ["Tally"] }] };
    const refused = await server.attempt("deploy", worker("tally", counter("two", "Tally"), forgetful));
    expect(refused.stderr).toContain("The Durable Object class Tally was first named Counter");
    const broken = await server.attempt("deploy", worker("tally", counter("three", "Other"), bound()));
    expect(broken.stderr).toContain("main does not export the Durable Object class Counter");
    await server.cli("rollback", "--project", "tally", "--env", "development");
    await expect.poll(() => load.answers.at(-1).version).toBe("one");

    const answers = await load.stop();
    expect(answers.filter((it) => it.error)).toEqual([]);
    expect(answers.map((it) => it.count).sort((a, b) => a - b)).toEqual(answers.map((_, i) => i + 1));

    await server.cli("release", "--project", "tally");
    const live = await nextOn(server, "tally", "fn");
    expect(live.count).toBe(1);
    expect(live.id).not.toBe(answers[0].id);
  });

  test("outlive kill -9 with their alarms, are in a backup, and go with their project", async () => {
    const first = await serve({ env: { LOAMS_IDLE_SECONDS: "0" } });
    const { worker: url } = await first.deploy(counting("kept"));
    const load = underLoad(first, "kept");
    await expect.poll(() => load.answers.length).toBeGreaterThan(10);
    const [before, file] = [load.answers.length, join(scratch(), "backup")];
    await first.cli("backup", "--out", file);
    const { length: count } = await load.stop();
    await get(`${url}/ring/2000`);
    await first.stop("SIGKILL");

    const second = await serve({ data: first.data, env: { LOAMS_IDLE_SECONDS: "0" } });
    await expect.poll(async () => (await second.logs("kept")).map((it) => it.message)).toContain("rang");
    await expect
      .poll(async () => (await second.logs("kept")).map((it) => it.message).join())
      .toContain("Uncaught (in Counter.alarm) Error: cracked");
    expect((await nextOn(second, "kept")).count).toBe(count + 1);
    await second.cli("delete", "--project", "kept", "--yes");
    expect(existsSync(join(first.data, "durable-objects/default/kept"))).toBe(false);

    const data = scratch();
    expect((await run(["restore", file, "--data", data])).status).toBe(0);
    const restored = await serve({ data, env: { LOAMS_SECRETS_KEY: join(first.data, "secrets.key") } });
    expect((await nextOn(restored, "kept")).count).toSatisfy((it) => it > before && it <= count + 1);
  });

  test("are held to the org's quota, and refused on any other runner", async () => {
    const server = await serve({ args: ["--allow-unsandboxed", "--lambda", "local"] });
    const manifest = 'project = "far"\n[functions.worker]\nwrangler = "."\nburst = "lambda"';
    const { stderr } = await server.attempt("deploy", counting("far", "one", { "loams.toml": manifest }));
    expect(stderr).toContain(
      `the runner "lambda" can't run Durable Objects, which need one node and its disk`,
    );

    await server.cli("org", "update", "default", "--data-mb", "1");
    const { worker: url } = await server.deploy(counting("full"));
    expect((await get(`${url}/fill`)).status).toBe(200);
    await expect.poll(async () => (await get(`${url}/next`)).status).toBe(503);
    await expect
      .poll(async () => (await server.logs("full")).map((it) => it.message).join())
      .toContain("The org's data is over its 1 MB");
    await server.cli("org", "update", "default", "--data-mb", "100");
    await expect.poll(async () => (await get(`${url}/next`)).status).toBe(200);
  });

  test.skipIf(lacks("runsc"))("work under gVisor", async () => {
    const server = await serve({ args: ["--sandbox", "runsc"] });
    await server.deploy(counting("guarded"));
    await nextOn(server, "guarded");
    await server.cli("backup", "--out", join(scratch(), "backup"));
    await server.deploy(counting("guarded", "two"));
    expect(await nextOn(server, "guarded")).toMatchObject({ count: 2, version: "two" });
  });
});
