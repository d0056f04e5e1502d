/** The `assets` table of a Wrangler config. */
import { z } from "zod";
import { LIMITS } from "../limits.ts";
import { EnvName } from "../names.ts";
import { table } from "../problems.ts";

export const HtmlHandling = z.enum([
  "auto-trailing-slash",
  "force-trailing-slash",
  "drop-trailing-slash",
  "none",
]);
export type HtmlHandling = z.infer<typeof HtmlHandling>;

export const NotFoundHandling = z.enum(["single-page-application", "404-page", "none"]);
export type NotFoundHandling = z.infer<typeof NotFoundHandling>;

export const RunWorkerFirst = z.union(
  [
    z.boolean(),
    z
      .array(
        z
          .string()
          .max(LIMITS.workerFirstPatternLength)
          .regex(/^!?\//, 'must start with "/", or with "!/" for an exception'),
      )
      .max(LIMITS.assetPatterns)
      .refine((all) => all.some((it) => it.startsWith("/")), 'needs a pattern that does not start with "!"'),
  ],
  `must be true, false or a list of at most ${LIMITS.assetPatterns} patterns`,
);

export const AssetsConfig = table({
  directory: z.string().min(1).optional(),
  binding: EnvName.optional(),
  html_handling: HtmlHandling.optional(),
  not_found_handling: NotFoundHandling.optional(),
  base_path: z
    .string()
    .max(LIMITS.redirectLineLength)
    .refine((it) => !/^\/\/|^[a-z][a-z0-9+.-]*:|[?#\\\p{Cc}]/iu.test(it), 'must be a path, such as "/docs"')
    .optional(),
  run_worker_first: RunWorkerFirst.optional(),
});
export type AssetsConfig = z.infer<typeof AssetsConfig>;
