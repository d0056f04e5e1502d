/** How the bundler treats imports that are not plain JavaScript. */
import { readFile, stat } from "node:fs/promises";
import { isBuiltin } from "node:module";
import { join, relative } from "node:path";
import type { Plugin, PluginBuild, ResolveResult } from "esbuild";
import type { Engine } from "../model/artifact.ts";
import { sha256 } from "../model/digest.ts";
import { WAIT_UNTIL_KEY } from "../model/instance-protocol.ts";
import { LIMITS, MIB } from "../model/limits.ts";
import { ADAPTER_PARTS } from "../model/typed/protocol.ts";

/** Marks a resolution that a plugin started, so that it does not catch it again. */
const NESTED = Symbol("nested");
const AS_A_PACKAGE = Symbol("as a package");

export function isNested(pluginData: unknown): boolean {
  return pluginData === NESTED;
}

export function resolveAsUsual(build: PluginBuild, path: string, resolveDir: string): Promise<ResolveResult> {
  return build.resolve(path, { resolveDir, kind: "import-statement", pluginData: NESTED });
}

interface NodeSupport {
  mayLackGlobals: boolean;
  /** As in a browser, `events` is the package of that name, or what a `browser` field makes of it, if there is one. */
  prefersPackages: boolean;
}

/** An ES module has no `require`, so CommonJS code gets Node's modules through a shim. */
export function engineModules(engine: Engine, { mayLackGlobals, prefersPackages }: NodeSupport): Plugin {
  const prelude = mayLackGlobals ? 'import process from "node:process";' : "";
  return {
    name: "engine-modules",
    setup(build) {
      build.onResolve({ filter: /^cloudflare:/ }, ({ path, namespace }) => {
        if (engine !== "workerd") return { errors: [{ text: `only workerd has ${path}` }] };
        const isWrapped = path === "cloudflare:workers" && namespace !== "workers";
        return isWrapped ? { path, namespace: "workers" } : { path, external: true };
      });
      // workerd's own `waitUntil` would keep work alive without the node knowing of it.
      build.onLoad({ filter: /./, namespace: "workers" }, () => ({
        contents: `export * from "cloudflare:workers";
          export const waitUntil = (work) => globalThis[Symbol.for("${WAIT_UNTIL_KEY}")](work);`,
      }));
      build.onResolve({ filter: /^(node:)?[a-z0-9_/]+$/ }, async ({ path, kind, resolveDir, pluginData }) => {
        if (!isBuiltin(path)) return undefined;
        const name = path.startsWith("node:") ? path : `node:${path}`;
        if (prefersPackages && name !== path) {
          if (pluginData === AS_A_PACKAGE) return undefined;
          const found = await build.resolve(path, { kind, resolveDir, pluginData: AS_A_PACKAGE });
          if (found.errors.length === 0) return undefined;
        }
        return kind === "require-call"
          ? { path: name, namespace: "builtin" }
          : { path: name, external: true };
      });
      build.onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
        contents: `${prelude}module.exports = process.getBuiltinModule(${JSON.stringify(path)});`,
      }));
    },
  };
}

/** An imported `.wasm` file is a compiled `WebAssembly.Module`, as in Workers. Its bytes go into `files`. */
export function wasmModules(engine: Engine, files: Map<string, Uint8Array>, inputs: Set<string>): Plugin {
  return {
    name: "wasm-modules",
    setup(build) {
      build.onResolve(
        { filter: /\.wasm(\?module)?$/ },
        async ({ path, namespace, resolveDir, pluginData }) => {
          if (isNested(pluginData)) return undefined;
          if (namespace === "wasm") return { path, external: true };
          const found = await resolveAsUsual(build, path.replace(/\?module$/, ""), resolveDir);
          if (found.errors.length > 0) return { errors: found.errors };
          const bytes = await readFile(found.path);
          const name = `${sha256(bytes).slice(0, 16)}.wasm`;
          files.set(name, bytes);
          inputs.add(found.path);
          return { path: name, namespace: "wasm" };
        },
      );
      build.onLoad({ filter: /./, namespace: "wasm" }, ({ path }) => ({
        contents:
          engine === "workerd"
            ? `export { default } from "./${path}";`
            : `import { readFileSync } from "node:fs";
               export default new WebAssembly.Module(readFileSync(new URL("./${path}", import.meta.url)));`,
      }));
    },
  };
}

