/** Artifacts for the tests of images. */
import { packTree } from "../../builder/tree.ts";
import { TREE_FILE } from "../../model/app.ts";
import { indexWith, packArtifact, unpackArtifact } from "../../model/artifact.ts";

export const NEVER = new AbortController().signal;

/** An app's artifact as one could be uploaded. `files` are texts by their path, or else the bytes of its tree. */
export async function appArtifact(app, files = {}) {
  const item = ([path, text]) => [path, { type: "file", from: Buffer.from(text), isExecutable: false }];
  const tree = files instanceof Uint8Array ? files : await packTree(new Map(Object.entries(files).map(item)));
  const index = indexWith({ app: { protocol: "http1", ...app } });
  return unpackArtifact(packArtifact(index, new Map([[TREE_FILE, tree]])));
}
