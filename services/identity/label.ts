/**
 * A token is a label and a Biscuit: `loams-sandbox.KEY.ORG.ID.EXPIRY.TAG.BISCUIT`. The label grants nothing.
 * Its tag takes microseconds to check, so what we never issued costs no more, and the rest waits in its own org's line.
 */
import { createHmac, timingSafeEqual } from "node:crypto";
import { LoamsError } from "../../model/errors.ts";
import { LIMITS } from "../../model/limits.ts";
import { SANDBOX_TOKEN_PREFIX } from "../../model/services-protocol.ts";
import type { SandboxKey } from "../../store/sandbox-keys.ts";

const FORM = /^((\d{1,9})\.([\w-]{1,63})\.([\w-]{22})\.(\d{1,15}))\.([\w-]{43})\.([\w-]+={0,2})$/;

export interface Label {
  key: SandboxKey;
  org: string;
  id: string;
  expiresAt: number;
}

export function labelled({ key, org, id, expiresAt }: Label, biscuit: string): string {
  const text = `${key.id}.${org}.${id}.${expiresAt}`;
  return `${SANDBOX_TOKEN_PREFIX}${text}.${tagOf(key, text)}.${biscuit}`;
}

/** Throws unless the label is one of ours, and has not expired. */
export function readToken(
  token: string,
  keyOf: (id: number) => SandboxKey | undefined,
  now: number,
): Label & { biscuit: string } {
  if (!token.startsWith(SANDBOX_TOKEN_PREFIX))
    throw unauthenticated("This is no sandbox token; the services take no other, such as a control token");
  if (token.length > LIMITS.sandboxTokenLength)
    throw unauthenticated(`The sandbox token is over the limit of ${LIMITS.sandboxTokenLength} characters`);
  const [, text, keyId, org = "", id = "", expiry, tag = "", biscuit = ""] =
    FORM.exec(token.slice(SANDBOX_TOKEN_PREFIX.length)) ?? [];
  if (text === undefined) throw altered();
  const key = keyOf(Number(keyId));
  if (!key) throw unauthenticated("The sandbox token's key has been dropped, or is another server's");
  if (!timingSafeEqual(Buffer.from(tag), Buffer.from(tagOf(key, text)))) throw altered();
  const expiresAt = Number(expiry);
  if (now >= expiresAt) throw unauthenticated("The sandbox token has expired");
  return { key, org, id, expiresAt, biscuit };
}

export function altered(): LoamsError {
  return unauthenticated("The sandbox token has been altered, or is not this server's");
}

export function unauthenticated(message: string): LoamsError {
  return new LoamsError("UNAUTHENTICATED", message);
}

function tagOf({ labelSecret }: SandboxKey, text: string): string {
  return createHmac("sha256", labelSecret).update(text).digest("base64url");
}
