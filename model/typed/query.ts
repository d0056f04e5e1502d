/** A named PostgreSQL query. A function gives its parameters, and never sees its text or its database. */
import { z } from "zod";
import { sha256 } from "../digest.ts";
import { LIMITS } from "../limits.ts";
import { Digest, Environment, EnvName, Name } from "../names.ts";
import { table } from "../problems.ts";

/** Among `params`, the caller tenant. The server fills it in. */
export const TENANT_PARAMETER = "$tenant";

export const NamedQuery = table({
  database: EnvName.describe("The name of the secret that holds its postgres:// URL"),
  sql: z
    .string()
    .min(1)
    .max(LIMITS.querySqlLength)
    .describe("One statement, with $1, $2… for its parameters"),
  params: z
    .array(
      z
        .string()
        .max(128)
        .regex(/^(?:[A-Za-z_]\w*|\$tenant)$/, `must be a name, or "${TENANT_PARAMETER}"`),
    )
    .max(LIMITS.namesPerGrant)
    .default([])
    .describe("The names of $1, $2…"),
  writes: z.boolean().default(false).describe("Without it, the query runs in a read-only transaction"),
});
export type NamedQuery = z.infer<typeof NamedQuery>;

/** What an approval is of: any change needs another. */
export function digestOf({ database, sql, params, writes }: NamedQuery): string {
  return sha256(JSON.stringify([database, sql.replaceAll("\r\n", "\n"), params, writes]));
}

export const QueryStatus = z.object({
  name: Name,
  ...NamedQuery.shape,
  digest: Digest,
  in: z.array(z.enum(["saved", ...Environment.options])).describe("Where this text of it is"),
  approved_by: z.string().nullable().describe("The id of the token"),
  approved_at: z.string().nullable(),
});
export type QueryStatus = z.infer<typeof QueryStatus>;
