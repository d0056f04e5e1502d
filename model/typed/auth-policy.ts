import { z } from "zod";
import { EnvName } from "../names.ts";
import { table } from "../problems.ts";
import { Granted, Tenant } from "./permissions.ts";

const HeaderName = z
  .string()
  .max(128)
  .regex(/^[\w-]+$/, "must be the name of a header")
  .toLowerCase();

const Text = z.string().min(1).max(1024);
const HttpUrl = z.url({ protocol: /^https?$/, error: "must be an http or https URL" }).max(1024);

const GIVES = {
  permissions: Granted.default([]).describe("What a caller that it accepts has"),
  tenant: Tenant.optional().describe("The caller tenant that such a caller acts as"),
};

const SHARED_SECRET = {
  secret: EnvName.describe("The name of the secret, which `loams secret set` gives its value"),
  subject: Text.optional().describe("Who such a caller is, in records; by default the secret's name"),
  ...GIVES,
};

const POLICIES = [
  table({ type: z.literal("public"), ...GIVES }),
  table({
    type: z.literal("api_key"),
    header: HeaderName.optional().describe("By default x-api-key, or else the bearer token"),
    ...SHARED_SECRET,
  }),
  table({ type: z.literal("bearer"), ...SHARED_SECRET }),
  table({ type: z.literal("basic"), username: Text.regex(/^[^:]*$/, 'must hold no ":"'), ...SHARED_SECRET }),
  table({
    type: z.literal("jwt"),
    issuer: Text.describe("What a token's `iss` must be"),
    audience: z
      .union([Text, z.array(Text).min(1).max(16)], "must be a string, or a list of them")
      .describe("What a token's `aud` must hold; of a list, any one"),
    jwks_url: HttpUrl.describe("Where the issuer's public keys are"),
    tenant_claim: Text.optional().describe("The claim that names the caller tenant; a token must have it"),
    permissions_claim: z
      .union([Text, z.literal(false)], "must be the name of a claim, or false")
      .default("scope")
      .describe("The claim that lists further permissions"),
    ...GIVES,
  }).refine((policy) => policy.tenant === undefined || policy.tenant_claim === undefined, {
    path: ["tenant"],
    error: "can't stand beside tenant_claim; keep one",
  }),
  table({
    type: z.literal("webhook"),
    scheme: z.enum(["standard", "stripe"]).default("standard").describe("Standard Webhooks', or Stripe's"),
    ...SHARED_SECRET,
  }),
] as const;

export const AuthPolicy = z.discriminatedUnion("type", POLICIES, {
  error: 'must have the type "public", "api_key", "bearer", "basic", "jwt" or "webhook"',
});
export type AuthPolicy = z.infer<typeof AuthPolicy>;
export type PolicyOf<Type extends AuthPolicy["type"]> = Extract<AuthPolicy, { type: Type }>;
