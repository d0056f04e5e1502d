import { CHECKSUMS } from "../../../model/stores.ts";
import type { HttpMetadata, R2Object, R2ObjectBody, Range } from "../../../sdk/bucket.ts";
import { HTTP_FIELDS } from "./bucket-options.ts";

/** An object as the services describe it. */
export interface Head {
  name: string;
  version: string;
  size: number;
  etag: string;
  uploaded: number;
  httpFields: Omit<HttpMetadata, "cacheExpiry"> & { cacheExpiry?: string };
  customFields: { k: string; v: string }[];
  checksums: Record<number, string | undefined>;
  range?: Range;
  storageClass: string;
}

export class BucketObject implements R2Object {
  readonly key;
  readonly version;
  readonly size;
  readonly etag;
  readonly httpEtag;
  readonly uploaded;
  readonly checksums: R2Object["checksums"];
  readonly httpMetadata: HttpMetadata;
  readonly customMetadata;
  readonly range;
  readonly storageClass;

  constructor(head: Head) {
    this.key = head.name;
    this.version = head.version;
    this.size = head.size;
    this.etag = head.etag;
    this.httpEtag = `"${head.etag}"`;
    this.uploaded = new Date(head.uploaded);
    const sums = CHECKSUMS.flatMap((name, at) =>
      head.checksums[at] ? [[name, head.checksums[at]] as const] : [],
    );
    this.checksums = {
      ...Object.fromEntries(
        sums.map(([name, hex]) => [name, new Uint8Array(Buffer.from(hex, "hex")).buffer]),
      ),
      toJSON: () => Object.fromEntries(sums),
    };
    const { cacheExpiry, ...texts } = head.httpFields;
    this.httpMetadata = cacheExpiry ? { ...texts, cacheExpiry: new Date(Number(cacheExpiry)) } : texts;
    this.customMetadata = Object.fromEntries(head.customFields.map(({ k, v }) => [k, v]));
    this.range = head.range;
    this.storageClass = head.storageClass;
  }

  writeHttpMetadata(headers: Headers): void {
    for (const [name, header] of HTTP_FIELDS) {
      const value = this.httpMetadata[name];
      if (value === undefined) continue;
      // Node's headers hold only Latin-1. workerd's send other text as UTF-8.
      headers.set(header, /[\u0100-\uffff]/.test(value) ? Buffer.from(value).toString("latin1") : value);
    }
    const { cacheExpiry } = this.httpMetadata;
    if (cacheExpiry) headers.set("expires", cacheExpiry.toUTCString());
  }
}

export class BucketObjectBody extends BucketObject implements R2ObjectBody {
  readonly #body: ReadableStream;
  readonly #reading: Response;

  constructor(head: Head, body: ReadableStream) {
    super(head);
    this.#body = body;
    this.#reading = new Response(body);
  }

  get body(): ReadableStream {
    return this.#body;
  }

  get bodyUsed(): boolean {
    return this.#reading.bodyUsed;
  }

  arrayBuffer(): Promise<ArrayBuffer> {
    return this.#reading.arrayBuffer();
  }

  async bytes(): Promise<Uint8Array> {
    return new Uint8Array(await this.arrayBuffer());
  }

  text(): Promise<string> {
    return this.#reading.text();
  }

  async json<Json>(): Promise<Json> {
    return JSON.parse(await this.text());
  }

  async blob(): Promise<Blob> {
    return new Blob([await this.arrayBuffer()], { type: this.httpMetadata.contentType });
  }
}
