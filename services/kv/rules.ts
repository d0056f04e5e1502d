/** What a KV namespace accepts: the limits of Workers KV, under its statuses. */

import { tooLarge } from "../../model/body.ts";
import { LoamsError } from "../../model/errors.ts";
import { KV_LIMITS } from "../../model/stores.ts";
import { StoreError } from "../stores/errors.ts";

/** Seconds are 32 bits to workerd. */
const MOST_SECONDS = 2 ** 31 - 1;

export interface PutOptions {
  /** In seconds since 1970. */
  expiration?: number | undefined;
  expirationTtl?: number | undefined;
  /** As JSON. */
  metadata?: string | undefined;
}

export function invalid(message: string): LoamsError {
  return new LoamsError("VALIDATION_ERROR", message);
}

export function checkLength(subject: string, text: string): void {
  const bytes = Buffer.byteLength(text);
  if (bytes <= KV_LIMITS.keyBytes) return;
  throw new StoreError(
    "VALIDATION_ERROR",
    414,
    `${subject} has ${bytes} bytes, and may have ${KV_LIMITS.keyBytes}`,
  );
}

export function checkKey(key: string): void {
  if (["", ".", ".."].includes(key)) throw invalid(`"${key}" can't be a key`);
  checkLength("The key", key);
}

export function checkWithin(
  option: string,
  value: number | undefined,
  least: number,
  most = MOST_SECONDS,
): void {
  if (value === undefined || (Number.isInteger(value) && value >= least && value <= most)) return;
  throw invalid(`${option} is ${value}, and must be from ${least} to ${most}`);
}

export function expiryOf({ expiration, expirationTtl }: PutOptions, nowMs: number): Date | undefined {
  const now = Math.floor(nowMs / 1000);
  if (expirationTtl !== undefined) {
    checkWithin("expirationTtl", expirationTtl, KV_LIMITS.leastTtlSeconds);
    return new Date((now + expirationTtl) * 1000);
  }
  if (expiration === undefined) return undefined;
  if (
    Number.isInteger(expiration) &&
    expiration >= now + KV_LIMITS.leastTtlSeconds &&
    expiration <= MOST_SECONDS
  )
    return new Date(expiration * 1000);
  const rule = `must be in seconds since 1970, and at least ${KV_LIMITS.leastTtlSeconds} s from now`;
  throw invalid(`expiration is ${expiration}, and ${rule}`);
}

/** It is measured without the escapes that a header needs. No metadata is stored as no text. */
export function metadataOf({ metadata }: PutOptions): string {
  if (metadata === undefined) return "";
  const json = JSON.stringify(parsed(metadata, "The metadata"));
  if (Buffer.byteLength(json) > KV_LIMITS.metadataBytes)
    throw tooLarge("The metadata", KV_LIMITS.metadataBytes);
  return json;
}

export function parsed(json: string, subject: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    throw invalid(`${subject} is not JSON`);
  }
}
