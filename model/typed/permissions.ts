import { z } from "zod";
import { LIMITS } from "../limits.ts";

/** What a function asks of its caller. */
export const Needed = z
  .array(
    z
      .string()
      .max(128)
      .regex(/^[\w:./-]+$/, 'must be letters, digits and any of "_:./-", such as "tickets:read"'),
  )
  .max(LIMITS.namesPerGrant);

/** What a caller is given. */
export const Granted = z
  .array(
    z
      .string()
      .max(128)
      .regex(
        /^(?:[\w:./-]+|(?:[\w:./-]+:)?\*)$/,
        'must be a permission, "*", or a prefix such as "tickets:*"',
      ),
  )
  .max(LIMITS.namesPerGrant);

/** A caller tenant's name. It is a part of keys, where the empty name stands for no tenant. */
export const Tenant = z
  .string()
  .min(1)
  .max(LIMITS.tenantLength)
  .regex(/^[^\p{Cc}\p{Cs}]*$/u, "must be one line of text");

export function lacking(granted: readonly string[], needed: readonly string[]): string[] {
  return needed.filter(
    (name) => !granted.some((it) => it === name || (it.endsWith("*") && name.startsWith(it.slice(0, -1)))),
  );
}
