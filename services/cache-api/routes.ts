/** The protocol of workerd's Cache API. Each request has the URL and the headers of the one that is the key. */
import { ServerResponse } from "node:http";
import { finished } from "node:stream/promises";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { Hono } from "hono";
import { LoamsError } from "../../model/errors.ts";
import { forwardable, writeHead } from "../../model/headers.ts";
import { SCHEME_HEADER } from "../../model/instance-protocol.ts";
import { LIMITS } from "../../model/limits.ts";
import { CACHE_NAME_HEADER } from "../../model/workers/cache.ts";
import { WORKER_PATHS } from "../../model/workers/protocol.ts";
import { countedAs, type ServiceContext, type ServiceRoutes, type ServicesEnv } from "../context.ts";
import { cutIfStalled } from "../stores/transfer.ts";
import { answerOf } from "./answer.ts";
import { type Message, parseMessage } from "./message.ts";
import type { Lookup, Responses } from "./responses.ts";

/** workerd tells a hit by this alone, since a response of any status may have been kept. */
const STATUS_HEADER = "cf-cache-status";

const RESTATED = new Set([STATUS_HEADER, "content-length"]);
const BODILESS_STATUSES = [204, 304];

export function cacheRoutes(responses: Responses): ServiceRoutes {
  const path = WORKER_PATHS.cache;
  return new Hono<ServicesEnv>()
    .use(path, countedAs("cache"))
    .get(path, async (c) => {
      const lookup = lookupOf(c);
      const kept = await responses.match(c.var.caller, lookup);
      if (!kept) return c.body(null, 404, { [STATUS_HEADER]: "MISS" });
      // Until it has been sent it stays in memory, even if the cache lets it go.
      c.var.hold.reserve(kept.body.length);
      return sendHit(c, answerOf(kept, lookup.headers));
    })
    .put(path, async (c) => {
      const message = await received(c);
      // Cloudflare keeps far larger ones, so an app takes it that the earlier response has been replaced.
      if (!message) await responses.delete(c.var.caller, lookupOf(c));
      const isKept = message && (await responses.put(c.var.caller, lookupOf(c), message));
      return c.body(null, isKept ? 204 : 413);
    })
    .on("PURGE", path, async (c) =>
      c.body(null, (await responses.delete(c.var.caller, lookupOf(c))) ? 200 : 404),
    );
}

function lookupOf({ env }: ServiceContext): Lookup {
  const { headers, url } = env.incoming;
  return {
    cache: headers[CACHE_NAME_HEADER]?.toString(),
    url: `${headers[SCHEME_HEADER] ?? "http"}://${headers.host?.toLowerCase()}${url}`,
    headers,
  };
}

/** Undefined if it can't be held. The rest is then read and dropped, since workerd hears nothing until it has sent all. */
async function received(c: ServiceContext): Promise<Message | undefined> {
  cutIfStalled(c);
  try {
    return parseMessage(await c.var.body(LIMITS.cachedResponseBytes));
  } catch (error) {
    if (!(error instanceof LoamsError)) throw error;
    c.var.hold.release();
    await c.env.incoming.forEach(() => {});
    return undefined;
  }
}

async function sendHit(c: ServiceContext, { status, reason, headers, body }: Message): Promise<Response> {
  const { outgoing } = c.env;
  if (!(outgoing instanceof ServerResponse))
    throw new LoamsError("VALIDATION_ERROR", "The cache speaks HTTP/1.1");
  const length = BODILESS_STATUSES.includes(status) ? [] : ["content-length", String(body.length)];
  c.set("status", 200);
  cutIfStalled(c);
  writeHead(outgoing, status, reason, [
    ...forwardable([...headers].flat(), RESTATED),
    STATUS_HEADER,
    "HIT",
    ...length,
  ]);
  await finished(outgoing.end(body)).catch(() => {});
  return RESPONSE_ALREADY_SENT;
}
