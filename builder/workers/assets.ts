import { indexWith, packArtifact } from "../../model/artifact.ts";
import { CATALOGUE_FILE, CONTENTS_FILE } from "../../model/static-site.ts";
import type { AssetsConfig } from "../../model/workers/assets.ts";
import type { FunctionBuild } from "../function-build.ts";

export interface AssetsOptions {
  /** Absolute. */
  folder: string;
  /** The folder's name in messages. */
  shownAs: string;
  config: AssetsConfig;
  hasWorker: boolean;
  compatibilityDate: string;
  flags: readonly string[];
}

export async function buildAssets({ shownAs }: AssetsOptions): Promise<FunctionBuild> {
  const parts = new Map([CATALOGUE_FILE, CONTENTS_FILE].map((name) => [name, new Uint8Array()]));
  const log = [`${shownAs}: warning: its files are not published yet`];
  return { bytes: packArtifact(indexWith({ site: { spa: false } }), parts), log, inputs: new Set() };
}
