/** A Wrangler config's module rules: which files are modules of which kind. */
import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import type { Plugin } from "esbuild";
import { LoamsError } from "../../model/errors.ts";
import { LIMITS } from "../../model/limits.ts";
import type { Rule } from "../../model/workers/config.ts";
import type { ModuleKind } from "../../model/workers/worker.ts";
import { isNested, resolveAsUsual } from "../plugins.ts";

const DEFAULT_RULES: Rule[] = [
  { type: "Text", globs: ["**/*.txt", "**/*.html", "**/*.sql"] },
  { type: "Data", globs: ["**/*.bin"] },
  { type: "CompiledWasm", globs: ["**/*.wasm"] },
];

const KINDS: Record<Rule["type"], ModuleKind> = {
  ESModule: "esModule",
  CommonJS: "commonJsModule",
  Text: "text",
  Data: "data",
  CompiledWasm: "wasm",
};

export interface Matcher {
  kind: ModuleKind;
  /** For a file's path from `base_dir`. */
  pattern: RegExp;
  /** For what an import names. As in Wrangler, `*` there matches `/` too. */
  specifier: RegExp;
}

/** A rule hides the later ones of its type, defaults included, unless it falls through. */
export function matchersOf(rules: readonly Rule[]): Matcher[] {
  const all = [...rules, ...DEFAULT_RULES];
  return all
    .filter(({ type }, i) => all.slice(0, i).every((it) => it.type !== type || it.fallthrough))
    .flatMap(({ type, globs }) =>
      globs.map((glob) => ({
        kind: KINDS[type],
        pattern: patternOf(glob, "[^/]*"),
        specifier: patternOf(glob, ".*"),
      })),
    );
}

/** It must suit esbuild's filters too, and match names that start with a dot, which `path.matchesGlob` does not. */
function patternOf(glob: string, star: string): RegExp {
  const wild: Record<string, string> = { "**/": "(?:.*/)?", "**": ".*", "*": star };
  const source = glob
    .replace(/^\.\//, "")
    .replace(/\*\*\/?|[^\w/]/g, (it) => wild[it] ?? it.replace(/[!-~]/, "\\$&"));
  return new RegExp(`^(?:\\./)?${source}$`);
}

/** The files beneath a folder that a rule matches, by their paths from there. */
export function modulesIn(
  top: string,
  matchers: readonly Matcher[],
  skipped: string,
): Map<string, ModuleKind> {
  const found = new Map<string, ModuleKind>();
  let count = 0;
  const walk = (folder: string): void => {
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      const path = join(folder, entry.name);
      if (++count > LIMITS.appFiles)
        throw new LoamsError(
          "VALIDATION_ERROR",
          `base_dir has more than ${LIMITS.appFiles} files; narrow it`,
        );
      const name = relative(top, path);
      const kind = matchers.find(({ pattern }) => pattern.test(name))?.kind;
      if (path === skipped || /^\.(?:git|wrangler|loams)$/.test(entry.name)) continue;
      if (entry.isDirectory()) walk(path);
      else if (kind && entry.isFile()) found.set(name, kind);
    }
  };
  walk(top);
  return new Map([...found].sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Puts the files that are imported as text or as data into the bundle. Their paths go into `inputs`. */
export function ruledModules(root: string, matchers: readonly Matcher[], inputs: Set<string>): Plugin {
  return {
    name: "ruled-modules",
    setup(build) {
      build.onResolve({ filter: /./, namespace: "data" }, ({ path }) => ({ path, namespace: "bytes" }));
      for (const { kind, specifier } of matchers.filter((it) => it.kind === "text" || it.kind === "data")) {
        build.onResolve({ filter: specifier }, async ({ path, resolveDir, pluginData }) => {
          if (isNested(pluginData)) return undefined;
          const found = await resolveAsUsual(build, path, resolveDir);
          if (found.errors.length > 0) return { errors: found.errors };
          inputs.add(found.path);
          return { path: relative(root, found.path), namespace: kind };
        });
      }
      const bytesOf = (path: string): Buffer => readFileSync(join(root, path));
      build.onLoad({ filter: /./, namespace: "text" }, ({ path }) => ({
        contents: bytesOf(path),
        loader: "text",
      }));
      build.onLoad({ filter: /./, namespace: "bytes" }, ({ path }) => ({
        contents: bytesOf(path),
        loader: "binary",
      }));
      build.onLoad({ filter: /./, namespace: "data" }, ({ path }) => ({
        contents: `import bytes from ${JSON.stringify(path)}; export default bytes.buffer;`,
      }));
    },
  };
}
