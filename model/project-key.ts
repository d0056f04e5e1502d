/** Credentials for programs outside Loams. Each does one thing, in one project and environment. */
import { z } from "zod";
import { ResourceName } from "./grants.ts";
import { LIMITS } from "./limits.ts";
import { Environment, Name } from "./names.ts";
import { table } from "./problems.ts";

export const KEY_PREFIXES = { publish: "loamspub_", durable: "loamsdur_" } as const;
export type KeyPurpose = keyof typeof KEY_PREFIXES;

const NEW_KEY = { environment: Environment.default("development"), label: z.string().max(200).default("") };

export const NewDurableKey = table(NEW_KEY);

export const NewPublishKey = table({
  ...NEW_KEY,
  topics: z.array(ResourceName).min(1).max(LIMITS.namesPerGrant).optional().describe("By default, any"),
});
export type NewPublishKey = z.infer<typeof NewPublishKey>;

/** A key without its secret, which is shown once and stored only as a hash. */
export const ProjectKey = z.object({
  id: z.string(),
  project: Name,
  environment: Environment,
  topics: z.array(z.string()).nullable().optional().describe("Of a publish key. Null is any"),
  label: z.string(),
  created_at: z.string(),
});
export type ProjectKey = z.infer<typeof ProjectKey>;

export const CreatedKey = ProjectKey.extend({
  key: z.string(),
  url: z.string().describe("Where it is used. Events are posted with the topic as a further segment"),
});
