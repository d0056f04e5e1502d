/** Reads a Node app's own modules. JavaScript runs as it is; TypeScript is compiled into one module beside the entry. */
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, resolve } from "node:path";
import { build } from "esbuild";
import { isBuildFailure } from "./bundle.ts";
import { describe } from "./function-build.ts";

/** What code written for CommonJS expects. They are globals, so that a module may still declare its own. */
const COMMON_JS = `globalThis.require = process.getBuiltinModule("node:module").createRequire(import.meta.url);
Object.assign(globalThis, { __dirname: import.meta.dirname, __filename: import.meta.filename });`;

const OWN_PLACE = /\b(?:__dirname|__filename|import\.meta\.(?:url|dirname|filename))\b/;
const COMPILE_IT = 'compile the app with tsc, and name its output, as in entry = "dist/main.js"';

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
  const isCommonJs = needsCompiling && /\brequire\.main\b/.test(readFileSync(source, "utf8"));
  const compiledPath = `${source}.${isCommonJs ? "cjs" : "mjs"}`;
  const path = needsCompiling ? compiledPath : source;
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
      outfile: compiledPath,
      bundle: true,
      packages: "external",
      platform: "node",
      ...(isCommonJs ? { format: "cjs" } : { format: "esm", banner: { js: COMMON_JS } }),
      target: "node24",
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
      const text = readFileSync(file, "utf8");
      result.listens ||= /\blisten\b/.test(text);
      if (needsCompiling && dirname(file) !== dirname(source) && OWN_PLACE.test(text))
        result.log.push(
          `${input}: warning: asks for its own folder, and gets the entry's; if that matters, ${COMPILE_IT}`,
        );
      if (needsCompiling && /^\s*@\w/m.test(text) && wantsDecoratorMetadata(root))
        return {
          ...result,
          log: [`${input}: error: its decorators need emitDecoratorMetadata; ${COMPILE_IT}`],
          hasErrors: true,
        };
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

/** Only TypeScript's own compiler knows the types that NestJS and TypeORM read at run time. */
function wantsDecoratorMetadata(root: string): boolean {
  const path = resolve(root, "tsconfig.json");
  return existsSync(path) && /^[^/\n]*"emitDecoratorMetadata"\s*:\s*true/m.test(readFileSync(path, "utf8"));
}
