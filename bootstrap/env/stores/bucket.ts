/** A bucket on Node, which takes and gives what workerd's own binding does. */
import { BUCKET_LIMITS } from "../../../model/stores.ts";
import type {
  Attributes,
  Condition,
  ListOptions,
  PutOptions,
  R2MultipartUpload,
  R2Object,
  Range,
} from "../../../sdk/bucket.ts";
import type { Ask } from "../ask.ts";
import { BucketObject, BucketObjectBody, type Head } from "./bucket-object.ts";
import { attributesOf, checksumOf, conditionOf, listingOf, rangeOf, ssecOf } from "./bucket-options.ts";
import { BucketWire } from "./bucket-wire.ts";
import { integerOf } from "./values.ts";

type OnlyIf = { onlyIf?: Condition | Headers };

export class Bucket {
  readonly #wire: BucketWire;

  constructor(ask: Ask, name: string) {
    this.#wire = new BucketWire(ask, name);
  }

  async head(key: string): Promise<R2Object | null> {
    const { status, json } = await this.#wire.read<Head>("head", { object: String(key) });
    return status === 404 ? null : new BucketObject(json);
  }

  async get(key: string, options?: OnlyIf & { range?: Range | Headers }): Promise<R2Object | null> {
    const { status, json, rest } = await this.#wire.read<Head>("get", {
      object: String(key),
      onlyIf: conditionOf(options?.onlyIf),
      ...rangeOf(options?.range),
      ...ssecOf(options),
    });
    if (status === 404) return null;
    return status === 412 ? new BucketObject(json) : new BucketObjectBody(json, rest);
  }

  async put(key: string, value: unknown, options?: OnlyIf & PutOptions): Promise<R2Object | null> {
    const request = {
      object: String(key),
      onlyIf: conditionOf(options?.onlyIf),
      ...attributesOf(options ?? {}),
      ...checksumOf(options ?? {}),
      ...ssecOf(options),
    };
    const { status, json } = await this.#wire.write<Head>("put", request, value);
    return status === 412 ? null : new BucketObject(json);
  }

  async delete(keys: string | string[]): Promise<void> {
    await this.#wire.write("delete", { objects: [keys].flat().map(String) });
  }

  async list(options?: ListOptions): Promise<object> {
    const { json } = await this.#wire.read<{ objects: Head[] }>("list", listingOf(options ?? {}));
    return { ...json, objects: json.objects.map((head) => new BucketObject(head)) };
  }

  async createMultipartUpload(key: string, options?: Attributes): Promise<R2MultipartUpload> {
    const request = { object: String(key), ...attributesOf(options ?? {}), ...ssecOf(options) };
    const { json } = await this.#wire.write<{ uploadId: string }>("createMultipartUpload", request);
    return this.resumeMultipartUpload(key, json.uploadId);
  }

  resumeMultipartUpload(key: string, uploadId: string): R2MultipartUpload {
    const wire = this.#wire;
    const upload = { object: String(key), uploadId: String(uploadId) };
    return {
      key: upload.object,
      uploadId: upload.uploadId,
      async uploadPart(number, value, options?: object) {
        const request = { ...upload, partNumber: partNumberOf(number), ...ssecOf(options) };
        const { json } = await wire.write<{ etag: string }>("uploadPart", request, value);
        return { partNumber: request.partNumber, etag: json.etag };
      },
      async complete(uploaded) {
        const parts = uploaded.map(({ partNumber, etag }) => ({ part: partNumberOf(partNumber), etag }));
        return new BucketObject(
          (await wire.write<Head>("completeMultipartUpload", { ...upload, parts })).json,
        );
      },
      async abort() {
        await wire.write("abortMultipartUpload", upload);
      },
    };
  }
}

function partNumberOf(given: number): number {
  const number = integerOf(given) ?? 0;
  if (number >= 1 && number <= BUCKET_LIMITS.parts) return number;
  throw new TypeError(`A part's number must be from 1 to ${BUCKET_LIMITS.parts}, not ${given}`);
}
