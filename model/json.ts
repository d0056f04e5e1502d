/** JSON whose shape a tenant chose. `JSON.parse` takes any depth, but `JSON.stringify` and most walks overflow. */
import { z } from "zod";
import { LoamsError } from "./errors.ts";
import { KIB, LIMITS } from "./limits.ts";

const UTF_8 = new TextDecoder("utf-8", { fatal: true });
const VALUE_BYTES = 128;
const [QUOTE, BACKSLASH, COMMA, BRACKET, BRACE] = new TextEncoder().encode('"\\,[{');
const TOO_DEEP = `is nested more than ${LIMITS.jsonDepth} deep`;

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function isTooDeep(value: unknown, room: number = LIMITS.jsonDepth): boolean {
  if (typeof value !== "object" || value === null) return false;
  return room === 0 || Object.values(value).some((part) => isTooDeep(part, room - 1));
}

/**
 * About how much memory its values will take, beside their text. Throws if they are too many. Parsed JSON can take
 * thirty times the memory of its text, and the time to match, so this comes first.
 */
export function weightOf(json: Uint8Array, subject: string, most: number = LIMITS.jsonValues): number {
  let values = 0;
  let isInString = false;
  for (let i = 0; i < json.length; i++) {
    const byte = json[i];
    if (byte === QUOTE) isInString = !isInString;
    else if (isInString) i += Number(byte === BACKSLASH);
    else if (byte === COMMA || byte === BRACKET || byte === BRACE) values += 1;
  }
  if (values > most)
    throw new LoamsError("PAYLOAD_TOO_LARGE", `${subject} is over the limit of ${most} JSON values`);
  return values * VALUE_BYTES;
}

export function parseJson(bytes: Uint8Array, subject: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(UTF_8.decode(bytes));
  } catch {
    throw new LoamsError("VALIDATION_ERROR", `${subject} is not valid JSON in UTF-8`);
  }
  if (isTooDeep(value)) throw new LoamsError("VALIDATION_ERROR", `${subject} ${TOO_DEEP}`);
  return value;
}

/** For a parsed value of any depth. Nothing gives no text. */
export function jsonOf(value: unknown): string {
  try {
    return JSON.stringify(value) ?? "";
  } catch {
    throw new LoamsError("VALIDATION_ERROR", "A value is nested too deeply");
  }
}

/** Holds what a schema takes to the limit of depth, and to a size. */
export function bounded<Schema extends z.ZodType>(schema: Schema, mostBytes: number): Schema {
  return schema
    .refine((value) => !isTooDeep(value), { error: TOO_DEEP, abort: true })
    .refine(
      (value) => Buffer.byteLength(JSON.stringify(value) ?? "") <= mostBytes,
      `is over the limit of ${mostBytes / KIB} KiB as JSON`,
    );
}

export const JsonObject = z.record(z.string(), z.unknown());
export type JsonObject = z.infer<typeof JsonObject>;

/** What lies at a path such as `address.city`. Nothing is taken from a prototype. */
export function valueAt(value: unknown, path: string): unknown {
  return path
    .split(".")
    .reduce((at, key) => (isObject(at) && Object.hasOwn(at, key) ? at[key] : undefined), value);
}
