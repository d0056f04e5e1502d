/** Reads a base image: all of it but its layers' bytes. */
import type { z } from "zod";
import { MIB } from "../../../model/limits.ts";
import { fromJson } from "../../../model/problems.ts";
import { RegistryError } from "./failures.ts";
import {
  BASE_LIMITS,
  Config,
  type Descriptor,
  Index,
  LAYER_TYPES,
  Manifest,
  type Platform,
  platformName,
} from "./oci.ts";
import type { Remote } from "./registry.ts";

/** A base image on one platform. */
export interface Base {
  config: Config;
  /** With OCI's media types. */
  layers: Descriptor[];
}

/** One for each of the platforms that the image has, and at least one. */
export async function readBases(from: Remote, version: string, wanted: readonly string[]): Promise<Base[]> {
  const top = await from.manifest(version);
  const index = fromJson(Index, String(top));
  if (!index) {
    const base = await readBase(from, top);
    return choose([{ platform: base.config, base }], wanted).map((it) => it.base);
  }
  const chosen = choose(index.manifests, wanted);
  return Promise.all(chosen.map(async ({ digest }) => readBase(from, await from.manifest(digest))));
}

/** A platform that is named without a variant takes the first of any, as a runtime would. */
function choose<T extends { platform?: Platform | undefined }>(offers: T[], wanted: readonly string[]): T[] {
  const names = offers.map(({ platform }) => (platform ? platformName(platform) : "unknown"));
  const firsts = wanted.map((name) => names.findIndex((it) => `${it}/`.startsWith(`${name}/`)));
  const chosen = offers.filter((_, i) => firsts.includes(i));
  if (chosen.length > 0) return chosen;
  const offered = [...new Set(names)].slice(0, 20).join(", ") || "no platform";
  throw new RegistryError(`it is for ${offered}, and knative.platforms asks for ${wanted.join(" or ")}`);
}

async function readBase(from: Remote, bytes: Buffer): Promise<Base> {
  const manifest = parse(Manifest, bytes);
  const layers = manifest.layers.map((layer) => {
    const mediaType = LAYER_TYPES.get(layer.mediaType);
    if (mediaType) return { ...layer, mediaType };
    throw new RegistryError(`it has a layer of the unknown type ${JSON.stringify(layer.mediaType)}`);
  });
  if (layers.length > BASE_LIMITS.layers)
    throw new RegistryError(`it has more than ${BASE_LIMITS.layers} layers`);
  if (layers.reduce((sum, { size }) => sum + size, 0) > BASE_LIMITS.bytes)
    throw new RegistryError(`it is larger than ${BASE_LIMITS.bytes / MIB} MiB`);
  const config = parse(Config, await from.config(manifest.config.digest));
  if (config.rootfs.diff_ids.length !== layers.length)
    throw new RegistryError("its manifest and its configuration disagree about its layers");
  return { config, layers };
}

function parse<T>(schema: z.ZodType<T>, bytes: Buffer): T {
  const document = fromJson(schema, String(bytes));
  if (document) return document;
  throw new RegistryError("it is no container image in OCI's or Docker's format");
}
