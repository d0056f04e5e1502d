import { randomBytes } from "node:crypto";
import type { Org } from "../model/org.ts";
import type { Blobs, NewBlob } from "./blobs.ts";
import { charge, ENTRY_BYTES, projectIsGone } from "./data-quota.ts";
import {
  deleteEntries,
  type Entry,
  findEntry,
  loosenBlobs,
  type Part,
  partsOf,
  type Shelf,
  withKeys,
} from "./entry-rows.ts";
import type { Database } from "./tables.ts";

/** What an entry holds: a value for its own row, a blob, or the parts of the upload that it comes of. */
export type Content = { size: number } & ({ value: Uint8Array } | NewBlob | { upload: string });

type Fields = Pick<Entry, "key" | "details"> & { expiresAt?: Date | undefined };

/** What can be done to an org's entries in one transaction. */
export class EntryChange {
  /** The blobs to remove once it is committed. */
  readonly loosened: string[] = [];
  readonly #transaction: Database;
  readonly #org: Org;
  readonly #blobs: Blobs;

  constructor(transaction: Database, org: Org, blobs: Blobs) {
    this.#transaction = transaction;
    this.#org = org;
    this.#blobs = blobs;
  }

  find(shelf: Shelf, key: string): Promise<Entry | undefined> {
    return findEntry(this.#transaction, shelf, key);
  }

  async put(shelf: Shelf, { key: name, details, expiresAt }: Fields, content: Content): Promise<Entry> {
    const id = "upload" in content ? content.upload : randomBytes(16).toString("hex");
    const key = Buffer.from(name);
    const value = "value" in content ? content.value : null;
    const { size } = content;
    // The key is in the index too.
    const bytes = ENTRY_BYTES + 2 * key.length + Buffer.byteLength(details) + (value?.length ?? 0);
    const old = await this.#transaction
      .deleteFrom("entries")
      .where(withKeys(shelf, [name]))
      .returning(["id", "bytes"])
      .executeTakeFirst();
    if (old) await this.#loosen([old.id]);
    // One charge for the difference, so that an org over its quota can still make a value smaller.
    await charge(this.#transaction, this.#org, shelf.project, bytes - (old?.bytes ?? 0));
    await this.#transaction
      .insertInto("entries")
      .values({
        ...shelf,
        key,
        id,
        size,
        bytes,
        details,
        value,
        expires_at: expiresAt?.toISOString() ?? null,
      })
      .execute();
    if ("id" in content) await this.#keep(content, { entry: id, position: 1, etag: "" });
    return { key: name, id, size, details, expiresAt };
  }

  async delete(shelf: Shelf, keys: string[]): Promise<void> {
    if (keys.length > 0) await this.#loosen(await deleteEntries(this.#transaction, withKeys(shelf, keys)));
  }

  parts(upload: Entry): Promise<Part[]> {
    return partsOf(this.#transaction, upload.id);
  }

  async putPart(upload: Entry, position: number, etag: string, blob: NewBlob): Promise<void> {
    await this.#loosen([upload.id], [position]);
    await this.#keep(blob, { entry: upload.id, position, etag });
  }

  /** Ends an upload, and leaves all but its `unused` parts to be put as an entry's content. */
  async finish(uploads: Shelf, upload: Entry, unused: number[]): Promise<void> {
    await deleteEntries(this.#transaction, withKeys(uploads, [upload.key]));
    await this.#loosen([upload.id], unused);
  }

  async #keep(blob: NewBlob, as: Parameters<Blobs["keep"]>[2]): Promise<void> {
    if (!(await this.#blobs.keep(this.#transaction, blob.id, as))) throw projectIsGone();
  }

  async #loosen(entries: string[], positions?: number[]): Promise<void> {
    for (const id of await loosenBlobs(this.#transaction, entries, positions)) this.loosened.push(id);
  }
}
