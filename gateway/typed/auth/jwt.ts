import {
  createRemoteJWKSet,
  customFetch,
  errors,
  type JWTPayload,
  type JWTVerifyGetKey,
  jwtVerify,
} from "jose";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { messageOf } from "../../../model/errors.ts";
import { valueAt } from "../../../model/json.ts";
import { KIB } from "../../../model/limits.ts";
import type { PolicyOf } from "../../../model/typed/auth-policy.ts";
import { Tenant } from "../../../model/typed/permissions.ts";
import type { Principal } from "../../../model/typed/protocol.ts";

const CLOCK_TOLERANCE_SECONDS = 30;
const SUBJECT_LENGTH = 256;
/** After an issuer has failed, callers can't have it asked again for this long. */
const FAILURE_KEPT_MS = 5000;

const MOST_KEYS = 100;
const KEPT_LENGTH = 64 * KIB;

/** Of a key, only what checks a signature is kept. The rest, such as its certificates, is most of it. */
const Key = z
  .object({
    ...Object.fromEntries(
      ["kty", "kid", "alg", "use", "crv", "n", "e", "x", "y", "pub"].map((name) => [name, z.string()]),
    ),
    key_ops: z.array(z.string()).max(8),
  })
  .partial();

/** The body of a GET, as the org's egress policy allows it. */
export type Download = (org: string, url: URL, signal: AbortSignal) => Promise<string>;

/** An issuer's keys are kept for ten minutes, and asked for again, at most twice a minute, for an unknown `kid`. */
export class JwtVerifier {
  readonly #download: Download;
  readonly #keys = new LRUCache<string, JWTVerifyGetKey>({ max: 1000 });
  readonly #failures = new LRUCache<string, Error>({ max: 1000, ttl: FAILURE_KEPT_MS });

  constructor(download: Download) {
    this.#download = download;
  }

  /** The caller, or why the token is refused. Rejects if the keys can't be had. A key set holds no HMAC key. */
  async verify(org: string, policy: PolicyOf<"jwt">, token: string): Promise<Principal | string> {
    const { issuer, audience, jwks_url } = policy;
    const options = { issuer, audience, requiredClaims: ["exp"], clockTolerance: CLOCK_TOLERANCE_SECONDS };
    try {
      return principalOf(policy, (await jwtVerify(token, this.#keysAt(org, jwks_url), options)).payload);
    } catch (error) {
      if (error instanceof errors.JWTExpired) return "the token has expired";
      if (error instanceof errors.JWTClaimValidationFailed)
        return `the token's "${error.claim}" is missing or wrong`;
      const isIssuers = error instanceof errors.JWKSInvalid || error instanceof errors.JWKSTimeout;
      if (error instanceof errors.JOSEError && !isIssuers && error.code !== "ERR_JOSE_GENERIC")
        return "it is no token that the issuer has signed";
      throw new Error(`The keys at ${jwks_url} can't be used: ${messageOf(error)}`);
    }
  }

  #keysAt(org: string, url: string): JWTVerifyGetKey {
    const key = `${org} ${url}`;
    const fetchKeys = async (_url: string, { signal }: { signal: AbortSignal }): Promise<Response> => {
      const failure = this.#failures.get(key);
      if (failure) throw failure;
      try {
        return new Response(keptOf(JSON.parse(await this.#download(org, new URL(url), signal))));
      } catch (error) {
        const failed = new Error(error instanceof SyntaxError ? "they are not JSON" : messageOf(error));
        this.#failures.set(key, failed);
        throw failed;
      }
    };
    const keys = this.#keys.get(key) ?? createRemoteJWKSet(new URL(url), { [customFetch]: fetchKeys });
    this.#keys.set(key, keys);
    return keys;
  }
}

/** A tenant chooses its issuers, and a thousand sets are held, so each must be small. */
function keptOf(set: unknown): string {
  const keys = valueAt(set, "keys");
  if (!Array.isArray(keys)) throw new Error('they have no list "keys"');
  if (keys.length > MOST_KEYS) throw new Error(`they are over the limit of ${MOST_KEYS} keys`);
  const kept = JSON.stringify({ keys: keys.flatMap((key) => Key.safeParse(key).data ?? []) });
  if (kept.length > KEPT_LENGTH) throw new Error(`they are over the limit of ${KEPT_LENGTH / KIB} KiB`);
  return kept;
}

function principalOf(policy: PolicyOf<"jwt">, claims: JWTPayload): Principal | string {
  // A name may be a URL, with dots of its own, or a path such as `realm_access.roles`.
  const claim = (name: string): unknown =>
    Object.hasOwn(claims, name) ? claims[name] : valueAt(claims, name);
  let tenant = policy.tenant ?? null;
  if (policy.tenant_claim !== undefined) {
    const given = claim(policy.tenant_claim);
    tenant = Tenant.safeParse(Number.isSafeInteger(given) ? String(given) : given).data ?? null;
    if (tenant === null) return `the token's "${policy.tenant_claim}" names no tenant`;
  }
  const listed = policy.permissions_claim === false ? [] : claim(policy.permissions_claim);
  // Some issuers give a client any scope that it asks for, so only the policy may grant a wildcard.
  const scopes = (typeof listed === "string" ? listed.split(" ") : [listed].flat()).filter(
    (scope): scope is string => typeof scope === "string" && /^[^*]+$/.test(scope),
  );
  const subject = typeof claims.sub === "string" ? claims.sub.slice(0, SUBJECT_LENGTH) : null;
  return { type: "jwt", subject, tenant, permissions: [...policy.permissions, ...scopes], claims };
}
