/** Answers a registry's `WWW-Authenticate`. */
import { z } from "zod";
import { KIB } from "../../../model/limits.ts";
import { fromJson } from "../../../model/problems.ts";
import type { Credentials } from "./credentials.ts";
import { RegistryError } from "./failures.ts";
import { bytesOf, type Call, refusalOf, type Transport } from "./transport.ts";

/** A parameter with its value, quoted or not, or else a word alone, which starts a challenge. */
const PART = /([\w!#$%&'*+.^`|~-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;

const Token = z.string().regex(/^[!-~]*$/);
const Grant = z.object({ token: Token.optional(), access_token: Token.optional() });

/** The parameters of each scheme. Names are in lower case. */
export function parseChallenges(header: string): Map<string, Map<string, string>> {
  const challenges = new Map<string, Map<string, string>>();
  let parameters = new Map<string, string>();
  for (const [, name = "", quoted, bare] of header.matchAll(PART)) {
    const value = quoted?.replace(/\\(.)/g, "$1") ?? bare;
    if (value === undefined) {
      parameters = new Map();
      challenges.set(name.toLowerCase(), parameters);
    } else parameters.set(name.toLowerCase(), value);
  }
  return challenges;
}

interface Challenged {
  header: string;
  scopes: readonly string[];
  credentials: Credentials | undefined;
}

/** The value for `Authorization`, unless there is nothing to offer. */
export async function authorizationFor(
  { header, scopes, credentials }: Challenged,
  transport: Transport,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (credentials?.type === "registry") return `Bearer ${credentials.token}`;
  const bearer = parseChallenges(header).get("bearer");
  if (!bearer) return basicOf(credentials);

  const answer = await transport.send(tokenCall(bearer, scopes, credentials), signal);
  if (answer.statusCode !== 200) throw await refusalOf(answer, "for a token");
  const grant = fromJson(Grant, String(await bytesOf(answer, 64 * KIB)));
  const token = grant?.token || grant?.access_token;
  if (!token) throw new RegistryError(`${answer.url.host} was asked for a token, and its answer holds none`);
  return `Bearer ${token}`;
}

function basicOf(credentials: Credentials | undefined): string | undefined {
  if (credentials?.type !== "password") return undefined;
  return `Basic ${Buffer.from(`${credentials.username}:${credentials.password}`).toString("base64")}`;
}

function tokenCall(
  bearer: ReadonlyMap<string, string>,
  scopes: readonly string[],
  credentials: Credentials | undefined,
): Call {
  const url = URL.parse(bearer.get("realm") ?? "");
  if (!url) throw new RegistryError("the registry asks for a token, but does not say where to get one");
  const service = bearer.get("service");
  if (credentials?.type === "identity") {
    const form = new URLSearchParams({
      grant_type: "refresh_token",
      refresh_token: credentials.token,
      client_id: "loams-functions",
      scope: scopes.join(" "),
      ...(service && { service }),
    });
    const headers = { "content-type": "application/x-www-form-urlencoded" };
    return { method: "POST", url, headers, body: Buffer.from(String(form)) };
  }
  if (service) url.searchParams.set("service", service);
  for (const scope of scopes) url.searchParams.append("scope", scope);
  const authorization = basicOf(credentials);
  return { method: "GET", url, headers: authorization ? { authorization } : {} };
}
