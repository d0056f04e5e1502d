/** Bundles the CLI. Finding and reading its thousand modules one by one would take most of a command's start. */
import { writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build, type Plugin } from "esbuild";
import { licencesOf } from "./licences.ts";

const FOLDER = "dist/cli/bundle";

/** Those that every server loads. They go in with all that they import, and any other package stays where npm put it. */
const HELD = [
  ...["@bufbuild/protobuf", "@hono/node-server", "@hono/zod-openapi", "commander", "croner"],
  ...["fastest-levenshtein", "fflate", "fresh", "hono", "http-cache-semantics", "ignore", "ipaddr.js"],
  ...["jsonc-parser", "kysely", "lru-cache", "mime", "negotiator", "prom-client", "range-parser"],
  ...["smol-toml", "tar-stream", "undici", "yaml", "zod"],
  // Only Knative needs this one, but its thousand modules would double that server's start.
  "@kubernetes/client-node",
];

/** Each is started by its name, from the folder of the code that starts it. */
const THREADS = [
  "runners/logs/source-map-worker.ts",
  "services/identity/biscuit-worker.ts",
  "store/sqlite-worker.ts",
];

/** Each stays a module of its own. Tests set a server's time through the one, and the other must run only once. */
const APART = ["model/clock.ts", "cli/chunk-lookup.ts"];

const ALWAYS_LOADED = /\/(?:node_modules\/commander\/.*|cli\/terminal\.ts|server\/version\.ts)$/;

const PACKAGE_NAME = /^(?:@[^/]+\/)?[^/]+/;

const leftOut: Plugin = {
  name: "left-out",
  setup({ onResolve }) {
    onResolve({ filter: /^[@a-z]/ }, ({ path, importer, kind }) => {
      const isHeld = importer.includes("/node_modules/") || HELD.includes(PACKAGE_NAME.exec(path)?.[0] ?? "");
      // Of a CommonJS package, that would give only a default export.
      if (kind === "dynamic-import" && HELD.includes(path))
        return {
          errors: [{ text: `Import ${path} statically, in a module that is loaded when it is needed` }],
        };
      return isHeld ? undefined : { path, external: true };
    });
  },
};

/**
 * To import one of Node's modules is to call all its getters: `process` opens stdin, `fs` loads its streams and promises.
 * The code that every command loads requires them instead, which calls none.
 */
const unopened: Plugin = {
  name: "unopened",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:/ }, ({ path, importer }) =>
      ALWAYS_LOADED.test(importer) ? { path, namespace: "required" } : undefined,
    );
    onLoad({ filter: /./, namespace: "required" }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule("${path}");`,
    }));
  },
};

export async function bundleCli(): Promise<void> {
  const { metafile } = await build({
    entryPoints: ["cli/main.ts", ...THREADS, ...APART].map((it) => ({
      in: `./${it}`,
      out: basename(it, ".ts"),
    })),
    outdir: FOLDER,
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node24",
    // The build that Node would take hides its imports from a bundler.
    alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
    metafile: true,
    banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
    plugins: [unopened, leftOut],
  });
  writeFileSync(join(FOLDER, "LICENSES.txt"), licencesOf(metafile));
}
