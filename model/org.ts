import { z } from "zod";
import { LIMITS } from "./limits.ts";
import { Name } from "./names.ts";
import { HostGrant, NetworkRule } from "./network.ts";
import { table } from "./problems.ts";

export const DEFAULT_ORG = "default";

/** Each role may do all that those before it may. */
const ROLES = ["viewer", "developer", "admin", "operator"] as const;
export const Role = z.enum(ROLES);
export type Role = z.infer<typeof Role>;

export function hasRole(held: Role, needed: Role): boolean {
  return ROLES.indexOf(held) >= ROLES.indexOf(needed);
}

/** What the operator sets for an org. */
export const OrgPolicy = table({
  concurrency: z.int().min(1).describe("Calls at once, over all its functions"),
  rate: z.int().min(1).describe("Calls a second, over all its functions"),
  memory_mb: z.int().min(32).describe("The highest memory_mb that a function may ask for"),
  storage_mb: z.int().min(1).describe("The size of all its artifacts"),
  data_mb: z.int().min(1).describe("The size of all that its functions store"),
  egress: z.array(NetworkRule).max(LIMITS.networkRules).describe("Caps each function's network.allow"),
  hosts: z.array(HostGrant).max(LIMITS.hosts).describe("Host names that its functions may claim"),
  burst_concurrency: z.int().min(0).describe("Calls at once on burst runners"),
  burst_gb_seconds: z.number().min(0).describe("What its burst calls may use in a day, by UTC"),
});
export type OrgPolicy = z.infer<typeof OrgPolicy>;

export const DEFAULT_POLICY: OrgPolicy = {
  concurrency: 10_000,
  rate: 100_000,
  memory_mb: 4096,
  storage_mb: 10_240,
  data_mb: 10_240,
  egress: ["*"],
  hosts: [],
  burst_concurrency: 500,
  burst_gb_seconds: 100_000,
};

/** Burst is paid for by the org, so its own admins set these too. */
export const OWN_POLICY_KEYS: readonly string[] = ["burst_concurrency", "burst_gb_seconds"];

export const Org = z.object({
  name: Name,
  suspended: z.boolean(),
  policy: z.object(OrgPolicy.shape),
  created_at: z.string(),
});
export type Org = z.infer<typeof Org>;

/** A token without its secret, which is shown once and stored only as a hash. */
export const Token = z.object({
  id: z.string(),
  org: Name,
  role: Role,
  label: z.string(),
  created_at: z.string(),
  revoked_at: z.string().nullable(),
});
export type Token = z.infer<typeof Token>;

export const ListedOrg = Org.extend({ data_bytes: z.number().describe("What it uses of its data_mb") });
export type ListedOrg = z.infer<typeof ListedOrg>;
