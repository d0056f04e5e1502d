/** Installs the frameworks and wrangler outside the checkout. Run alone, it prints wrangler's path. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CACHE, make } from "./cache.ts";

/** Keeps wrangler, Miniflare and the frameworks from reporting to anyone or fetching anything. */
export const OFFLINE = {
  ASTRO_DISABLE_UPDATE_CHECK: "true",
  ASTRO_TELEMETRY_DISABLED: "1",
  CLOUDFLARE_CF_FETCH_ENABLED: "false",
  DO_NOT_TRACK: "1",
  NEXT_TELEMETRY_DISABLED: "1",
  NUXT_TELEMETRY_DISABLED: "1",
  // The banner is what checks for updates.
  WRANGLER_HIDE_BANNER: "true",
  WRANGLER_SEND_ERROR_REPORTS: "false",
  WRANGLER_SEND_METRICS: "false",
  npm_config_update_notifier: "false",
};

/** Returns the folder that holds `node_modules`. */
export async function install(): Promise<string> {
  const folder = join(CACHE, "installed");
  const names = ["package.json", "package-lock.json"];
  await make({
    folder,
    files: new Map(names.map((name) => [name, readFileSync(join(import.meta.dirname, name))])),
    command: "npm ci --prefix . --ignore-scripts --no-audit --no-fund",
    env: { ...process.env, ...OFFLINE },
  });
  return folder;
}

/** Returns the path of wrangler's script. Run it with Node, and with `OFFLINE` in its environment. */
export async function installWrangler(): Promise<string> {
  return join(await install(), "node_modules/wrangler/bin/wrangler.js");
}

if (import.meta.main) console.log(await installWrangler());
