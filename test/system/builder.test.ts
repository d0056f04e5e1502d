import { describe, expect, test } from "vitest";
import { buildProject } from "../../builder/build.ts";
import { loadProject } from "../../builder/project.ts";
import { unpackArtifact } from "../../model/artifact.ts";
import { scratch, write } from "../support/cleanup.ts";
import { get } from "../support/http.ts";
import { ADD_WASM, project, serve } from "../support/loams.ts";

const SOURCE = `
  import { Hono } from "hono";
  import legacy from "legacy";
  import wasm from "./add.wasm";
  const { add } = new WebAssembly.Instance(wasm).exports;
  export const NAME = "workerd takes no string as an export of its main module";
  export default new Hono().get("/", (c) => c.json({ legacy, sum: add(2, 3) }));`;
const FILES = {
  "src/add.wasm": ADD_WASM,
  "node_modules/legacy/index.js":
    'module.exports = require("node:path").join("a", typeof require("os").EOL);',
};

function folderWith(functions, files = FILES) {
  const folder = project("shop", functions);
  write(folder, files);
  return folder;
}
const build = (folder) => buildProject(loadProject(folder));

test("a Hono app with a CommonJS dependency and a .wasm import runs on both engines", async () => {
  const server = await serve({ args: ["--allow-unsandboxed"] });
  const urls = await server.deploy(
    folderWith({ workerd: { source: SOURCE }, node: { source: SOURCE, runner: "process" } }),
  );
  for (const url of [urls.workerd, urls.node])
    expect((await get(url)).json).toEqual({ legacy: "a/string", sum: 5 });
});

test("the same sources give the same version in any folder, and hold no path of it", async () => {
  const folders = [1, 2].map(() => folderWith({ app: { source: SOURCE } }));
  const [first, second] = await Promise.all(folders.map(build));
  expect(second.snapshot).toEqual(first.snapshot);
  const [bytes] = first.artifacts.values();
  expect(Buffer.from(bytes).includes(scratch().replace(/[^/]+$/, ""))).toBe(false);
  expect(unpackArtifact(bytes).digest).toBe(first.snapshot.functions[0].version);

  write(folders[1], { "node_modules/legacy/index.js": "module.exports = 1;" });
  expect((await build(folders[1])).snapshot).not.toEqual(first.snapshot);
});

describe("a build says which file", () => {
  test.each([
    [
      "requires a variable",
      "export default require(globalThis.name);",
      {},
      /src\/app\.ts:1:\d+: error: require\(\) of a computed name/,
    ],
    [
      "loads a native addon",
      'export { default } from "fast";',
      {
        "node_modules/fast/index.js": 'module.exports = require("./a.node");',
        "node_modules/fast/a.node": "",
      },
      /node_modules\/fast\/a\.node is a native addon/,
    ],
    [
      "lacks a package",
      'export { default } from "absent";',
      {},
      /src\/app\.ts:1:\d+: .*"absent".*npm install/,
    ],
  ])("%s", async (_what, source, files, message) => {
    await expect(build(folderWith({ app: { source } }, files))).rejects.toThrow(message);
  });
});
