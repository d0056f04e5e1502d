/** The `assets` table of a Wrangler config. */
import { z } from "zod";
import { EnvName } from "../names.ts";
import { table } from "../problems.ts";

export const AssetsConfig = table({
  directory: z.string().min(1).optional(),
  binding: EnvName.optional(),
  html_handling: z
    .enum(["auto-trailing-slash", "force-trailing-slash", "drop-trailing-slash", "none"])
    .optional(),
  not_found_handling: z.enum(["single-page-application", "404-page", "none"]).optional(),
  base_path: z.string().optional(),
  run_worker_first: z.union([z.boolean(), z.array(z.string())]).optional(),
});
export type AssetsConfig = z.infer<typeof AssetsConfig>;
