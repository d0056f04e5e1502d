import { relative, resolve } from "node:path";
import { type BuildOptions, build, type Message } from "esbuild";
import { BUNDLE, type Engine } from "../model/artifact.ts";
import { MANIFEST_FILE } from "../model/manifest.ts";
import {
  engineModules,
  lendPackages,
  ownModules,
  pureResonate,
  refuseAddons,
  refuseHugeFiles,
  SDK,
  wasmModules,
} from "./plugins.ts";

const DYNAMIC_REQUIRE = "unsupported-require-call";

const BY_ENGINE: Record<Engine, BuildOptions> = {
  workerd: { platform: "browser", conditions: ["workerd", "worker"] },
  node: { platform: "node" },
};

/** A file, or generated source with the modules that it imports as `loams:NAME`. */
export type Entry = string | { source: string; modules?: ReadonlyMap<string, string> };

export interface Bundle {
  files: Map<string, Uint8Array>;
  /** The absolute paths of the files that went into it. */
  inputs: Set<string>;
  errors: Message[];
  warnings: Message[];
  exports: string[];
  /** The packages of which it uses the server's copy, for want of one in the project. */
  borrowed: Set<string>;
  /** Whether it imports more than types from the SDK, and so may have schemas in its code. */
  usesTyped: boolean;
}

/** How generated source imports a file of the project. */
export function specifierOf(root: string, path: string): string {
  return JSON.stringify(`./${relative(root, resolve(root, path))}`);
}

/**
 * Bundles a function for one engine. The bytes depend on the sources alone, not on where or when they are built.
 * `asWorker` replaces options, and its plugins come first.
 */
export async function bundle(
  root: string,
  entry: Entry,
  engine: Engine,
  asWorker?: BuildOptions & { prefersPackages: boolean },
): Promise<Bundle> {
  const { prefersPackages = false, ...replaced } = asWorker ?? {};
  const result: Bundle = {
    files: new Map(),
    inputs: new Set(),
    errors: [],
    warnings: [],
    exports: [],
    borrowed: new Set(),
    usesTyped: false,
  };
  try {
    const { outputFiles, metafile, warnings } = await build({
      ...BY_ENGINE[engine],
      absWorkingDir: root,
      ...(typeof entry === "string"
        ? { entryPoints: [resolve(root, entry)] }
        : { stdin: { contents: entry.source, resolveDir: root, sourcefile: MANIFEST_FILE } }),
      outfile: BUNDLE[engine],
      bundle: true,
      format: "esm",
      target: "es2024",
      define: { "process.env.NODE_ENV": '"production"' },
      loader: { ".txt": "text", ".html": "text", ".sql": "text", ".bin": "binary" },
      // Takes out the comments that hold paths. Names stay, for stack traces.
      minifyWhitespace: true,
      lineLimit: 200,
      legalComments: "eof",
      sourcemap: "external",
      sourcesContent: false,
      logLevel: "silent",
      logOverride: { [DYNAMIC_REQUIRE]: "warning", "unsupported-dynamic-import": "warning" },
      ...replaced,
      metafile: true,
      write: false,
      plugins: [
        ...(asWorker?.plugins ?? []),
        engineModules(engine, { mayLackGlobals: asWorker !== undefined, prefersPackages }),
        wasmModules(engine, result.files, result.inputs),
        refuseAddons(root),
        refuseHugeFiles(root),
        ownModules(typeof entry === "string" ? undefined : entry.modules),
        lendPackages(result.borrowed),
        // It is asked about every relative import, which is slow, and a Worker has no `durable` module.
        ...(asWorker ? [] : [pureResonate()]),
      ],
    });
    for (const file of outputFiles) {
      if (file.path.endsWith(".mjs")) result.files.set(BUNDLE[engine], file.contents);
      if (file.path.endsWith(".mjs.map")) result.files.set(`${BUNDLE[engine]}.map`, portableMap(file.text));
    }
    for (const input of Object.keys(metafile.inputs)) result.inputs.add(resolve(root, input));
    result.usesTyped = Object.values(metafile.inputs).some(({ imports }) =>
      imports.some(({ original }) => original === SDK),
    );
    result.exports = Object.values(metafile.outputs).flatMap((output) => output.exports);
    for (const warning of warnings) sort(warning, result);
  } catch (error) {
    if (!isBuildFailure(error)) throw error;
    result.errors = error.errors;
  }
  return result;
}

/** A `require(variable)` fails when it runs. In a dependency it is often on a path that never does. */
function sort(warning: Message, { errors, warnings }: Bundle): void {
  if (warning.id !== DYNAMIC_REQUIRE) return void warnings.push(warning);
  const text =
    "require() of a computed name can't be bundled and fails when it runs; import the module by its name";
  (warning.location?.file.includes("node_modules/") ? warnings : errors).push({ ...warning, text });
}

/** Names each dependency's file from `node_modules` on, wherever that folder lies. */
function portableMap(text: string): Uint8Array {
  const map: { sources: string[] } = JSON.parse(text);
  const sources = map.sources.map((source) => source.replace(/^.*(?=node_modules\/)/, ""));
  return new TextEncoder().encode(JSON.stringify({ ...map, sources }));
}

export function isBuildFailure(error: unknown): error is { errors: Message[] } {
  return error instanceof Error && "errors" in error && Array.isArray(error.errors);
}
