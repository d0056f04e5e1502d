/** Builds a function from a Wrangler config: its code, its assets as a static function, its settings and its crons. */
import { relative, resolve } from "node:path";
import { COMPATIBILITY_DATE } from "../../model/artifact.ts";
import { LoamsError } from "../../model/errors.ts";
import { settingsOf } from "../../model/manifest.ts";
import { ENVIRONMENTS, type Environment } from "../../model/names.ts";
import { DEFAULT_LIMITS, type Settings } from "../../model/settings.ts";
import { STATIC_RUNNER } from "../../model/static-manifest.ts";
import { flagsFor } from "../../model/workers/compatibility.ts";
import type { WranglerConfig } from "../../model/workers/config.ts";
import { environmentsOf, type WorkerEnvironments } from "../../model/workers/environments.ts";
import {
  getsAllSecrets,
  needsNode,
  schedulesOf,
  siteNameOf,
  workerSettingsOf,
} from "../../model/workers/settings.ts";
import type { Builder, FunctionBuild } from "../function-build.ts";
import type { Project } from "../project.ts";
import { statOf } from "../stat.ts";
import { buildAssets } from "./assets.ts";
import { buildCode } from "./code.ts";
import { runBuildCommand } from "./command.ts";
import { readConfigFile } from "./config-file.ts";

const BUILD_FIRST = "if a framework writes it, build the app first";
const NO_COMMAND = "the server does not run build.command, so send what it writes";

const OF_A_SITE: Settings = {
  runner: STATIC_RUNNER,
  limits: DEFAULT_LIMITS,
  network: { allow: [] },
  vars: {},
};

export const buildWorker: Builder = async (project, name, fn) => {
  const { root, manifest, isDev = false, isOnServer } = project;
  const { file, folder, home, document, others, inputs } = readConfigFile(root, fn.wrangler ?? ".");
  const environments = environmentsOf(document, file, { named: fn.wrangler_env, isDev });
  const { config, isPublic } = environments.development;
  const watched = isOnServer ? [] : await runBuildCommand(folder, config);

  const asked = config.compatibility_date ?? COMPATIBILITY_DATE;
  const [compatibilityDate = asked] = [asked, COMPATIBILITY_DATE].sort();
  const flags = flagsFor(compatibilityDate, config.compatibility_flags);
  const existing = (key: string, path: string | undefined, isFolder: boolean): string => {
    const found = path === undefined ? undefined : statOf(resolve(folder, path));
    if (path !== undefined && found?.isDirectory() === isFolder) return resolve(folder, path);
    const cause = path === undefined ? "is required" : `there is no ${JSON.stringify(path)}`;
    const advice = isOnServer && config.build?.command ? NO_COMMAND : BUILD_FIRST;
    throw new LoamsError("VALIDATION_ERROR", `${file}: ${key}: ${cause}; ${advice}`);
  };
  const main = config.main && existing("main", config.main, false);
  const assets = config.assets && existing("assets.directory", config.assets.directory, true);
  if (main?.endsWith(".py"))
    throw new LoamsError("VALIDATION_ERROR", `${file}: Loams does not offer Python Workers`);

  const [code, site] = await Promise.all([
    main === undefined
      ? undefined
      : buildCode({
          root,
          folder,
          config,
          main,
          compatibilityDate,
          flags,
          needsNode: needsNode(manifest, name),
        }),
    !config.assets || !assets
      ? undefined
      : buildAssets({
          folder: assets,
          shownAs: relative(root, assets) || ".",
          config: config.assets,
          hasWorker: main !== undefined,
          compatibilityDate,
          flags,
          isLocal: isDev,
        }),
  ]);
  const parts = [code, site].filter((it) => it !== undefined);
  const log = [
    ...environments.log,
    ...notesOn(project, name, environments, compatibilityDate).map((note) => `${file}: ${note}`),
    ...others.map((it) => `note: ${it} is another Worker; deploy its folder, or name it in a loams.toml`),
    ...parts.flatMap((it) => it.log),
  ];
  const built: FunctionBuild = {
    ...parts[0],
    bytes: parts.every((it) => it.bytes) ? parts[0]?.bytes : undefined,
    log,
    home: { folder: home, environment: environments.development.name },
    inputs: new Set([...inputs, ...watched, ...parts.flatMap((it) => [...it.inputs])]),
  };

  const inEach = (settingsIn: (environment: Environment) => Settings) => ({
    development: settingsIn("development"),
    production: settingsIn("production"),
  });
  const reach = { public: fn.public && (isPublic || isDev || fn.hosts.length > 0) };
  if (!code) {
    const named = inEach((it) => ({
      ...OF_A_SITE,
      limits: settingsOf(manifest, name, it).limits,
      worker: { name: environments[it].config.name },
    }));
    return { ...built, snapshot: { ...reach, contract: "static", environments: named } };
  }
  const ofTheSite = {
    contract: "static",
    public: false,
    hosts: [],
    environments: inEach(() => OF_A_SITE),
  } as const;
  return {
    ...built,
    snapshot: {
      ...reach,
      environments: inEach((it) =>
        workerSettingsOf(manifest, name, it, { ...environments[it], setsAlarms: code.setsAlarms }),
      ),
    },
    schedules: schedulesOf(name, environments),
    ...(site?.bytes && {
      site: { bytes: site.bytes, snapshot: { ...ofTheSite, hosts: [], name: siteNameOf(name) } },
    }),
  };
};

function needsCode(config: WranglerConfig): boolean {
  const { triggers, services, kv_namespaces, r2_buckets, durable_objects, secrets, vars } = config;
  const lists = [triggers.crons, services, kv_namespaces, r2_buckets, durable_objects.bindings];
  return [...lists, secrets.required, Object.keys(vars)].some((it) => it.length > 0);
}

function notesOn(
  { manifest, isOnServer }: Project,
  name: string,
  environments: WorkerEnvironments,
  date: string,
): string[] {
  const configs = ENVIRONMENTS.map((it) => environments[it].config);
  const { compatibility_date: asked, main, build } = environments.development.config;
  const hasSecrets =
    manifest.functions[name]?.secrets ?? configs.find((it) => it.secrets.required.length > 0);
  const { CLOUDFLARE_ENV: wanted } = process.env;
  const notes = [
    !!isOnServer && !!build?.command && `warning: ${NO_COMMAND}`,
    !!wanted &&
      wanted !== environments.development.name &&
      "warning: CLOUDFLARE_ENV has no effect where there is a loams.toml; set wrangler_env in it",
    asked !== date && `warning: compatibility_date: is taken to be ${date}, the newest that this Loams has`,
    main === undefined &&
      configs.some(needsCode) &&
      "warning: there is no main, so its crons, vars and bindings have no effect",
    main !== undefined &&
      !hasSecrets &&
      !getsAllSecrets(manifest, name) &&
      `note: "${name}" gets only the secrets that its \`secrets\` in loams.toml lists, and that is none`,
  ];
  return notes.filter((note) => note !== false);
}
