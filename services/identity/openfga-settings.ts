import { z } from "zod";
import { BaseUrl } from "../../model/network.ts";
import { table } from "../../model/problems.ts";

const Id = z
  .string()
  .regex(
    /^[0-7][0-9A-HJKMNP-TV-Z]{25}$/,
    "must be the id that OpenFGA gave it: 26 digits and capital letters",
  );

/** The `[openfga]` table of the server's settings. */
export const OpenFgaSettings = table({
  url: BaseUrl,
  store_id: Id,
  model_id: Id.optional(),
  token_file: z.string().min(1).max(4096).optional(),
  cache_seconds: z.int().min(1).max(300).default(10),
  timeout_ms: z.int().min(10).max(30_000).default(2000),
});
export type OpenFgaSettings = z.infer<typeof OpenFgaSettings>;
