import { asciiJson, BUCKET_HEADERS, STORE_PATHS } from "../../../model/stores.ts";
import type { Ask } from "../ask.ts";
import { bodyOfCall, ledBy } from "./bodies.ts";
import { bytesOf, failedAs, unexpected } from "./values.ts";

export interface Answer<Json> {
  /** 404 if there is no such object, and 412 if a condition does not hold. */
  status: number;
  json: Json;
}

/** The requests of one bucket. */
export class BucketWire {
  readonly #ask: Ask;
  readonly #path: string;

  constructor(ask: Ask, name: string) {
    this.#ask = ask;
    this.#path = `${STORE_PATHS.buckets}/${name}`;
  }

  async read<Json>(method: string, request: object): Promise<Answer<Json> & { rest: ReadableStream }> {
    const headers = { [BUCKET_HEADERS.request]: asciiJson(JSON.stringify({ method, ...request })) };
    const { status, body, jsonBytes } = await this.#send(method, { headers });
    const reader = body.getReader();
    let start = Buffer.alloc(0);
    while (start.length < jsonBytes) {
      const { value, done } = await reader.read();
      if (done) throw new Error(`${method}: The answer was cut short`);
      start = Buffer.concat([start, value]);
    }
    const rest = bodyOfCall(reader, new Uint8Array(start.subarray(jsonBytes)));
    return { status, json: JSON.parse(start.toString("utf8", 0, jsonBytes)), rest };
  }

  async write<Json>(method: string, request: object, value: unknown = null): Promise<Answer<Json>> {
    const json = Buffer.from(JSON.stringify({ method, ...request }));
    const headers = { [BUCKET_HEADERS.jsonBytes]: String(json.length) };
    const { status, body } = await this.#send(method, { method: "PUT", headers, body: bodyOf(json, value) });
    return { status, json: JSON.parse(await new Response(body).text()) };
  }

  async #send(
    method: string,
    init: RequestInit,
  ): Promise<{ status: number; body: ReadableStream; jsonBytes: number }> {
    const response = await this.#ask(this.#path, init).catch(failedAs(method));
    const jsonBytes = Number(response.headers.get(BUCKET_HEADERS.jsonBytes));
    if (!jsonBytes || !response.body) throw await unexpected(method, response);
    return { status: response.status, body: response.body, jsonBytes };
  }
}

function bodyOf(json: Uint8Array, value: unknown): RequestInit["body"] {
  if (value instanceof ReadableStream) return ledBy(json, value.getReader());
  if (value instanceof Blob) return new Blob([json, value]);
  const bytes = typeof value === "string" || value === null ? Buffer.from(value ?? "") : bytesOf(value);
  if (!bytes) throw new TypeError("An object must be a string, bytes, a Blob or a ReadableStream");
  return Buffer.concat([json, bytes]);
}
