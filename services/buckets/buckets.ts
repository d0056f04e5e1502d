import { BUCKET_LIMITS } from "../../model/stores.ts";
import type { Entries, OpenEntry } from "../../store/entries.ts";
import type { Source } from "../../store/source.ts";
import type { Caller } from "../identity/caller.ts";
import type { Guard } from "../identity/guard.ts";
import { shelfOf } from "../stores/shelf.ts";
import { summed } from "./checksums.ts";
import { type Page, pageOf } from "./listing.ts";
import { type Details, type Head, headOf } from "./object.ts";
import type { Asked } from "./requests.ts";
import { attributesOf, checkKey, holds, refusal } from "./rules.ts";

/** Buckets shaped like R2's. */
export class Buckets {
  readonly #entries: Entries;
  readonly #guard: Guard;

  constructor(entries: Entries, guard: Guard) {
    this.#entries = entries;
    this.#guard = guard;
  }

  async head(caller: Caller, bucket: string, key: string): Promise<Head | undefined> {
    const found = await this.#find(caller, bucket, key);
    return found && headOf(found);
  }

  async open(caller: Caller, bucket: string, key: string): Promise<OpenEntry | undefined> {
    const found = await this.#find(caller, bucket, key);
    return found && this.#entries.open(shelfOf(caller, "object", bucket), found);
  }

  async list(caller: Caller, bucket: string, request: Asked<"list">): Promise<Page> {
    await this.#guard.require(caller, "bucket.read", bucket);
    const shelf = shelfOf(caller, "object", bucket);
    return pageOf(request, (range, limit) => this.#entries.list(shelf, range, limit));
  }

  /** Nothing comes of it if the condition does not hold at the moment of the write. */
  async put(caller: Caller, bucket: string, request: Asked<"put">, body: Source): Promise<Head | undefined> {
    const org = await this.#guard.require(caller, "bucket.write", bucket);
    const shelf = shelfOf(caller, "object", bucket);
    const { object: key, onlyIf } = request;
    checkKey(key);
    const attributes = attributesOf(request);
    const { source, verify } = summed(body, request);
    await using content = await this.#entries.receive(org, shelf.project, source);
    const sums = verify();
    return await this.#entries.change(org, async (change) => {
      const old = onlyIf && (await change.find(shelf, key));
      if (onlyIf && !holds(onlyIf, old && headOf(old))) return undefined;
      const details: Details = { ...attributes, ...sums, uploaded: Date.now() };
      return headOf(await change.put(shelf, { key, details: JSON.stringify(details) }, content));
    });
  }

  async delete(caller: Caller, bucket: string, keys: string[]): Promise<void> {
    const org = await this.#guard.require(caller, "bucket.write", bucket);
    if (keys.length > BUCKET_LIMITS.keysPerDelete)
      throw refusal("badArgument", `One delete may name ${BUCKET_LIMITS.keysPerDelete} keys`);
    for (const key of keys) checkKey(key);
    await this.#entries.change(org, (change) => change.delete(shelfOf(caller, "object", bucket), keys));
  }

  async #find(caller: Caller, bucket: string, key: string): ReturnType<Entries["find"]> {
    await this.#guard.require(caller, "bucket.read", bucket);
    checkKey(key);
    return this.#entries.find(shelfOf(caller, "object", bucket), key);
  }
}
