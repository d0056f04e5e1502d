/** Builds an `http-port` app: its files as they are, and the way to start it. */
import { realpathSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { type Start, TREE_FILE } from "../model/app.ts";
import { indexWith, packArtifact } from "../model/artifact.ts";
import { type Entry, readEntry } from "./app-entry.ts";
import { AppFiles, isWithin } from "./app-files.ts";
import { packagesOf } from "./app-packages.ts";
import type { Builder } from "./function-build.ts";
import { packTree } from "./tree.ts";

const NO_ENTRY: Entry = {
  path: "",
  listens: false,
  imports: [],
  log: [],
  hasErrors: false,
  inputs: new Set(),
};

export const buildApp: Builder = async (
  { root },
  _name,
  { entry: entryPath, command, image, protocol: spoken = "http1", dir = "." },
) => {
  const protocol = spoken === "dapr-grpc" ? "h2c" : spoken;
  if (entryPath === undefined && command === undefined)
    return {
      bytes: packArtifact(indexWith({ app: { protocol, image } }), new Map()),
      log: [],
      inputs: new Set(),
    };

  const folder = realpathSync(resolve(root, dir));
  const entry = entryPath === undefined ? NO_ENTRY : await readEntry(root, entryPath);
  const { inputs } = entry;
  if (entry.hasErrors) return { bytes: undefined, log: entry.log, inputs };

  const packages = packagesOf(folder, entry.imports);
  const files = new AppFiles(root, folder, packages.unneeded);
  for (const path of [...inputs, ...packages.needed]) files.add(path);
  if (entry.compiled) files.put(entry.path, entry.compiled);

  // What lies above the app, as in a monorepo, keeps its place, so that Node finds it in the same way.
  let top = folder;
  for (const path of files.items.keys()) while (!isWithin(top, path)) top = dirname(top);
  const items = new Map(files.items.entries().map(([path, item]) => [relative(top, path), item]));
  const cwd = relative(top, folder);
  const start: Start = command
    ? { cwd, command }
    : { cwd, entry: relative(folder, entry.path), listens: entry.listens };

  const tree = await packTree(items);
  const missing = packages.missing.map(
    (name) =>
      `warning: ${relative(root, join(folder, "package.json"))} needs ${name}, which is not installed; run \`npm install\``,
  );
  return {
    bytes: packArtifact(indexWith({ app: { protocol, start, image } }), new Map([[TREE_FILE, tree]])),
    log: [...entry.log, ...missing, ...files.warnings],
    inputs,
  };
};
