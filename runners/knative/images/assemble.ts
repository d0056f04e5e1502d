/** An image's documents. They depend on the base, the recipe and the layers alone. */
import { APP_ENV } from "../../../model/app.ts";
import type { Base } from "./base.ts";
import { type Layer, MADE_AT } from "./layers.ts";
import { type Content, contentOf, MEDIA_TYPE, type Platform } from "./oci.ts";
import { IMAGE_PORT, type Recipe } from "./recipe.ts";

/** Numeric, since the kubelet can't tell whether a name is root's. It is the `nonroot` of distroless images. */
export const IMAGE_USER = 65_532;

/** An image on one platform. */
export interface Variant {
  platform: Platform;
  config: Content;
  manifest: Content;
}

export function variantOf(base: Base, { entrypoint, workingDir }: Recipe, layers: Layer[]): Variant {
  const { architecture, os, variant, rootfs } = base.config;
  const platform = { architecture, os, variant };
  const own = { ...APP_ENV, PORT: IMAGE_PORT };
  const inherited = base.config.config?.Env?.filter((line) => !Object.hasOwn(own, line.split("=")[0] ?? ""));
  const config = documentOf(MEDIA_TYPE.config, {
    created: MADE_AT,
    ...platform,
    config: {
      User: `${IMAGE_USER}:${IMAGE_USER}`,
      ExposedPorts: { [`${IMAGE_PORT}/tcp`]: {} },
      Env: [...(inherited ?? []), ...Object.entries(own).map((pair) => pair.join("="))],
      Entrypoint: entrypoint,
      WorkingDir: workingDir,
    },
    rootfs: { type: "layers", diff_ids: [...rootfs.diff_ids, ...layers.map((it) => it.diffId)] },
  });
  const manifest = manifestOf(MEDIA_TYPE.manifest, {
    config: config.descriptor,
    layers: [...base.layers, ...layers.map((it) => it.descriptor)],
  });
  return { platform, config, manifest };
}

/** What a Service names: the one variant, or an index of several. */
export function topOf(variants: Variant[]): Content {
  const [first, second] = variants;
  if (first && !second) return first.manifest;
  const manifests = variants.map(({ manifest, platform }) => ({ ...manifest.descriptor, platform }));
  return manifestOf(MEDIA_TYPE.index, { manifests });
}

/** Every manifest has a tag that never moves, because a registry's garbage collection takes those that have none. */
export function tagOf(fn: string, { descriptor }: Content): string {
  return `${fn}-${descriptor.digest.slice("sha256:".length).slice(0, 32)}`;
}

function manifestOf(mediaType: string, fields: object): Content {
  return documentOf(mediaType, { schemaVersion: 2, mediaType, ...fields });
}

function documentOf(mediaType: string, document: object): Content {
  return contentOf(mediaType, Buffer.from(JSON.stringify(document)));
}
