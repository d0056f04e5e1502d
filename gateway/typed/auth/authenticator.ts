/** Finds who is calling an endpoint. All that it says of the caller comes from the credential and its policy. */
import { hash, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { LoamsError } from "../../../model/errors.ts";
import type { Placement } from "../../../model/revision.ts";
import type { SiteEndpoint } from "../../../model/site.ts";
import type { AuthPolicy } from "../../../model/typed/auth-policy.ts";
import type { Principal } from "../../../model/typed/protocol.ts";
import type { Receipts } from "../../../store/typed/receipts.ts";
import type { JwtVerifier } from "./jwt.ts";
import { signedIn, whyNotSigned } from "./webhook.ts";

const API_KEY_HEADER = "x-api-key";
const WRONG = "it is not the right one";

export interface AuthenticatorParts {
  secretOf(placement: Placement, name: string): Promise<string>;
  jwt(): Promise<JwtVerifier>;
  receipts: Pick<Receipts, "add">;
  /** Tells the project's log what callers are not told. */
  onFault(at: SiteEndpoint, error: unknown): void;
}

export interface Presented {
  headers: IncomingHttpHeaders;
  body(): Promise<Buffer>;
}

/** The caller; or why its credential is refused; or nothing, if it has none of the policy's kind. */
type Verdict = Principal | string | undefined;

export class Authenticator {
  readonly #parts: AuthenticatorParts;

  constructor(parts: AuthenticatorParts) {
    this.#parts = parts;
  }

  /** A caller whose credential has failed is not let in as the public: it would then act as another tenant. */
  async authenticate(at: SiteEndpoint, request: Presented): Promise<Principal> {
    const policies = at.endpoint.auth;
    let refusal: LoamsError | undefined;
    for (const policy of policies) {
      if (policy.type === "public" && refusal) continue;
      try {
        const verdict = await this.#verdictOf(at.site, policy, request);
        if (typeof verdict === "object") return verdict;
        if (verdict !== undefined && refusal?.code !== "UNAVAILABLE")
          refusal = new LoamsError("UNAUTHENTICATED", `The credential is refused: ${verdict}`);
      } catch (error) {
        if (!(error instanceof Unverifiable)) throw error;
        this.#parts.onFault(at, error.cause);
        const message = "The credential can't be checked now; the project's log says why";
        refusal = new LoamsError("UNAVAILABLE", message, { retryAfterSeconds: 5 });
      }
    }
    throw refusal ?? new LoamsError("UNAUTHENTICATED", wanted(policies));
  }

  async #verdictOf(placement: Placement, policy: AuthPolicy, { headers, body }: Presented): Promise<Verdict> {
    if (policy.type === "public") return principalOf(policy, null);
    if (policy.type === "jwt") {
      const token = credentialIn(headers, "bearer");
      if (token === undefined) return undefined;
      return (await this.#parts.jwt()).verify(placement.org, policy, token).catch(unverifiable);
    }
    const secret = (): Promise<string> => this.#parts.secretOf(placement, policy.secret).catch(unverifiable);
    const caller = principalOf(
      policy,
      policy.subject ?? (policy.type === "basic" ? policy.username : policy.secret),
    );
    if (policy.type === "webhook") {
      const signed = signedIn(policy.scheme, headers);
      if (!signed) return undefined;
      const cause = await whyNotSigned(signed, await body(), await secret(), (digest, expiresAt) =>
        this.#parts.receipts.add(
          placement.org,
          `${placement.project}/${placement.environment}/${digest}`,
          expiresAt,
        ),
      );
      return cause ?? caller;
    }
    const given = sharedSecretIn(headers, policy);
    if (given === undefined) return undefined;
    const expected = policy.type === "basic" ? `${policy.username}:${await secret()}` : await secret();
    return timingSafeEqual(hash("sha256", given, "buffer"), hash("sha256", expected, "buffer"))
      ? caller
      : WRONG;
  }
}

/** A secret or an issuer's keys could not be had. */
class Unverifiable extends Error {}

function unverifiable(cause: unknown): never {
  throw new Unverifiable("", { cause });
}

function principalOf({ type, tenant, permissions }: AuthPolicy, subject: string | null): Principal {
  return { type, subject, tenant: tenant ?? null, permissions };
}

function sharedSecretIn(headers: IncomingHttpHeaders, policy: AuthPolicy): Buffer | undefined {
  const isBasic = policy.type === "basic";
  let text = credentialIn(headers, isBasic ? "basic" : "bearer");
  if (policy.type === "api_key")
    text = policy.header ? headers[policy.header]?.toString() : (headers[API_KEY_HEADER]?.toString() ?? text);
  return text === undefined ? undefined : Buffer.from(text, isBasic ? "base64" : "latin1");
}

/** A scheme alone, as an unset variable leaves it, is an empty credential and not the lack of one. */
function credentialIn({ authorization = "" }: IncomingHttpHeaders, scheme: string): string | undefined {
  const [, given, credential = ""] = /^(\S+)(?: +(.*))?$/.exec(authorization) ?? [];
  return given?.toLowerCase() === scheme ? credential : undefined;
}

/** The names of the headers that carry these policies' credentials. No input is taken from one. */
export function credentialHeadersOf(policies: readonly AuthPolicy[]): Set<string> {
  const own = policies.flatMap((policy) =>
    policy.type === "api_key" ? (policy.header ?? API_KEY_HEADER) : [],
  );
  return new Set(["authorization", "proxy-authorization", "cookie", ...own]);
}

function wanted(policies: readonly AuthPolicy[]): string {
  const ways = policies.map((policy) => {
    if (policy.type === "api_key") return `a key in the header ${policy.header ?? API_KEY_HEADER}`;
    if (policy.type === "webhook") return "a webhook's signature";
    return policy.type === "basic" ? "a user name and password" : "`Authorization: Bearer TOKEN`";
  });
  return ways.length > 0
    ? `Send ${[...new Set(ways)].join(", or ")}`
    : "The endpoint has no `auth`, so it lets nobody in";
}
