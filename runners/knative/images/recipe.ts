/** What each kind of artifact adds to its base image. */
import { readFile } from "node:fs/promises";
import { posix } from "node:path";
import { fileURLToPath } from "node:url";
import { APP_MAIN, commandOf, type Start, TREE_FILE, TREE_ROOT } from "../../../model/app.ts";
import { type Artifact, BUNDLE } from "../../../model/artifact.ts";
import { DAPR_SIDECAR, PORT_SERVER } from "../../../model/port-server.ts";
import { unsupported } from "./failures.ts";
import { flatLayer, type Layer, treeLayer } from "./layers.ts";

/** Where Knative sends calls unless a Service names another port. */
export const IMAGE_PORT = 8080;

const BOOTSTRAP_FOLDER = "loams";

export interface Recipe {
  /** Names the base image. */
  program: string;
  entrypoint: string[];
  workingDir: string;
  layers(signal: AbortSignal): Promise<Layer[]>;
}

export function recipeOf({ index: { app, site, unsupported: obstacles }, files }: Artifact): Recipe {
  const tree = files.get(TREE_FILE);
  if (app?.start && tree) return appRecipe(app.start, tree);
  if (app || site) throw unsupported("This build has no program to put into an image");
  if (obstacles.node !== undefined) throw unsupported(`Knative can't run this build: ${obstacles.node}`);
  const code = [...files].filter(([name]) => !name.startsWith(BUNDLE.workerd));
  return {
    program: "node",
    entrypoint: ["node", `/${BOOTSTRAP_FOLDER}/${PORT_SERVER}`, BUNDLE.node],
    workingDir: `/${TREE_ROOT}`,
    layers: () => Promise.all([bootstrapLayer(PORT_SERVER), flatLayer(TREE_ROOT, code)]),
  };
}

/** It is the same for every app. Its young generation is small, since it only passes bytes on. */
export const SIDECAR_RECIPE: Recipe = {
  program: "node",
  entrypoint: ["node", "--max-semi-space-size=1", `/${BOOTSTRAP_FOLDER}/${DAPR_SIDECAR}`],
  workingDir: "/",
  layers: () => Promise.all([bootstrapLayer(DAPR_SIDECAR)]),
};

function appRecipe(start: Start, tree: Uint8Array): Recipe {
  const surroundings = { node: ["node"], bootstrapFolder: `/${BOOTSTRAP_FOLDER}`, port: IMAGE_PORT };
  const entrypoint = commandOf(start, surroundings);
  const bootstrap = "entry" in start ? [APP_MAIN] : [];
  return {
    program: posix.basename(entrypoint[0] ?? ""),
    entrypoint,
    workingDir: posix.join("/", TREE_ROOT, start.cwd),
    layers: (signal) => Promise.all([...bootstrap.map(bootstrapLayer), treeLayer(tree, signal)]),
  };
}

/** It comes before the function's own layer, so that a node unpacks it once for all functions. */
async function bootstrapLayer(name: string): Promise<Layer> {
  const bytes = await readFile(fileURLToPath(import.meta.resolve(`#package/dist/bootstrap/${name}`)));
  return flatLayer(BOOTSTRAP_FOLDER, [[name, bytes]]);
}
