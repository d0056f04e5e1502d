/** Signatures over a time and a body: https://www.standardwebhooks.com and https://docs.stripe.com/webhooks. */
import { createHmac, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { sha256 } from "../../../model/digest.ts";
import type { PolicyOf } from "../../../model/typed/auth-policy.ts";

/** Both schemes' own libraries allow this much, either way. */
const TOLERANCE_MS = 300_000;

export interface Signed {
  /** What is signed before the body. */
  preamble: string;
  seconds: string;
  /** Several, while a sender rotates its secret. */
  signatures: Buffer[];
  keyOf(secret: string): Buffer;
}

export function signedIn(
  scheme: PolicyOf<"webhook">["scheme"],
  headers: IncomingHttpHeaders,
): Signed | undefined {
  const text = (name: string): string | undefined => headers[name]?.toString();
  if (scheme === "stripe") {
    const header = text("stripe-signature");
    if (header === undefined) return undefined;
    const [seconds = ""] = valuesOf(header, ",", "t=");
    const signatures = valuesOf(header, ",", "v1=").map((hex) => Buffer.from(hex, "hex"));
    return { preamble: `${seconds}.`, seconds, signatures, keyOf: (secret) => Buffer.from(secret) };
  }
  // Svix sends the same under its own name.
  const part = (name: string): string | undefined => text(`webhook-${name}`) ?? text(`svix-${name}`);
  const [id = "", seconds = "", header] = ["id", "timestamp", "signature"].map(part);
  if (header === undefined) return undefined;
  return {
    preamble: `${id}.${seconds}.`,
    seconds,
    signatures: valuesOf(header, " ", "v1,").map((base64) => Buffer.from(base64, "base64")),
    keyOf: (secret) =>
      secret.startsWith("whsec_") ? Buffer.from(secret.slice(6), "base64") : Buffer.from(secret),
  };
}

/** A sender's own retry has a new time, and so a new signature. `isFirst` tells only a copy from the original. */
export async function whyNotSigned(
  { preamble, seconds, signatures, keyOf }: Signed,
  body: Buffer,
  secret: string,
  isFirst: (digest: string, expiresAt: number) => Promise<boolean>,
): Promise<string | undefined> {
  const sentAt = /^\d{1,12}$/.test(seconds) ? Number(seconds) * 1000 : 0;
  if (Math.abs(Date.now() - sentAt) > TOLERANCE_MS) return "its time is over five minutes from now";
  const key = keyOf(secret);
  const expected = createHmac("sha256", key).update(preamble, "latin1").update(body).digest();
  const isRight = signatures.some((it) => it.length === expected.length && timingSafeEqual(it, expected));
  if (!isRight || key.length === 0) return "its signature does not match";
  return (await isFirst(sha256(expected), sentAt + 2 * TOLERANCE_MS))
    ? undefined
    : "it has been received before";
}

function valuesOf(header: string, separator: string, label: string): string[] {
  const parts = header.split(separator).map((part) => part.trim());
  return parts.filter((part) => part.startsWith(label)).map((part) => part.slice(label.length));
}
