/** Reads a Node app's own modules. JavaScript runs as it is; TypeScript is compiled into one module beside the entry. */
import { readFileSync, realpathSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, resolve } from "node:path";
import { build } from "esbuild";
import { isBuildFailure } from "./bundle.ts";
import { describe } from "./function-build.ts";

/** What code written for CommonJS expects. They are globals, so that a module may still declare its own. */
const COMMON_JS = `globalThis.require = process.getBuiltinModule("node:module").createRequire(import.meta.url);
Object.assign(globalThis, { __dirname: import.meta.dirname, __filename: import.meta.filename });`;

export interface Entry {
  /** The absolute path of the module to run. */
  path: string;
  compiled?: Uint8Array | undefined;
  listens: boolean;
  /** The packages that the app's own modules name, and from which folder. */
  imports: { name: string; from: string }[];
  inputs: Set<string>;
  log: string[];
  hasErrors: boolean;
}

export async function readEntry(root: string, entry: string): Promise<Entry> {
  const source = realpathSync(resolve(root, entry));
  const needsCompiling = /\.[cm]?tsx?$|\.jsx$/.test(source);
  const path = needsCompiling ? `${source}.mjs` : source;
  const result: Entry = {
    path,
    listens: false,
    imports: [],
    inputs: new Set([source]),
    log: [],
    hasErrors: false,
  };
  try {
    const { outputFiles, metafile } = await build({
      absWorkingDir: root,
      entryPoints: [source],
      outfile: `${source}.mjs`,
      bundle: true,
      packages: "external",
      platform: "node",
      format: "esm",
      target: "node24",
      banner: { js: COMMON_JS },
      loader: { "": "js", ".node": "empty" },
      sourcemap: "inline",
      sourcesContent: false,
      metafile: true,
      write: false,
      logLevel: "silent",
    });
    if (needsCompiling) result.compiled = outputFiles[0]?.contents;
    for (const [input, { imports }] of Object.entries(metafile.inputs)) {
      const file = resolve(root, input);
      if (input.includes("*")) continue;
      result.inputs.add(file);
      result.listens ||= /\blisten\b/.test(readFileSync(file, "utf8"));
      for (const { path: specifier, external } of imports) {
        const name = /^(?:@[^/]+\/)?[^./<][^/]*/.exec(specifier)?.[0];
        if (external && name && !isBuiltin(specifier)) result.imports.push({ name, from: dirname(file) });
      }
    }
  } catch (error) {
    if (!isBuildFailure(error)) throw error;
    // Node may take JavaScript that a bundler can't, so there it has the last word.
    if (!needsCompiling) return { ...result, listens: true };
    return { ...result, log: error.errors.map((it) => describe("error", it)), hasErrors: true };
  }
  return result;
}
