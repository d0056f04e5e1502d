import { BUNDLE, indexWith, packArtifact } from "../model/artifact.ts";
import { type Bundle, bundle, type Entry } from "./bundle.ts";
import { entryWith, exportsOf } from "./durable.ts";
import { type Builder, describe, type FunctionBuild, placeOf } from "./function-build.ts";

const WORKERD_ONLY = /(?<=new )(?:HTMLRewriter|WebSocketPair|EventSource)\b/g;

export const buildFetch: Builder = async ({ root }, _name, { entry, durable }) => {
  if (durable === undefined) return buildEntry(root, entry ?? "");
  const built = await buildEntry(root, { source: entryWith(root, durable, entry) });
  return built.bytes ? { ...built, durable: await exportsOf(root, durable) } : built;
};

export async function buildEntry(root: string, entry: Entry): Promise<FunctionBuild & { workerd: Bundle }> {
  const [workerd, node] = await Promise.all([bundle(root, entry, "workerd"), bundle(root, entry, "node")]);
  const { inputs } = workerd;
  if (workerd.errors.length > 0)
    return { bytes: undefined, log: workerd.errors.map((it) => describe("error", it)), inputs, workerd };

  const log = workerd.warnings.map((it) => describe("warning", it));
  for (const name of [...workerd.borrowed].sort())
    log.push(`warning: ${name} is not installed here, so Loams's own copy is used; run \`npm install\``);

  // A function that only workerd can run is still a function. The runners that need Node refuse it, with this reason.
  const [obstacle] = node.errors;
  const unsupported = obstacle ? { node: `${placeOf(obstacle)}${obstacle.text}`.slice(0, 1000) } : {};
  const files = new Map([...workerd.files, ...(obstacle ? [] : node.files)]);
  return {
    bytes: packArtifact(indexWith({ unsupported }), files),
    log,
    lacking: lackingIn(files),
    inputs,
    workerd,
    mayBeScheduled: /\bscheduled\b/.test(new TextDecoder().decode(files.get(BUNDLE.workerd))),
  };
}

export function lackingIn(files: ReadonlyMap<string, Uint8Array>): string[] {
  return [...new Set(new TextDecoder().decode(files.get(BUNDLE.node)).match(WORKERD_ONLY))];
}
