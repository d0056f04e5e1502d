/** The documents that make up an image, in OCI's form and in Docker's. */
import { z } from "zod";
import { sha256 } from "../../../model/digest.ts";
import { MIB } from "../../../model/limits.ts";

export const MEDIA_TYPE = {
  index: "application/vnd.oci.image.index.v1+json",
  manifest: "application/vnd.oci.image.manifest.v1+json",
  config: "application/vnd.oci.image.config.v1+json",
  layer: "application/vnd.oci.image.layer.v1.tar+gzip",
} as const;

export const MANIFEST_TYPES = [
  MEDIA_TYPE.index,
  MEDIA_TYPE.manifest,
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
];

/** The kinds of layer that a base may have, each with its name in OCI's form. */
export const LAYER_TYPES: ReadonlyMap<string, string> = new Map([
  ["application/vnd.docker.image.rootfs.diff.tar.gzip", MEDIA_TYPE.layer],
  ...["", "+gzip", "+zstd"]
    .map((compression) => `application/vnd.oci.image.layer.v1.tar${compression}`)
    .map((type) => [type, type] as const),
]);

export const BASE_LIMITS = { documentBytes: 4 * MIB, layers: 120, bytes: 16_384 * MIB } as const;

const Digest = z.string().regex(/^sha256:[0-9a-f]{64}$/);

const Descriptor = z.object({ mediaType: z.string().max(200), digest: Digest, size: z.int().min(0) });
export type Descriptor = z.infer<typeof Descriptor>;

const Platform = z.object({
  architecture: z.string().max(32),
  os: z.string().max(32),
  variant: z.string().max(32).optional(),
});
export type Platform = z.infer<typeof Platform>;

export const Index = z.object({ manifests: z.array(Descriptor.extend({ platform: Platform.optional() })) });

export const Manifest = z.object({ config: Descriptor, layers: z.array(Descriptor) });

/** The fields of a base's configuration that an image built on it keeps. */
export const Config = Platform.extend({
  config: z.object({ Env: z.array(z.string()).nullish() }).nullish(),
  rootfs: z.object({ diff_ids: z.array(Digest) }),
});
export type Config = z.infer<typeof Config>;

/** Bytes to push, with what describes them. */
export interface Content {
  descriptor: Descriptor;
  bytes: Uint8Array;
}

export function digestOf(bytes: Uint8Array): string {
  return `sha256:${sha256(bytes)}`;
}

export function contentOf(mediaType: string, bytes: Uint8Array): Content {
  return { descriptor: { mediaType, digest: digestOf(bytes), size: bytes.length }, bytes };
}

export function platformName({ os, architecture, variant }: Platform): string {
  return [os, architecture, variant].filter(Boolean).join("/");
}