export function refuseAddons(root: string): Plugin {
  return {
    name: "refuse-addons",
    setup(build) {
      build.onLoad({ filter: /\.node$/ }, ({ path }) => {
        const advice = "use a JavaScript or WebAssembly build of that package";
        return {
          errors: [
            {
              text: `${relative(root, path)} is a native addon, which a fetch function can't load; ${advice}`,
            },
          ],
        };
      });
    },
  };
}

/** esbuild would need ten times such a file's size, only for the artifact to be refused. */
export function refuseHugeFiles(root: string): Plugin {
  return {
    name: "refuse-huge-files",
    setup(build) {
      build.onLoad({ filter: /\.(?:bin|html|sql|txt)$/, namespace: "file" }, async ({ path }) => {
        if ((await stat(path)).size <= LIMITS.artifactBytes) return undefined;
        const limit = `the limit of ${LIMITS.artifactBytes / MIB} MiB for a whole function`;
        return { errors: [{ text: `${relative(root, path)} is over ${limit}; keep it in a bucket` }] };
      });
    },
  };
}

export const SDK = "loams-functions/sdk";

/** The parts of a typed function's adapter, generated modules, and the SDK if the project has not installed it. */
export function ownModules(generated: ReadonlyMap<string, string> = new Map()): Plugin {
  return {
    name: "own-modules",
    setup(build) {
      build.onResolve({ filter: /^loams:/ }, ({ path }) => {
        const name = path.slice("loams:".length);
        const isKnown = generated.has(name) || ADAPTER_PARTS.some((part) => part === name);
        return isKnown ? { path: name, namespace: "loams" } : undefined;
      });
      build.onResolve({ filter: /^loams-functions\/sdk$/ }, async ({ resolveDir, pluginData }) => {
        if (isNested(pluginData)) return undefined;
        const isInstalled = (await resolveAsUsual(build, SDK, resolveDir)).errors.length === 0;
        return isInstalled ? undefined : { path: "sdk", namespace: "loams" };
      });
      build.onLoad({ filter: /./, namespace: "loams" }, async ({ path }) => ({
        contents:
          generated.get(path) ??
          (await readFile(new URL(import.meta.resolve(`#package/dist/bootstrap/typed/${path}.mjs`)))),
      }));
    },
  };
}

export const LENT_PACKAGES = ["hono", "zod", "@resonatehq/sdk"];

/** Lets a new project run before its first `npm install`. */
export function lendPackages(borrowed: Set<string>): Plugin {
  const filter = new RegExp(`^(${LENT_PACKAGES.join("|")})(?:/|$)`);
  return {
    name: "lend-packages",
    setup(build) {
      build.onResolve({ filter }, async ({ path, resolveDir, pluginData }) => {
        const [, name] = filter.exec(path) ?? [];
        if (isNested(pluginData) || !name) return undefined;
        if ((await resolveAsUsual(build, name, resolveDir)).errors.length === 0) return undefined;
        borrowed.add(name);
        return resolveAsUsual(build, path, import.meta.dirname);
      });
    },
  };
}

/** Resonate's SDK does not say that its modules only define things, so its network code would load at each start. */
export function pureResonate(): Plugin {
  return {
    name: "pure-resonate",
    setup(build) {
      build.onResolve({ filter: /^\.\.?\/.*\.js$/ }, ({ path, importer, resolveDir }) =>
        importer.includes("/node_modules/@resonatehq/sdk/")
          ? { path: join(resolveDir, path), sideEffects: false }
          : undefined,
      );
    },
  };
}
