/** Members of a cluster, each a process of the built CLI. */
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { expect, vi } from "vitest";
import { scratch } from "./cleanup.ts";
import { WORKFLOWS } from "./durable.ts";
import { FREE_PORTS, serve, start } from "./loams.ts";
import { has, ROOT } from "./machine.ts";

const CLUSTER_APP = readFileSync(join(ROOT, "test/fixtures/cluster-app.js"), "utf8");

export function keyFile(...keys) {
  const lines = keys.length > 0 ? keys : [randomBytes(32).toString("base64")];
  return join(scratch({ key: `${lines.join("\n")}\n` }), "key");
}

/** `stores` has the `args` of startBackends. Every member gets `args` and `env`. */
export function clusterOn(stores, { args = [], env = {}, key = keyFile() } = {}) {
  const common = [...stores.args, "--secrets-key", key, ...args];
  const calm = { LOAMS_BURST_CPU_PERCENT: "100", LOAMS_SHUTDOWN_SECONDS: "20", ...env };

  async function member(role, more = {}) {
    const data = scratch();
    const socket = join(data, "meter.sock");
    const unsandboxed = has("bubblewrap") ? [] : ["--allow-unsandboxed"];
    const flags = ["--role", role, "--data", data, "--meter-socket", socket, ...FREE_PORTS, ...unsandboxed];
    const running = start(["serve", ...flags, ...common, ...(more.args ?? [])], {
      env: { ...calm, ...more.env },
    });
    await running.says("Listening");
    const { admin_url: adminUrl } = JSON.parse(readFileSync(join(data, "server.json"), "utf8"));
    return { ...running, data, socket, adminUrl };
  }

  return {
    key,
    member,
    gateway: (more = {}) =>
      serve({ args: ["--role", "gateway", ...common, ...(more.args ?? [])], env: { ...calm, ...more.env } }),
    whole: () => serve({ args: common, env: calm }),
    node: (more) => member("node", more),
    worker: (more) => member("worker", more),
  };
}

/** The fixture's function, which reports to `host`. */
export function clusterProject(name, { host }, { version = "1", schedules, ...settings } = {}) {
  const app = {
    entry: "app.js",
    durable: "flows.js",
    kv: ["KV"],
    buckets: ["BUCKET"],
    calls: ["app"],
    vars: { WITNESS: host, VERSION: version },
    network: { allow: [host] },
    publishes: ["news"],
    subscriptions: [{ topic: "news", concurrency: 3, backoff_ms: 50 }],
    ...settings,
  };
  const manifest = stringify({ project: name, functions: { app }, schedules });
  return scratch({ "app.js": CLUSTER_APP, "flows.js": WORKFLOWS, "loams.toml": manifest });
}

export async function membersOf(gateway) {
  return (await gateway.api("GET", "/v1/status")).json.cluster.members;
}

/** Resolves once each gateway can send calls to that many nodes. */
export async function nodesReach(count, ...gateways) {
  const ready = async (gateway) =>
    (await membersOf(gateway)).filter((it) => it.node?.connected && !it.draining).length;
  for (const gateway of gateways)
    await vi.waitFor(async () => expect(await ready(gateway)).toBe(count), { timeout: 30_000 });
}

/** The same URL on another gateway. */
export function through({ url }, other) {
  return url + other.slice(new URL(other).origin.length);
}
