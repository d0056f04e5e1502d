import { z } from "zod";
import { table } from "../problems.ts";
import { JsonSchema } from "./json-schema.ts";
import { Needed } from "./permissions.ts";

export const SIGNATURE_FIELDS = {
  title: z.string().min(1).max(256).optional().describe("Its name for people"),
  description: z.string().max(8192).optional().describe("What it does, for people and for models"),
  risk: z
    .enum(["read", "write", "destructive"])
    .optional()
    .describe('What a call may do. MCP clients are told, and all but "read" is audited'),
  permissions: Needed.optional().describe("What a caller must have, all of them"),
};

/** What the gateway knows of a typed function. The schemas describe it; its own adapter applies them. */
export const Signature = table({
  ...SIGNATURE_FIELDS,
  input: JsonSchema.optional(),
  output: JsonSchema.optional(),
});
export type Signature = z.infer<typeof Signature>;
