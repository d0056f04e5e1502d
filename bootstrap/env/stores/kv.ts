/** A KV namespace on Node, which takes and gives what workerd's own binding does. */
import {
  asciiJson,
  KV_LIMITS,
  KV_METADATA_HEADER,
  KV_MISSING_STATUS,
  STORE_PATHS,
} from "../../../model/stores.ts";
import type { KVNamespace } from "../../../sdk/index.ts";
import type { Ask } from "../ask.ts";
import { bodyOfCall } from "./bodies.ts";
import { bytesOf, failedAs, integerOf, unexpected } from "./values.ts";

type As = string | { type?: string; cacheTtl?: number } | null | undefined;
type Query = Record<string, string | number | null | undefined>;

export class KvNamespace {
  readonly #ask: Ask;
  readonly #path: string;

  constructor(ask: Ask, name: string) {
    this.#ask = ask;
    this.#path = `${STORE_PATHS.kv}/${name}`;
  }

  async get(key: string | string[], as?: As): Promise<unknown> {
    return Array.isArray(key) ? this.#getMany(key, as, false) : (await this.#getOne(key, as)).value;
  }

  getWithMetadata(key: string | string[], as?: As): Promise<unknown> {
    return Array.isArray(key) ? this.#getMany(key, as, true) : this.#getOne(key, as);
  }

  async put(key: string, value: unknown, options?: Parameters<KVNamespace["put"]>[2]): Promise<void> {
    const { expiration, expirationTtl, metadata } = options ?? {};
    const query = {
      expiration: integerOf(expiration),
      expiration_ttl: integerOf(expirationTtl),
      key: checked("PUT", key),
    };
    const body =
      value instanceof ReadableStream
        ? value
        : typeof value === "object" && value
          ? bytesOf(value)
          : String(value);
    if (body === undefined) throw new TypeError("A KV value must be a string, bytes or a ReadableStream");
    const headers = new Headers();
    if (metadata !== undefined && metadata !== null)
      headers.set(KV_METADATA_HEADER, asciiJson(JSON.stringify(metadata)));
    await this.#send("PUT", query, { method: "PUT", headers, body });
  }

  async delete(key: string): Promise<void> {
    await this.#send("DELETE", { key: checked("DELETE", key) }, { method: "DELETE" });
  }

  async list(options?: Parameters<KVNamespace["list"]>[0]): Promise<object> {
    const { prefix, cursor } = options ?? {};
    const limit = integerOf(options?.limit) ?? 0;
    const response = await this.#send("GET", {
      prefix,
      cursor,
      key_count_limit: limit > 0 ? limit : undefined,
    });
    const page: { keys: { metadata?: string }[] } = JSON.parse(await response.text());
    const keys = page.keys.map((key) =>
      key.metadata ? { ...key, metadata: JSON.parse(key.metadata) } : key,
    );
    return { ...page, keys, cacheStatus: null };
  }

  async #getOne(key: string, as: As): Promise<{ value: unknown; metadata: unknown; cacheStatus: null }> {
    const { type = "text", cacheTtl } = optionsOf(as);
    const response = await this.#send("GET", { key: checked("GET", key), cache_ttl: cacheTtl });
    if (response.status === KV_MISSING_STATUS) return { value: null, metadata: null, cacheStatus: null };
    const metadata: unknown = JSON.parse(response.headers.get(KV_METADATA_HEADER) ?? "null");
    return { value: await readAs(type, response), metadata, cacheStatus: null };
  }

  async #getMany(keys: string[], as: As, withMetadata: boolean): Promise<Map<string, unknown>> {
    const body = JSON.stringify({ keys: keys.map(String), withMetadata, ...optionsOf(as) });
    const response = await this.#send("GET_BULK", {}, { method: "POST", body });
    return new Map(Object.entries(JSON.parse(await response.text())));
  }

  async #send(operation: string, query: Query, init?: RequestInit): Promise<Response> {
    const search = new URLSearchParams();
    for (const [name, value] of Object.entries(query))
      if (value !== undefined && value !== null) search.set(name, String(value));
    const lead = `KV ${operation} failed`;
    const response = await this.#ask(`${this.#path}?${search}`, init).catch(failedAs(lead));
    if (response.ok || (response.status === KV_MISSING_STATUS && !init)) return response;
    throw await unexpected(lead, response);
  }
}

function optionsOf(as: As): { type?: string | undefined; cacheTtl?: number | undefined } {
  return typeof as === "string" ? { type: as } : { type: as?.type, cacheTtl: integerOf(as?.cacheTtl) };
}

function checked(operation: string, name: unknown): string {
  const key = String(name);
  if (["", ".", ".."].includes(key)) throw new TypeError(`"${key}" can't be a key`);
  const bytes = Buffer.byteLength(key);
  if (bytes <= KV_LIMITS.keyBytes) return key;
  throw new Error(
    `KV ${operation} failed: 414 The key has ${bytes} bytes, and may have ${KV_LIMITS.keyBytes}`,
  );
}

async function readAs(type: string, response: Response): Promise<unknown> {
  if (type === "stream") return response.body && bodyOfCall(response.body.getReader());
  // `text` would drop a byte order mark, which workerd gives back.
  if (type === "text") return Buffer.from(await response.arrayBuffer()).toString();
  if (type === "json" || type === "arrayBuffer") return response[type]();
  await response.body?.cancel();
  throw new TypeError(`A value can be read as "text", "json", "arrayBuffer" or "stream", not as "${type}"`);
}
