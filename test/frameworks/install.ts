/** Installs the frameworks and wrangler outside the checkout. Run alone, it prints wrangler's path. */
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { CACHE, discard, make } from "./cache.ts";

const KEEP_UNUSED_MS = 7 * 24 * 3_600_000;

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
  const read = (name: string) => readFileSync(join(import.meta.dirname, name));
  const lock = read("package-lock.json");
  // Checkouts with different lock files must not replace each other's installation.
  const folder = join(CACHE, createHash("sha256").update(lock).digest("hex").slice(0, 12));
  await make({
    folder,
    files: new Map([
      ["package.json", read("package.json")],
      ["package-lock.json", lock],
    ]),
    command: "npm ci --prefix . --ignore-scripts --no-audit --no-fund",
    env: { ...process.env, ...OFFLINE },
  });
  utimesSync(folder, new Date(), new Date());
  discardUnused();
  return folder;
}

function discardUnused(): void {
  for (const entry of readdirSync(CACHE, { withFileTypes: true })) {
    const folder = join(CACHE, entry.name);
    if (entry.isDirectory() && Date.now() - statSync(folder).mtimeMs > KEEP_UNUSED_MS) discard(folder);
  }
}

/** Returns the path of wrangler's script. Run it with Node, and with `OFFLINE` in its environment. */
export async function installWrangler(): Promise<string> {
  return join(await install(), "node_modules/wrangler/bin/wrangler.js");
}

if (import.meta.main) console.log(await installWrangler());
