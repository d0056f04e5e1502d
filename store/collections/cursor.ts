/** A cursor is a place in an order. It grants nothing: each page is read within its own caller's scope. */
import { z } from "zod";
import { sha256 } from "../../model/digest.ts";
import { LoamsError } from "../../model/errors.ts";
import { fromJson } from "../../model/problems.ts";
import type { Ordering } from "../../model/typed/collection.ts";
import type { Values } from "./keys.ts";
import type { Plan } from "./plan.ts";

const Cursor = z.tuple([z.string()], z.union([z.string(), z.number(), z.boolean(), z.null()]));

export function cursorAt({ order }: Plan, valueIn: Values): string {
  return Buffer.from(JSON.stringify([markOf(order), ...order.map(valueIn)])).toString("base64url");
}

export function placeOf({ order, fixed }: Plan, cursor: string): Values {
  const [mark, ...values] = fromJson(Cursor, Buffer.from(cursor, "base64url").toString()) ?? [];
  if (
    mark !== markOf(order) ||
    !order.every(({ type }, i) => values[i] === null || typeof values[i] === type)
  )
    throw new LoamsError(
      "VALIDATION_ERROR",
      "cursor: is not from a query in this order; start again without it",
    );
  const place = new Map([...fixed, ...order.map(({ field }, i) => [field, values[i]] as const)]);
  return ({ field }) => place.get(field) ?? null;
}

function markOf(order: readonly Ordering[]): string {
  return sha256(JSON.stringify(order.map(({ field, isDescending }) => [field, isDescending]))).slice(0, 8);
}
