import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Org } from "../../model/org.ts";
import { BUCKET_LIMITS } from "../../model/stores.ts";
import type { Entries } from "../../store/entries.ts";
import type { Entry, Shelf } from "../../store/entry-rows.ts";
import type { Source } from "../../store/source.ts";
import type { Caller } from "../identity/caller.ts";
import type { Guard } from "../identity/guard.ts";
import { shelfOf } from "../stores/shelf.ts";
import { summed } from "./checksums.ts";
import { type Details, type Head, headOf } from "./object.ts";
import { type Asked, Attributes } from "./requests.ts";
import { assembled, attributesOf, checkKey, refusal } from "./rules.ts";

const DAY_MS = 86_400_000;

const UploadDetails = Attributes.extend({ key: z.string() });

/** Multipart uploads. Completing one copies nothing: its parts become the object's. */
export class Uploads {
  readonly #entries: Entries;
  readonly #guard: Guard;

  constructor(entries: Entries, guard: Guard) {
    this.#entries = entries;
    this.#guard = guard;
  }

  async create(
    caller: Caller,
    bucket: string,
    request: Asked<"createMultipartUpload">,
  ): Promise<{ uploadId: string }> {
    const { org, uploads } = await this.#admit(caller, bucket, request.object);
    const fields = {
      key: randomUUID(),
      details: JSON.stringify({ ...attributesOf(request), key: request.object }),
      expiresAt: new Date(Date.now() + BUCKET_LIMITS.uploadDays * DAY_MS),
    };
    await this.#entries.change(org, (change) =>
      change.put(uploads, fields, { size: 0, value: new Uint8Array() }),
    );
    return { uploadId: fields.key };
  }

  async putPart(
    caller: Caller,
    bucket: string,
    request: Asked<"uploadPart">,
    body: Source,
  ): Promise<{ etag: string }> {
    const { object: key, uploadId, partNumber } = request;
    const { org, uploads } = await this.#admit(caller, bucket, key);
    required(await this.#entries.find(uploads, uploadId), key);
    const { source, verify } = summed(body);
    await using blob = await this.#entries.receiveBlob(org, uploads.project, source);
    const { etag } = verify();
    await this.#entries.change(org, async (change) =>
      change.putPart(required(await change.find(uploads, uploadId), key), partNumber, etag, blob),
    );
    return { etag };
  }

  async complete(caller: Caller, bucket: string, request: Asked<"completeMultipartUpload">): Promise<Head> {
    const { object: key, uploadId, parts } = request;
    const { org, uploads } = await this.#admit(caller, bucket, key);
    return this.#entries.change(org, async (change) => {
      const upload = required(await change.find(uploads, uploadId), key);
      const { size, etag, unused } = assembled(parts, await change.parts(upload));
      await change.finish(uploads, upload, unused);
      const attributes = Attributes.parse(JSON.parse(upload.details));
      const details: Details = { ...attributes, etag, uploaded: Date.now(), checksums: {} };
      const fields = { key, details: JSON.stringify(details) };
      return headOf(await change.put(shelfOf(caller, "object", bucket), fields, { size, upload: upload.id }));
    });
  }

  /** An upload that has ended, or never was, needs no aborting. */
  async abort(
    caller: Caller,
    bucket: string,
    { object: key, uploadId }: Asked<"abortMultipartUpload">,
  ): Promise<void> {
    const { org, uploads } = await this.#admit(caller, bucket, key);
    await this.#entries.change(org, async (change) => {
      if (isFor(await change.find(uploads, uploadId), key)) await change.delete(uploads, [uploadId]);
    });
  }

  async #admit(caller: Caller, bucket: string, key: string): Promise<{ org: Org; uploads: Shelf }> {
    const org = await this.#guard.require(caller, "bucket.write", bucket);
    checkKey(key);
    return { org, uploads: shelfOf(caller, "upload", bucket) };
  }
}

function isFor(upload: Entry | undefined, key: string): boolean {
  return upload !== undefined && UploadDetails.parse(JSON.parse(upload.details)).key === key;
}

function required(upload: Entry | undefined, key: string): Entry {
  if (upload && isFor(upload, key)) return upload;
  const causes = `it was completed or aborted, or began over ${BUCKET_LIMITS.uploadDays} days ago`;
  throw refusal("noSuchUpload", `This key has no such upload; perhaps ${causes}`, "NOT_FOUND");
}
