/** Values on their way in and out, never held whole. */
import { pipeline } from "node:stream/promises";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { LoamsError, systemCodeOf } from "../../model/errors.ts";
import type { Logger } from "../../model/log.ts";
import type { Span } from "../../model/static-site.ts";
import { MOST_BYTES_IN_ROW, type OpenEntry } from "../../store/entries.ts";
import { ledBy, type Source } from "../../store/source.ts";
import type { ServiceContext } from "../context.ts";

/** A transfer that stands still for this long is cut, since it holds some of the org's quota. */
const STALL_MS = 300_000;

/** One URL gives many answers, and a proxy must keep none. */
export const OWN_HEADERS = {
  "cache-control": "no-store, no-transform",
  "content-type": "application/octet-stream",
};

export function cutIfStalled({ env: { outgoing } }: ServiceContext): void {
  outgoing.setTimeout(STALL_MS, () => outgoing.destroy());
}

/** The request's body. A refusal on the way leaves it open, to be answered. */
export function bodyOf(c: ServiceContext): Source {
  const { incoming } = c.env;
  const declared = incoming.headers["content-length"];
  const length = declared === undefined ? undefined : Number(declared);
  // This much is read, and copied, before the write waits for its turn.
  c.var.hold.reserve(2 * Math.min(length ?? MOST_BYTES_IN_ROW, MOST_BYTES_IN_ROW));
  async function* chunks(): AsyncGenerator<Uint8Array> {
    cutIfStalled(c);
    yield* incoming.iterator({ destroyOnReturn: false });
    // Over HTTP/2 a body that is given up ends like a whole one.
    if (incoming.aborted) throw new LoamsError("VALIDATION_ERROR", "The body was cut short");
  }
  return { chunks: chunks(), length };
}

/** Refuses a source as soon as it is known to be too long. `watch` sees each chunk. */
export function limited(
  { chunks, length }: Source,
  mostBytes: number,
  refusal: () => Error,
  watch?: (chunk: Uint8Array) => void,
): Source {
  if ((length ?? 0) > mostBytes) throw refusal();
  async function* counted(): AsyncGenerator<Uint8Array> {
    let bytes = 0;
    for await (const chunk of chunks) {
      bytes += chunk.length;
      if (bytes > mostBytes) throw refusal();
      watch?.(chunk);
      yield chunk;
    }
  }
  return { chunks: counted(), length };
}

interface Answer {
  headers: Record<string, string>;
  /** Goes before the entry's bytes. */
  lead?: Uint8Array;
  entry: OpenEntry;
  span: Span;
}

/** Resolves once the entry is no longer read. */
export async function send(
  c: ServiceContext,
  { headers, lead, entry, span }: Answer,
  logger: Logger,
): Promise<Response> {
  const bytes = entry.read(span);
  const length = String((lead?.length ?? 0) + span.length);
  const { outgoing } = c.env;
  c.set("status", 200);
  for (const [name, value] of Object.entries({ ...OWN_HEADERS, ...headers, "content-length": length }))
    outgoing.setHeader(name, value);
  if (bytes instanceof Uint8Array) {
    outgoing.end(lead ? Buffer.concat([lead, bytes]) : bytes);
    return RESPONSE_ALREADY_SENT;
  }
  cutIfStalled(c);
  await pipeline(lead ? ledBy(lead, bytes) : bytes, outgoing).catch((error: unknown) => {
    if (systemCodeOf(error)?.startsWith("ERR_STREAM_")) return;
    logger.error({ err: error }, "A stored value could not be read");
  });
  return RESPONSE_ALREADY_SENT;
}
