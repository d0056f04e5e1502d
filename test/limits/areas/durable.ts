/** Runs through the control API, and promises through Resonate's protocol with a key. */
import { randomUUID } from "node:crypto";
import { stringify } from "smol-toml";
import { beforeAll, expect } from "vitest";
import { scratch } from "../../support/cleanup.ts";
import { open } from "../../support/http.ts";
import {
  crowdedList,
  crowdedObject,
  GIB,
  inBatches,
  KIB,
  list,
  MIB,
  ok,
  padded,
  post,
  text,
} from "../requests.ts";

const FLOWS = `export function* make(_, length) { return "x".repeat(length); }
  export function* steps(ctx, count, length = 0) { for (let i = 0; i < count; i++) yield* ctx.run(() => "x".repeat(length)); }`;

const flowing = (name, source, limits) =>
  scratch({
    "loams.toml": stringify({ project: name, functions: { app: { durable: "flows.js", limits } } }),
    "flows.js": source,
  });

export function durable(rig) {
  let authorization;
  beforeAll(async () => {
    // The SDK holds a result several times over while it encodes it.
    await rig.server.deploy(flowing("flows", FLOWS, { memory_mb: 512 }));
    authorization = `Bearer ${(await rig.api("POST", "/v1/projects/flows/durable-keys", {})).json.key}`;
  });

  async function run(name, args, id = randomUUID()) {
    await rig.api("POST", "/v1/projects/flows/durable/runs", { name, id, args });
    const read = async () => (await rig.api("GET", `/v1/projects/flows/durable/run?id=${id}`)).json;
    await expect
      .poll(async () => (await read()).state, { interval: 300, timeout: 200_000 })
      .not.toBe("pending");
    const shown = await read();
    if (shown.state !== "resolved") throw new Error(JSON.stringify([shown.failure, shown.steps[0].value]));
    return shown;
  }
  const enveloped = (kind, data) => ({ kind, head: { corrId: "1", version: "2026-04-01" }, data });
  const ask = (kind, data) => post(`${rig.servicesUrl}/`, enveloped(kind, data), { authorization });
  const promise = (more) => ({ id: randomUUID(), timeoutAt: Date.now() + 3_600_000, ...more });
  const TARGET = { "resonate:target": "poll://any@nobody" };

  rig.limit("exports of a module", { under: 1000, over: 50_000, refusal: "1000 exports" }, (count) =>
    rig.deploy(flowing("exports", list(count, (i) => `export function* f${i}() {}`).join("\n"))),
  );
  rig.limit("a run's id", { under: 256, over: 1e6, refusal: /^400.*(?:256|1024)/ }, (length) =>
    run("make", [1], text(length)),
  );
  rig.limit("a promise's id", { under: 1024, over: 4e6, refusal: /^400.*1024/ }, (length) =>
    ask("promise.create", promise({ id: text(length) })),
  );
  rig.limit("its tags", { under: 16_384, over: 4e6, refusal: /^400.*16384/ }, (length) =>
    ask("promise.create", promise({ tags: { a: text(length - '{"a":""}'.length) } })),
  );
  rig.limit("arguments", { under: MIB - 100, over: 8e6, refusal: /^413.*limit of 1 MiB/ }, (bytes) =>
    run("make", [1, text(bytes)]),
  );
  rig.limit("a result", { under: MIB - 2, over: 50e6, refusal: /limit of [14] MiB/ }, (bytes) =>
    run("make", [bytes]),
  );
  rig.limit("a request", { under: 4 * MIB, over: 20 * GIB, refusal: /^413.*limit of 4 MiB/ }, (bytes) =>
    padded(`${rig.servicesUrl}/`, JSON.stringify(enveloped("promise.create", promise())), bytes, {
      headers: { authorization },
    }),
  );

  const crowded = (kind, data) =>
    post(`${rig.servicesUrl}/`, JSON.stringify(enveloped(kind, "DATA")).replace('"DATA"', data), {
      authorization,
    });
  rig.refuses("tags that are all wrong", { refusal: /^4(?:00|13)/ }, () =>
    crowded("promise.create", `{"tags": ${crowdedObject(4 * MIB)}}`),
  );
  rig.refuses("a million empty actions", { refusal: /^4(?:00|13)/ }, () =>
    crowded("task.suspend", `{"actions": ${crowdedList(4 * MIB, "{}")}}`),
  );

  rig.limit(
    "promises that a task awaits",
    { under: 5000, over: 15_000, refusal: /^400.*5000 promises/ },
    async (count) => {
      const action = enveloped("promise.create", promise({ tags: TARGET }));
      const { id, version } = (await ask("task.create", { pid: "p", ttl: 600_000, action })).json.data.task;
      if (count <= 5000)
        await inBatches(count, (i) => ask("promise.create", promise({ id: `awaited${i}`, tags: TARGET })));
      const actions = list(count, (i) =>
        enveloped("promise.register_callback", { awaited: `awaited${i}`, awaiter: id }),
      );
      await ask("task.suspend", { id, version, actions });
    },
  );
  rig.limit(
    "waiters on one promise",
    { under: 1000, over: 10_000, refusal: "1000 may wait", cpuSeconds: 30 },
    async (count) => {
      const { id: awaited } = (await ask("promise.create", promise({ tags: TARGET }))).json.data.promise;
      await inBatches(count, (i) =>
        ask("promise.register_listener", { awaited, address: `poll://any@g${i}` }),
      );
    },
  );

  rig.cut(
    "steps that `show` gives",
    { under: 1000, over: 2000 },
    async (count) => (await run("steps", [count - 1])).steps.length,
  );
  rig.cut(
    "a value that it gives",
    { under: 4 * KIB - 2, over: 1e6, most: 0 },
    async (bytes) => (await run("make", [bytes])).steps[0].value?.length ?? 0,
  );
  rig.takes("a run with far more finished steps than go with a replay", {}, () => run("steps", [20, 1e6]));

  rig.limit(
    "workers that poll",
    { under: 3000, over: 12_000, refusal: /^429/, cpuSeconds: 60 },
    async (count) => {
      const polls = [];
      await inBatches(count, async (i) => {
        const { outgoing, head } = open(`${rig.servicesUrl}/poll/group/${i}`, { headers: { authorization } });
        polls.push(outgoing.end());
        await ok({ status: (await head).statusCode, text: "" });
      }).finally(() => polls.map((it) => it.destroy()));
    },
  );
}
