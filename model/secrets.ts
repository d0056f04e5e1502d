/** A secret belongs to a project and environment, and names the store that keeps its value. */
import { z } from "zod";
import { LIMITS } from "./limits.ts";
import { Environment, EnvName, Name } from "./names.ts";
import { table } from "./problems.ts";
import type { Placement, Revision } from "./revision.ts";

export { AWS_STORE, flawOf } from "./secret-values.ts";

export const SecretChange = table({
  store: Name.optional().describe('"loams" (the default), "aws", or a store that the org has added'),
  key: z
    .string()
    .min(1)
    .max(LIMITS.secretKeyLength)
    .regex(/^\P{Cc}*$/u, "must not hold control characters")
    .optional()
    .describe("Links to what the store already keeps under this key"),
  value: z.string().optional().describe("Is never given back"),
});
export type SecretChange = z.infer<typeof SecretChange>;

/** All of a secret but its value. */
export const SecretInfo = z.object({
  name: EnvName,
  environment: Environment,
  store: Name,
  key: z.string().describe("What the store knows it by"),
  updated_at: z.string(),
});
export type SecretInfo = z.infer<typeof SecretInfo>;

export const SecretChanged = SecretInfo.extend({ warnings: z.array(z.string()) });

export const KeyRotated = z.object({
  file: z.string().describe("Where the new key is, on the server"),
  unreadable: z.array(z.string()).describe("The secrets that must be set again, as project/environment/name"),
});

export interface SecretPlace {
  /** Its name in Secrets Manager, if it is kept in the org's attached account. */
  awsId: string | undefined;
  /** Changes when it is set again. */
  stamp: string;
}

export type Declarer = Pick<Revision, keyof Placement | "secrets">;

/** Only a whole revision may be that of a Worker which gets all secrets. */
export type Reader = (Declarer & Pick<Revision, "runner">) | Revision;

/** What the server lends a runner. It rejects with a `LoamsError`, whose code is NOT_FOUND for a secret with no value. */
export interface RunnerSecrets {
  /** The value of each secret that it gets. For the runner `lambda`, those that have an `awsId` are left out, unread. */
  snapshotOf(revision: Reader): Promise<Record<string, string>>;
  placesOf(revision: Declarer): Promise<Record<string, SecretPlace>>;
  /** Tells of each set and delete, but of no change in an outside store. Returns the way to stop. */
  onChange(listener: (placement: Placement) => void): () => void;
  /** Hides the values that have been read here. The server does so itself for `log` and for the errors of `deploy`. */
  redact(placement: Placement, text: string): string;
}

export function commandToSet({ project, environment }: Placement, name: string): string {
  return `loams secret set ${name} --project ${project} --env ${environment}`;
}
