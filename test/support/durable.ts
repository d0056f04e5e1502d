import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { expect } from "vitest";
import { scratch } from "./cleanup.ts";
import { ENV_PROXY, envAt } from "./env-proxy.ts";
import { upstream } from "./http.ts";
import { serve } from "./loams.ts";
import { BIN, ROOT } from "./machine.ts";

export const WORKFLOWS = readFileSync(join(ROOT, "test/fixtures/workflows.js"), "utf8");

/** Where the workflows' steps go. A visit to "flaky" fails twice. `onVisit` may keep the answer back. */
export async function witness() {
  const visits = new Map();
  const seen = { visitsOf: (run) => visits.get(run) ?? [], onVisit() {} };
  seen.host = await upstream(async (request, response) => {
    const [, run, name] = request.url.split("/");
    visits.set(run, [...seen.visitsOf(run), name]);
    await seen.onVisit(run, name);
    response.writeHead(name === "flaky" && seen.visitsOf(run).length < 3 ? 503 : 200).end();
  });
  return seen;
}

export function durableProject(
  name,
  { host },
  { source = WORKFLOWS, others = {}, files = {}, ...settings } = {},
) {
  const app = {
    entry: "app.ts",
    durable: "flows.js",
    vars: { WITNESS: host },
    network: { allow: [host] },
    ...settings,
  };
  const manifest = stringify({ project: name, functions: { app, ...others } });
  return scratch({ "app.ts": ENV_PROXY, "flows.js": source, "loams.toml": manifest, ...files });
}

export function letReach(server, { host }, org = "default") {
  return server.api("PATCH", `/v1/orgs/${org}`, { policy: { egress: [host] } });
}

/** `env.LOAMS.durable`, with a way to wait for a run's end. */
export function durableAt(url) {
  const { start, get, resolve, reject, cancel } = envAt(url).LOAMS.durable;
  const end = async (id) => {
    await expect.poll(async () => (await get(id)).state).not.toBe("pending");
    return get(id);
  };
  const run = (name, id, ...args) => start(name, id, ...args).then(() => end(id));
  return { start, get, resolve, reject, cancel, end, run };
}

export async function shown(server, project, id) {
  return (await server.api("GET", `/v1/projects/${project}/durable/run?id=${encodeURIComponent(id)}`)).json;
}

/** Resolves with the step, once the run has come to one of that kind and its replay has been metered. */
export async function waitsAt(server, project, id, kind) {
  const find = async () => {
    const { steps, replays } = await shown(server, project, id);
    return replays > 0 ? steps.find((step) => step.kind === kind && step.state === "pending") : undefined;
  };
  await expect.poll(find).toBeDefined();
  return find();
}

/** Its clock starts at `now`. */
export async function serveWithClock({ now, ...options } = {}) {
  let skewMs = now === undefined ? 0 : now - Date.now();
  const file = join(scratch({ skew: String(skewMs) }), "skew");
  const command = [process.execPath, "--import", join(ROOT, "test/fixtures/skewed-clock.js"), BIN];
  const server = await serve({ ...options, command, env: { ...options.env, SKEW_FILE: file } });
  const skip = (ms) => {
    skewMs += ms;
    writeFileSync(file, String(skewMs));
    server.child.kill("SIGUSR2");
    return server.says(`Ahead by ${skewMs} ms`);
  };
  return { ...server, skip, skipTo: (time) => skip(time - Date.now() - skewMs) };
}
