/** The two zips: a function's, which holds only its own code, and the layer's. */

import { readdir, readFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { Readable } from "node:stream";
import { fileURLToPath } from "node:url";
import { APP_ENV } from "../../model/app.ts";
import { type Artifact, BUNDLE } from "../../model/artifact.ts";
import { sha256 } from "../../model/digest.ts";
import {
  type AppConfig,
  CONFIG_FILE,
  type Config,
  type FunctionConfig,
  LAMBDA_LIMITS,
  TREE_FOLDER,
} from "../../model/lambda-protocol.ts";
import { KIB } from "../../model/limits.ts";
import type { Revision } from "../../model/revision.ts";
import { readTree, type TreeEntry } from "../../model/tree.ts";
import { varsOf } from "../../model/workers/protocol.ts";
import { type NodeApp, nodeAppIn } from "./app.ts";
import type { LayerNode } from "./layer-node.ts";
import { zipOf } from "./zip.ts";

const LAYER_FOLDER = fileURLToPath(import.meta.resolve("#package/dist/bootstrap/layer"));
const NODE_FILE = "loams/node";
const EXECUTABLES = ["bootstrap", NODE_FILE];
/** Of all that an app's configuration holds beyond a function's. */
const MOST_START_BYTES = 16 * KIB;

type Files = [name: string, bytes: Uint8Array][];

export function functionZip(revision: Revision, artifact: Artifact): Promise<Uint8Array<ArrayBuffer>> {
  const app = nodeAppIn(artifact);
  if (app) return zipOf(appEntries(app, revision));
  const config: FunctionConfig = { ...configOf(revision), bundle: BUNDLE.node };
  const code = [...artifact.files].filter(([name]) => name !== BUNDLE.workerd && !name.endsWith(".map"));
  return zipOf([...code.map(([name, bytes]) => fileOf(name, bytes)), jsonOf(CONFIG_FILE, config)]);
}

async function* appEntries({ start, tree }: NodeApp, revision: Revision): AsyncGenerator<TreeEntry> {
  const config: AppConfig = { ...configOf(revision), ...start, vars: { ...APP_ENV, ...revision.vars } };
  yield jsonOf(CONFIG_FILE, config);
  // Ends Node's search for the app's module type, which in the local Lambda would go on up the server's folders.
  yield jsonOf("package.json", {});
  yield { type: "folder", path: TREE_FOLDER };
  for await (const entry of readTree(tree)) yield { ...entry, path: `${TREE_FOLDER}/${entry.path}` };
}

function configOf(revision: Revision): Config {
  const { id, function: name, network, limits, secrets, kv, buckets } = revision;
  const vars = varsOf(revision);
  return { revisionId: id, name, vars, allow: network.allow, cpuMs: limits.cpu_ms, secrets, kv, buckets };
}

export interface Layer {
  /** Of all that it holds. It is known without Node's bytes, which are fetched only to publish. */
  digest: string;
  zip(): Promise<Uint8Array>;
}

async function layerFiles(): Promise<Files> {
  const entries = await readdir(LAYER_FOLDER, { recursive: true, withFileTypes: true });
  const paths = entries.filter((it) => it.isFile()).map((it) => join(it.parentPath, it.name));
  return Promise.all(paths.sort().map(async (path) => [relative(LAYER_FOLDER, path), await readFile(path)]));
}

/** What Lambda's limit leaves for an app's own files. */
export async function roomBeside(node: LayerNode, revision: Revision): Promise<number> {
  const layerBytes = (await layerFiles()).reduce((sum, [, bytes]) => sum + bytes.length, await node.size());
  const configBytes = Buffer.byteLength(JSON.stringify(configOf(revision))) + MOST_START_BYTES;
  return LAMBDA_LIMITS.unzippedBytes - layerBytes - configBytes;
}

export async function layerWith(node: LayerNode): Promise<Layer> {
  const files = await layerFiles();
  return {
    digest: sha256([await node.digest(), ...files.map(([, bytes]) => sha256(bytes))].join()),
    async zip() {
      const all: Files = [...files, [NODE_FILE, await node.bytes()]];
      return zipOf(all.map(([name, bytes]) => fileOf(name, bytes, EXECUTABLES.includes(name))));
    },
  };
}

function jsonOf(path: string, value: object): TreeEntry {
  return fileOf(path, Buffer.from(JSON.stringify(value)));
}

function fileOf(path: string, bytes: Uint8Array, isExecutable = false): TreeEntry {
  return { type: "file", path, size: bytes.length, isExecutable, content: Readable.from([bytes]) };
}
