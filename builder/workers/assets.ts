/** Builds a Worker's assets into a site that is served by Cloudflare's rules. */
import { join } from "node:path";
import { LRUCache } from "lru-cache";
import { sha256 } from "../../model/digest.ts";
import { LoamsError } from "../../model/errors.ts";
import { LIMITS } from "../../model/limits.ts";
import type { AssetsConfig } from "../../model/workers/assets.ts";
import { type AssetRules, decodePath, parseRules } from "../../model/workers/assets-rules.ts";
import type { FunctionBuild } from "../function-build.ts";
import { packSite } from "../site.ts";
import { filesIn } from "../site-files.ts";
import { smallFile } from "../small-file.ts";
import { statOf } from "../stat.ts";
import { headerRulesIn } from "./assets/headers.ts";
import { HEADERS_FILE, IGNORE_FILE, publishedBy, REDIRECTS_FILE } from "./assets/published.ts";
import { redirectsIn } from "./assets/redirects.ts";
import { RuleFile } from "./assets/rule-file.ts";

const NAVIGATION = {
  since: "2025-04-01",
  on: "assets_navigation_prefers_asset_serving",
  off: "assets_navigation_has_no_effect",
};

/** A file's times move in steps, so one that was written this lately may be written again and keep them. */
const SETTLING_MS = 50;

export interface AssetsOptions {
  /** Absolute, and there. */
  folder: string;
  /** The folder's name in messages. */
  shownAs: string;
  config: AssetsConfig;
  hasWorker: boolean;
  compatibilityDate: string;
  flags: readonly string[];
  /** For `loams dev`, where compressed copies would cost more time than they save. */
  isLocal?: boolean;
}

/** The last build of each folder, so that `loams dev` reads no file of one that has not changed. */
const earlier = new LRUCache<string, { state: string; bytes: Uint8Array }>({
  maxSize: LIMITS.appArtifactBytes,
  sizeCalculation: ({ bytes }) => bytes.length,
});

/** Like any builder, it may throw a `LoamsError`. */
export async function buildAssets(options: AssetsOptions): Promise<FunctionBuild> {
  const { folder, shownAs, config, hasWorker, isLocal = false } = options;
  if (config.run_worker_first && !hasWorker)
    throw new LoamsError(
      "VALIDATION_ERROR",
      "assets.run_worker_first: there is no Worker to run; set main, or remove this",
    );

  const log: string[] = [];
  const rules = Buffer.from(JSON.stringify(rulesOf(options, log)));
  parseRules(rules);
  const settled = Date.now() - SETTLING_MS;
  const sources = filesIn(folder, shownAs, publishedBy(textOf(folder, IGNORE_FILE), shownAs, log));
  const inputs = new Set([
    ...sources.values().map(({ from }) => from),
    ...[IGNORE_FILE, HEADERS_FILE, REDIRECTS_FILE].map((name) => join(folder, name)),
  ]);

  const state = sha256(JSON.stringify([sha256(rules), isLocal, [...sources]]));
  const known = earlier.get(folder);
  if (known?.state === state) return { bytes: known.bytes, log, inputs };
  // A Worker gets plain bytes from its binding. Source maps are large, and few ever ask for them.
  const compresses = (path: string): boolean =>
    !isLocal && config.run_worker_first !== true && !path.endsWith(".map");
  const bytes = await packSite(sources, { shownAs, spa: false, rules, compresses });
  if (sources.values().every(({ changedAt }) => changedAt < settled)) earlier.set(folder, { state, bytes });
  return { bytes, log, inputs };
}

function rulesOf(
  { folder, shownAs, config, compatibilityDate, flags }: AssetsOptions,
  log: string[],
): AssetRules {
  const { html_handling: html = "auto-trailing-slash", base_path = "" } = config;
  const read = (name: string): RuleFile => new RuleFile(join(shownAs, name), textOf(folder, name));
  const [redirects, headers] = [read(REDIRECTS_FILE), read(HEADERS_FILE)];
  const rules = {
    html,
    notFound: config.not_found_handling ?? "none",
    base: decodePath(new URL(`https://host/${base_path}/`).pathname).slice(0, -1),
    workerFirst: config.run_worker_first ?? false,
    takesNavigation:
      flags.includes(NAVIGATION.on) ||
      (compatibilityDate >= NAVIGATION.since && !flags.includes(NAVIGATION.off)),
    redirects: redirectsIn(redirects, html),
    headers: headerRulesIn(headers),
  };
  log.push(...redirects.warnings, ...headers.warnings);
  return rules;
}

/** Empty if there is no such file. */
function textOf(folder: string, name: string): string {
  const path = join(folder, name);
  return statOf(path)?.isFile()
    ? new TextDecoder().decode(smallFile(folder, name, LIMITS.assetFileBytes))
    : "";
}
