/** Reads a request's JSON body, before any route parses it. */
import type { MiddlewareHandler } from "hono";
import { heldBody } from "../../model/body.ts";
import { FairShare } from "../../model/fair-share.ts";
import { weightOf } from "../../model/json.ts";
import { LIMITS } from "../../model/limits.ts";
import type { ApiEnv } from "./access.ts";

/** A body counts in its org's share of memory, with what it becomes when it is parsed, until it is answered. */
export function holdDocuments(): MiddlewareHandler<ApiEnv> {
  const memory = new FairShare(LIMITS.controlBodiesBytes);
  return async (c, next) => {
    const { method, url, headers, signal } = c.req.raw;
    // Only artifacts are PUT, and their route reads them itself.
    if (["GET", "HEAD", "PUT"].includes(method)) return next();
    const { read, hold, release } = heldBody(c.env.incoming, memory, c.var.token.org);
    try {
      const bytes = await read(LIMITS.controlBodyBytes);
      hold.reserve(weightOf(bytes, "The body", LIMITS.controlBodyValues));
      c.req.raw = new Request(url, { method, headers, signal, body: bytes.length > 0 ? bytes : null });
      await next();
    } finally {
      release();
    }
  };
}
