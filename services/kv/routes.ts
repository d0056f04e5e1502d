/** The protocol of workerd's KV binding. A client on Node puts the key in the query, where no proxy tidies it. */
import { unescape as decoded } from "node:querystring";
import { buffer } from "node:stream/consumers";
import { Hono } from "hono";
import { z } from "zod";
import { tooLarge } from "../../model/body.ts";
import { KIB } from "../../model/limits.ts";
import type { Logger } from "../../model/log.ts";
import { parseJsonAs } from "../../model/problems.ts";
import {
  asciiJson,
  KV_LIMITS,
  KV_METADATA_HEADER,
  KV_MISSING_STATUS,
  STORE_PATHS,
} from "../../model/stores.ts";
import { countedAs, type ServiceContext, type ServiceRoutes, type ServicesEnv } from "../context.ts";
import { bodyOf, OWN_HEADERS, send } from "../stores/transfer.ts";
import type { Kv } from "./kv.ts";
import { checkWithin, invalid, parsed } from "./rules.ts";

const BULK_REQUEST_BYTES = 512 * KIB;

/** A value of a bulk read is in memory as bytes, as text and in the answer, where a byte may become an escape. */
const HELD_PER_BYTE = 8;

const Bulk = z.object({
  keys: z.array(z.string()),
  type: z.string().default("text"),
  withMetadata: z.boolean().default(false),
  cacheTtl: z.coerce.number().optional(),
});

export function kvRoutes(kv: Kv, logger: Logger): ServiceRoutes {
  const path = `${STORE_PATHS.kv}/:name` as const;
  return new Hono<ServicesEnv>()
    .use(path, countedAs("kv"))
    .get(path, async (c) => {
      const { key, query, number } = targetOf(c);
      if (key === undefined) {
        const [prefix, cursor] = [query.get("prefix") ?? "", query.get("cursor") ?? undefined];
        const page = await kv.list(c.var.caller, c.req.param("name"), {
          prefix,
          cursor,
          limit: number("key_count_limit"),
        });
        const keys = page.entries.map(({ key: name, expiresAt, details }) => ({
          name,
          expiration: expiresAt && expiresAt.getTime() / 1000,
          metadata: details || undefined,
        }));
        return answer({ keys, list_complete: page.cursor === undefined, cursor: page.cursor });
      }
      checkWithin("cacheTtl", number("cache_ttl"), KV_LIMITS.leastCacheTtlSeconds);
      await using entry = await kv.get(c.var.caller, c.req.param("name"), key);
      if (!entry) return new Response("", { status: KV_MISSING_STATUS, headers: OWN_HEADERS });
      const headers: Record<string, string> = entry.details
        ? { [KV_METADATA_HEADER]: asciiJson(entry.details) }
        : {};
      return await send(c, { headers, entry, span: { start: 0, length: entry.size } }, logger);
    })
    .post(path, async (c) => {
      const request = parseJsonAs(Bulk, String(await c.var.body(BULK_REQUEST_BYTES)), "The request");
      return answer(await bulk(c, kv, c.req.param("name"), request));
    })
    .put(path, async (c) => {
      const { key = "", number } = targetOf(c);
      const header = c.env.incoming.headers[KV_METADATA_HEADER];
      await kv.put(c.var.caller, c.req.param("name"), key, bodyOf(c), {
        expiration: number("expiration"),
        expirationTtl: number("expiration_ttl"),
        // workerd sends UTF-8, which Node reads as Latin-1.
        metadata: header === undefined ? undefined : Buffer.from(String(header), "latin1").toString(),
      });
      return c.body(null, 204);
    })
    .delete(path, async (c) => {
      await kv.delete(c.var.caller, c.req.param("name"), targetOf(c).key ?? "");
      return c.body(null, 204);
    });
}

/** From the target as it was sent. workerd has the key as the whole path. */
function targetOf({ env }: ServiceContext) {
  const [, path = "", search] = /^\/([^?]*)\??(.*)/s.exec(env.incoming.url ?? "") ?? [];
  const query = new URLSearchParams(search);
  return {
    query,
    key: query.has("urlencoded") ? decoded(path) : (query.get("key") ?? undefined),
    number: (name: string) => (query.has(name) ? Number(query.get(name)) : undefined),
  };
}

async function bulk(
  c: ServiceContext,
  kv: Kv,
  namespace: string,
  request: z.infer<typeof Bulk>,
): Promise<object> {
  const { keys, type, withMetadata, cacheTtl } = request;
  if (type !== "text" && type !== "json") throw invalid('Several keys can be read only as "text" or "json"');
  checkWithin("cacheTtl", cacheTtl, KV_LIMITS.leastCacheTtlSeconds);
  const found = new Map<string, unknown>();
  let totalBytes = 0;
  for await (const [key, entry] of kv.getEach(c.var.caller, namespace, keys)) {
    found.set(key, null);
    if (!entry) continue;
    totalBytes += entry.size;
    if (totalBytes > KV_LIMITS.valueBytes) throw tooLarge("The sum of the values", KV_LIMITS.valueBytes);
    c.var.hold.reserve(HELD_PER_BYTE * entry.size);
    const bytes = entry.read({ start: 0, length: entry.size });
    const text = new TextDecoder().decode(bytes instanceof Uint8Array ? bytes : await buffer(bytes));
    const value = type === "json" ? parsed(text, `The value of "${key}"`) : text;
    found.set(key, withMetadata ? { value, metadata: JSON.parse(entry.details || "null") } : value);
  }
  return Object.fromEntries(found);
}

function answer(json: object): Response {
  return new Response(JSON.stringify(json), { headers: OWN_HEADERS });
}
