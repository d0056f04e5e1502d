/** Builds the apps beside the installed packages. Run alone, it builds those named, or all, and prints their folders. */
import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { make } from "./cache.ts";
import { install, OFFLINE } from "./install.ts";

/** Each app's build, as its guide has it. Hono has none: wrangler and Loams bundle its source. */
const COMMANDS = {
  hono: "true",
  astro: "astro build",
  sveltekit: "vite build",
  nuxt: "nuxt build",
  "react-router": "react-router build",
  next: "opennextjs-cloudflare build",
  "vite-spa": "vite build",
};

const APPS = Object.keys(COMMANDS);

/** Returns the built app's folder. It is inside the installation, so a new lock file discards it. */
export async function build(app) {
  if (!APPS.includes(app)) throw new Error(`There is no app "${app}". Choose from ${APPS.join(", ")}.`);
  const installed = await install();
  const folder = join(installed, "apps", app);
  await make({
    folder,
    files: sourcesIn(join(import.meta.dirname, "apps", app)),
    command: COMMANDS[app],
    env: {
      ...OFFLINE,
      CI: "true",
      HOME: join(installed, "home"),
      NO_COLOR: "1",
      PATH: `${join(installed, "node_modules/.bin")}:${process.env.PATH}`,
    },
  });
  return folder;
}

function sourcesIn(folder) {
  const paths = readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
  return new Map(paths.map((path) => [relative(folder, path), readFileSync(path)]));
}

/** Vitest's global setup, which has no deadline for a first build to pass. */
export async function setup() {
  for (const app of APPS) await build(app);
}

if (import.meta.main) {
  const named = process.argv.slice(2);
  for (const app of named.length > 0 ? named : APPS) console.log(await build(app));
}
