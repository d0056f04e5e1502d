/** Writes `dist/`: the host code as JavaScript, the bootstrap as bundles, and the manifest's JSON Schema. */
import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { type BuildOptions, build, type Plugin } from "esbuild";
import { z } from "zod";
import { BUNDLE } from "../model/artifact.ts";
import { BOOTSTRAP } from "../model/instance-protocol.ts";
import { Manifest } from "../model/manifest.ts";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });

const tsc = fileURLToPath(import.meta.resolve("typescript/bin/tsc"));
execFileSync(process.execPath, [tsc, "-p", "tsconfig.build.json"], { stdio: "inherit" });

/** The entry stays apart from the runtime and the app, since imports are all that orders their loading. */
const siblings: Plugin = {
  name: "siblings",
  setup({ onResolve }) {
    onResolve({ filter: /^loams:app$/ }, () => ({ path: `./${BUNDLE.workerd}`, external: true }));
    onResolve({ filter: /^\.\/runtime\.ts$/ }, () => ({
      path: `./${BOOTSTRAP.workerdRuntime}`,
      external: true,
    }));
  },
};

/** undici is CommonJS, and requires Node's own modules. */
const withRequire: BuildOptions = { banner: { js: "const require = process.getBuiltinModule;" } };

const bundles: [source: string, name: string, options: BuildOptions][] = [
  ["workerd/entry.ts", BOOTSTRAP.workerdEntry, { plugins: [siblings] }],
  ["workerd/runtime.ts", BOOTSTRAP.workerdRuntime, {}],
  ["node/main.ts", BOOTSTRAP.nodeMain, withRequire],
  ["node/locate-spin.ts", BOOTSTRAP.locateSpin, {}],
];
for (const [source, name, options] of bundles) {
  const paths = { entryPoints: [`bootstrap/${source}`], outfile: `dist/bootstrap/${name}` };
  await build({ ...paths, bundle: true, format: "esm", platform: "node", target: "es2024", ...options });
}

const schema = z.toJSONSchema(Manifest, { io: "input", target: "draft-7" });
writeFileSync("dist/loams.schema.json", `${JSON.stringify({ title: "loams.toml", ...schema }, null, 2)}\n`);
