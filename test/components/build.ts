/** Builds the tests' components from source, outside the checkout. Run alone, it prints the path of the one named. */
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { CACHE, make } from "../frameworks/cache.ts";
import { OFFLINE } from "../frameworks/install.ts";
import { ROOT } from "../support/machine.ts";

export const FOLDER = join(dirname(CACHE), "components");
const TOOLCHAINS = join(FOLDER, "toolchains");
const WASI = join(TOOLCHAINS, "node_modules/@bytecodealliance/jco/lib/wit/builtin/0.2.12");
const WITH_WASI = `mkdir wit && mv app.wit wit && cp -r ${WASI} wit/deps`;
const ESBUILD = join(ROOT, "node_modules/.bin");

const read = (path: string): Buffer => readFileSync(join(ROOT, path));
const filesAt = (folder: string, ...names: string[]): [string, Buffer][] =>
  names.map((name) => [name, read(join(folder, name))]);

/** The lock file is of the example's package.json. */
const PINS = [
  ...filesAt("examples/wasm", "package.json"),
  ...filesAt("test/components", "package-lock.json", "requirements.txt"),
];

const RECIPES = {
  js: {
    files: [
      ...filesAt("test/components/js", "app.js", "app.wit"),
      ["fixture.ts", read("test/fixtures/app.ts")],
    ],
    command:
      "esbuild app.js --bundle --format=esm '--external:wasi:*' --outfile=bundle.js && jco componentize bundle.js --wit app.wit --out app.wasm",
  },
  py: {
    files: filesAt("test/components/py", "app.py", "app.wit"),
    command: `${WITH_WASI} && componentize-py -d wit -w app componentize app -o app.wasm`,
  },
  bare: {
    files: filesAt("test/components/bare", "app.wat", "app.wit"),
    command: `${WITH_WASI} && jco parse app.wat -o core.wasm && jco embed core.wasm --wit wit -o typed.wasm && jco new typed.wasm -o app.wasm`,
  },
  example: {
    files: filesAt("examples/wasm", "loams.toml", "src/app.js", "wit/app.wit"),
    command: "npm run build",
  },
};

/** Returns the path of `app.wasm`. */
export async function build(name) {
  const env = { ...process.env, ...OFFLINE };
  await make({
    folder: TOOLCHAINS,
    files: new Map(PINS),
    env,
    command:
      "npm ci --prefix . --no-audit --no-fund && /usr/bin/python3 -m venv py && py/bin/pip install -qr requirements.txt",
  });
  const { files, command } = RECIPES[name];
  const PATH = [join(TOOLCHAINS, "node_modules/.bin"), join(TOOLCHAINS, "py/bin"), ESBUILD, env.PATH].join(
    ":",
  );
  await make({
    folder: join(FOLDER, name),
    files: new Map([...PINS, ...files]),
    command,
    env: { ...env, PATH },
  });
  return join(FOLDER, name, "app.wasm");
}

/** For components in the text format. */
export const JCO = join(TOOLCHAINS, "node_modules/@bytecodealliance/jco/dist/api.js");

if (import.meta.main) console.log(await build(process.argv[2]));
