/** What the server and a Biscuit thread say to each other. */
import { z } from "zod";
import { Operation } from "../../model/grants.ts";

/** What the first block of a token says. */
export const Claims = z.object({
  id: z.string(),
  org: z.string(),
  project: z.string(),
  /** Tells the project from an earlier one of its name. */
  projectId: z.string(),
  environment: z.string(),
  function: z.string(),
  version: z.string(),
  revision: z.string(),
  /** Empty in an instance's token. */
  invocation: z.string(),
  operations: z.array(Operation),
});
export type Claims = z.infer<typeof Claims>;

/** With `operations` cut down to those that all the blocks allow. Null for what the key did not sign. */
export const Verdict = z.object({ claims: Claims, isAttenuated: z.boolean() }).nullable();
export type Verdict = z.infer<typeof Verdict>;

export interface Mint {
  keyId: number;
  seed: Uint8Array;
  claims: Claims;
  expiresAt: number;
}

export interface Check {
  seed: Uint8Array;
  biscuit: string;
  now: number;
}

export type Job = { mint: Mint } | { check: Check };

/** A thread that is spent has leaked enough to be replaced. */
export type Report = "ready" | { answer: unknown; isSpent: boolean };
