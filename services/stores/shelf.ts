import { LoamsError } from "../../model/errors.ts";
import type { KeyRange, Shelf } from "../../store/entry-rows.ts";
import type { Caller } from "../identity/caller.ts";

export function shelfOf({ revision }: Caller, kind: Shelf["kind"], store: string): Shelf {
  const { org, project, environment } = revision;
  return { org, project, environment, kind, store };
}

/** The least of all keys that come after this one. */
export function justAfter(key: string): Buffer {
  return Buffer.from(`${key}\0`);
}

/** Comes after every key that has the prefix, since UTF-8 has no such byte. */
export function pastAll(prefix: string): Buffer {
  return Buffer.concat([Buffer.from(prefix), Buffer.of(0xff)]);
}

/** A cursor is where the next page starts. */
export function cursorAt(from: Uint8Array): string {
  return Buffer.from(from).toString("base64url");
}

/** The keys that a listing has yet to look at. */
export function rangeOf(listing: {
  prefix: string;
  cursor?: string | undefined;
  startAfter?: string | undefined;
}): KeyRange {
  const { prefix, cursor = "", startAfter } = listing;
  const resumed = Buffer.from(cursor, "base64url");
  if (cursorAt(resumed) !== cursor)
    throw new LoamsError("VALIDATION_ERROR", "The cursor is not one that a list gave");
  const starts = [Buffer.from(prefix), resumed, ...(startAfter === undefined ? [] : [justAfter(startAfter)])];
  return { from: starts.reduce((a, b) => (a.compare(b) < 0 ? b : a)), before: pastAll(prefix) };
}
