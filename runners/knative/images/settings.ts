import { z } from "zod";
import { parsePrefix, parseReference } from "./reference.ts";

export const DEFAULT_BASE_IMAGES = { node: "docker.io/library/node:24-slim" };
export const DEFAULT_PLATFORMS = ["linux/amd64", "linux/arm64"];
export const DEFAULT_PLAIN_HTTP = ["localhost", "127.0.0.1", "[::1]"];

/** The keys that images add to the server's `[knative]` table. */
export const IMAGE_FIELDS = {
  repository: z
    .string()
    .max(200)
    .refine(
      (text) => parsePrefix(text) !== undefined,
      'must be a registry and a lower-case path, such as "registry.example/loams", with no scheme or tag',
    ),
  base_images: z
    .record(
      z.string().regex(/^[\w.+-]{1,100}$/, 'must be the name of a program, such as "python3"'),
      z
        .string()
        .max(512)
        .refine(
          (text) => parseReference(text) !== undefined,
          'must name an image, such as "python:3.13-slim" or "registry.example/base@sha256:…"',
        ),
    )
    .optional(),
  platforms: z
    .array(z.string().regex(/^linux\/[a-z0-9]+(?:\/v\d+)?$/, 'must be a platform such as "linux/arm64"'))
    .min(1)
    .max(8)
    .optional(),
  plain_http: z
    .array(
      z
        .string()
        .toLowerCase()
        .regex(/^(?:[a-z0-9.-]+|\[[0-9a-f:]+\])(?::\d{1,5})?$/, 'must be a host or "host:port"'),
    )
    .max(100)
    .optional(),
};

export type ImageSettings = z.infer<z.ZodObject<typeof IMAGE_FIELDS>>;

export interface ImageOptions {
  /** Each project's repository lies beneath it. */
  repository: string;
  /** By the program that they hold. */
  baseImages?: Record<string, string> | undefined;
  /** Of a base's platforms, those that are published. */
  platforms?: readonly string[] | undefined;
  /** The hosts that are spoken to without TLS. One with no port stands for all its ports. */
  plainHttp?: readonly string[] | undefined;
  /** Says where the registries' credentials are. By default it is this process's. */
  env?: NodeJS.ProcessEnv | undefined;
}

export function imageOptionsOf({
  repository,
  base_images,
  platforms,
  plain_http,
}: ImageSettings): ImageOptions {
  return { repository, baseImages: base_images, platforms, plainHttp: plain_http };
}
