/** Builds a Worker's code as Wrangler would, bundled or as it lies, with the adapter in front of it. */
import { readFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { type BuildOptions, build, type Plugin } from "esbuild";
import { type ArtifactIndex, BUNDLE, type Engine, indexWith, packArtifact } from "../../model/artifact.ts";
import { sha256 } from "../../model/digest.ts";
import { LoamsError } from "../../model/errors.ts";
import { LIMITS } from "../../model/limits.ts";
import type { WranglerConfig } from "../../model/workers/config.ts";
import type { ModuleKind } from "../../model/workers/worker.ts";
import { type Bundle, bundle, type Entry, specifierOf } from "../bundle.ts";
import { lackingIn } from "../fetch.ts";
import { describe, type FunctionBuild, placeOf } from "../function-build.ts";
import { isNested, resolveAsUsual } from "../plugins.ts";
import { type Matcher, matchersOf, modulesIn, ruledModules } from "./rules.ts";

/** Its name among workerd's modules. It also stands in for `cloudflare:workers`. */
const ADAPTER = "_loams-worker.mjs";
const WORKERS_IMPORT = /(?<=\b(?:from|import)\s*\(?\s*)(["'])cloudflare:workers\1/g;
const HAS_EXPORT = /\bexport\s*(?:default\b|[{*])|\bmodule\.exports\b/;
const LISTENS = /\baddEventListener\s*\(\s*["'`](?:fetch|scheduled)\b/;
const LOADERS = { ".js": "jsx", ".mjs": "jsx", ".cjs": "jsx" } as const;

export interface WorkerSource {
  root: string;
  /** Where the config's paths count from. */
  folder: string;
  config: WranglerConfig;
  /** Absolute. */
  main: string;
  compatibilityDate: string;
  flags: string[];
  needsNode: boolean;
}

interface Module {
  kind: ModuleKind;
  bytes: Uint8Array;
}

export async function buildCode(source: WorkerSource): Promise<FunctionBuild & { setsAlarms?: boolean }> {
  const { root, folder, config, main, compatibilityDate, flags } = source;
  const isServiceWorker = await isInOlderSyntax(main);
  const isAsItLies = config.no_bundle && !isServiceWorker;
  const base = config.base_dir === undefined ? dirname(main) : resolve(folder, config.base_dir);
  const matchers = matchersOf(config.rules);
  const assets = resolve(folder, config.assets?.directory ?? main);
  const kinds =
    (config.find_additional_modules ?? config.no_bundle) ? modulesIn(base, matchers, assets) : new Map();
  kinds.delete(relative(base, main));
  if (isAsItLies) kinds.set(relative(base, main), "esModule");

  const inputs = new Set(kinds.keys().map((name) => join(base, name)));
  const bundleFor = (engine: Engine): Promise<Bundle> =>
    bundle(root, entryOf(specifierOf(root, main), isServiceWorker), engine, {
      ...optionsOf(source, engine),
      prefersPackages: engine === "workerd" && flags.includes("no_nodejs_compat_v2"),
      plugins: [
        adapter(engine),
        ...(engine === "workerd" ? [leftApart(base, kinds)] : []),
        aliases(folder, config.alias),
        ruledModules(root, matchers, inputs),
      ],
    });
  const [workerd, node] = await Promise.all([bundleFor("workerd"), source.needsNode && bundleFor("node")]);
  for (const input of workerd.inputs) inputs.add(input);
  if (workerd.errors.length > 0)
    return { bytes: undefined, log: workerd.errors.map((it) => describe("error", it)), inputs };

  const modules = new Map<string, Module>([[ADAPTER, { kind: "esModule", bytes: adapterFor("workerd") }]]);
  for (const [name, kind] of kinds) modules.set(checkedName(name), moduleAt(base, name, kind));
  const files = new Map(workerd.files);
  const listed = [...modules].map(([name, { kind, bytes }]) => {
    const file = `module-${sha256(bytes).slice(0, 32)}`;
    files.set(file, bytes);
    return { name, kind, file };
  });
  const unsupported = unsupportedOf(node);
  if (node && !unsupported.node) for (const [name, bytes] of node.files) files.set(name, bytes);
  if (files.size >= LIMITS.artifactFiles)
    throw new LoamsError("VALIDATION_ERROR", `it has more than ${LIMITS.artifactFiles} modules; bundle them`);
  return {
    bytes: packArtifact(
      indexWith({ compatibilityDate, unsupported, worker: { flags, modules: listed } }),
      files,
    ),
    log: workerd.warnings.map((it) => describe("warning", it)),
    lacking: lackingIn(files),
    setsAlarms: files
      .values()
      .some(({ buffer, byteOffset, length }) => Buffer.from(buffer, byteOffset, length).includes("setAlarm")),
    inputs,
  };
}

/** A script that a bundler has written is full of `module.exports`, so only a parser can tell of one that listens. */
async function isInOlderSyntax(main: string): Promise<boolean> {
  const text = readFileSync(main, "utf8");
  if (!HAS_EXPORT.test(text)) return true;
  if (!LISTENS.test(text)) return false;
  const options = { loader: LOADERS, metafile: true, write: false, logLevel: "silent" } as const;
  // What does not parse is reported when it is bundled.
  const parsed = await build({ entryPoints: [main], ...options }).catch(() => undefined);
  return Object.values(parsed?.metafile.outputs ?? {}).some((it) => !it.exports.includes("default"));
}

function entryOf(main: string, isServiceWorker: boolean): Entry {
  const adapter = JSON.stringify(`./${ADAPTER}`);
  if (isServiceWorker) {
    return {
      source: `import { handler } from "loams:events"; import ${main}; export default handler();`,
      modules: new Map([
        ["events", `import { asServiceWorker } from ${adapter}; export const handler = asServiceWorker();`],
      ]),
    };
  }
  const lines = [
    `import { adapt } from ${adapter};`,
    `import * as worker from ${main};`,
    `export * from ${main};`,
  ];
  return { source: [...lines, "export default adapt(worker);"].join("\n") };
}

function optionsOf({ folder, config }: WorkerSource, engine: Engine): BuildOptions {
  const modes = ["", "global.", "globalThis."].map((it) => [`${it}process.env.NODE_ENV`, '"production"']);
  const agent = engine === "workerd" ? [["navigator.userAgent", '"Cloudflare-Workers"']] : [];
  return {
    conditions: ["workerd", "worker", ...(engine === "workerd" ? ["browser"] : [])],
    define: { ...Object.fromEntries([...modes, ...agent]), ...config.define },
    loader: LOADERS,
    keepNames: config.keep_names,
    minify: config.minify,
    jsxFactory: config.jsx_factory,
    jsxFragment: config.jsx_fragment,
    tsconfig: config.tsconfig && resolve(folder, config.tsconfig),
    // What a framework has written is full of these, on paths that never run.
    logOverride: {},
  };
}

function adapterFor(engine: Engine): Buffer {
  return readFileSync(new URL(import.meta.resolve(`#package/dist/bootstrap/workers/${engine}.mjs`)));
}

/** workerd loads it as a module of its own, before any of the Worker's. Node's bundle holds it. */
function adapter(engine: Engine): Plugin {
  return {
    name: "adapter",
    setup(build) {
      build.onResolve({ filter: /^(?:cloudflare:workers|\.\/_loams-worker\.mjs)$/ }, () =>
        engine === "workerd"
          ? { path: `./${ADAPTER}`, external: true }
          : { path: ADAPTER, namespace: "adapter" },
      );
      build.onLoad({ filter: /./, namespace: "adapter" }, () => ({ contents: adapterFor(engine) }));
    },
  };
}

/** A module that workerd is given apart must not be in the bundle too, or its state would be there twice. */
function leftApart(base: string, kinds: ReadonlyMap<string, Matcher["kind"]>): Plugin {
  return {
    name: "left-apart",
    setup(build) {
      if (kinds.size === 0) return;
      build.onResolve({ filter: /^\.\.?\// }, ({ path, resolveDir }) => {
        const name = relative(base, resolve(resolveDir, path));
        return kinds.has(name) ? { path: `./${name}`, external: true } : undefined;
      });
    },
  };
}

/** Unlike esbuild's own, an alias is for that one specifier, and not for the paths beneath it. */
function aliases(folder: string, table: Record<string, string>): Plugin {
  const targets = new Map(Object.entries(table));
  return {
    name: "aliases",
    setup(build) {
      if (targets.size === 0) return;
      build.onResolve({ filter: /./ }, ({ path, pluginData }) => {
        const target = isNested(pluginData) ? undefined : targets.get(path);
        return target === undefined ? undefined : resolveAsUsual(build, target, folder);
      });
    },
  };
}

function checkedName(name: string): string {
  const isTaken = name === BUNDLE.workerd || /^_(?:loams|workerd)-/.test(name);
  if (isTaken)
    throw new LoamsError("VALIDATION_ERROR", `${name} is the name of one of Loams's modules; rename it`);
  if (name.startsWith("../")) throw new LoamsError("VALIDATION_ERROR", "main must lie beneath base_dir");
  return name;
}

/** workerd's own `waitUntil` would keep work alive without the node knowing of it, so a module gets the adapter's. */
function moduleAt(base: string, name: string, kind: ModuleKind): Module {
  const bytes = readFileSync(join(base, name));
  if (kind !== "esModule" || !bytes.includes("waitUntil") || !bytes.includes("cloudflare:workers"))
    return { kind, bytes };
  const specifier = `./${relative(dirname(name), ADAPTER)}`;
  return { kind, bytes: Buffer.from(bytes.toString().replace(WORKERS_IMPORT, `$1${specifier}$1`)) };
}

function unsupportedOf(node: Bundle | false): ArtifactIndex["unsupported"] {
  if (!node) return { node: "it was built for workerd alone, since its manifest names no other runner" };
  const [obstacle] = node.errors;
  return obstacle ? { node: `${placeOf(obstacle)}${obstacle.text}`.slice(0, 1000) } : {};
}
