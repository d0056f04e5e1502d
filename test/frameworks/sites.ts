/** Serves one build in each of three ways. A site is the `origin` that a browser would ask, and a way to `stop`. */
import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, vi } from "vitest";
import { scratch } from "../support/cleanup.ts";
import { get } from "../support/http.ts";
import { FREE_PORTS, start } from "../support/loams.ts";
import { build } from "./build.ts";
import { install, installWrangler, OFFLINE } from "./install.ts";

/** Both `dev` commands keep their state in the project, so each run has a copy of its own. */
export async function builtProject(app) {
  const folder = join(scratch(), app);
  const built = await build(app);
  cpSync(built, folder, { recursive: true, filter: (path) => path !== join(built, "node_modules") });
  symlinkSync(join(await install(), "node_modules"), join(folder, "node_modules"));
  return folder;
}

async function siteOf(name, running, announcement) {
  const said = () => running.output.stdout + running.output.stderr;
  await vi.waitFor(() => expect(said()).toMatch(announcement), { timeout: 90_000 });
  return { name, origin: announcement.exec(said())[1], stop: running.stop };
}

export async function wranglerDev(folder) {
  const flags = ["--ip", "127.0.0.1", "--port", "0", "--inspector-ip", "127.0.0.1", "--inspector-port", "0"];
  const running = start(["dev", "--local", ...flags], {
    command: [process.execPath, await installWrangler()],
    cwd: folder,
    env: { ...OFFLINE, HOME: scratch(), NO_COLOR: "1" },
  });
  return siteOf("wrangler dev", running, /Ready on (\S+)\n/);
}

export function loamsDev(folder) {
  return siteOf("loams dev", start(["dev", ...FREE_PORTS], { cwd: folder }), /curl (\S+)\/\n/);
}

/** Reached by its host URL in production. */
export async function released(folder, server) {
  const { project } = await server.cli("deploy", folder);
  const { functions } = await server.cli("release", "--project", project);
  const hostUrl = functions[0].urls.find((url) => new URL(url).hostname.endsWith(".localhost"));
  return { name: "loams serve", origin: new URL(hostUrl).origin, stop() {} };
}

/** Names under `localhost` resolve only in browsers. */
export function ask({ origin }, path, { headers, ...options } = {}) {
  const { host, port } = new URL(origin);
  const sameOrigin = options.method === "POST" ? { origin } : {};
  return get(`http://127.0.0.1:${port}${path}`, { ...options, headers: { host, ...sameOrigin, ...headers } });
}
