/** From a request to its answer. */
import { type ErrorCode, LoamsError } from "../../model/errors.ts";
import { type HeaderLines, pairsOf } from "../../model/headers.ts";
import type { InvocationRequest } from "../runner.ts";
import { REVALIDATE } from "./file-headers.ts";
import { candidatesFor, parsePath } from "./paths.ts";
import { type RequestHeaders, represent } from "./representation.ts";
import type { StoredSite } from "./stored-site.ts";

export interface Answer {
  status: number;
  headers: HeaderLines;
  /** Nothing is read until this is. */
  body?: AsyncIterable<Uint8Array> | Uint8Array[] | undefined;
}

export async function answerOf(
  site: StoredSite,
  request: InvocationRequest,
  invocationId: string,
  signal: AbortSignal,
): Promise<Answer> {
  const { method, target } = request;
  const refusal = (code: ErrorCode, message: string, ...more: HeaderLines): Answer => {
    const { status, headers, body } = new LoamsError(code, message).render(invocationId);
    const bytes = Buffer.from(body);
    const lines = [...Object.entries(headers).flat(), ...more, "cache-control", REVALIDATE];
    return { status, headers: [...lines, "content-length", String(bytes.length)], body: [bytes] };
  };
  if (method !== "GET" && method !== "HEAD")
    return refusal("METHOD_NOT_ALLOWED", "A static site takes only GET and HEAD", "allow", "GET, HEAD");
  const [path = ""] = target.split("?", 1);
  const wanted = parsePath(path);
  if (!wanted)
    return refusal("VALIDATION_ERROR", 'The path is not percent-encoded UTF-8; write "%" as "%25"');

  const asked = byName(request.headers);
  // HTTP defines ranges for GET alone.
  if (method === "HEAD") asked.range = undefined;
  for (const candidate of candidatesFor(wanted, site.isSpa, asked.accept)) {
    const file = await site.find(candidate.file);
    if (!file) continue;
    if ("redirect" in candidate) {
      const location = (asked["x-forwarded-prefix"] ?? "") + candidate.redirect + target.slice(path.length);
      return {
        status: 301,
        headers: ["location", location, "cache-control", REVALIDATE, "content-length", "0"],
      };
    }
    const { status, isFallback = false } = candidate;
    const { body, ...head } = represent({ path: candidate.file, file, status, isFallback }, asked);
    return { ...head, body: body && site.read(body.whole, body.part, signal) };
  }
  return refusal("NOT_FOUND", "The site has no such file");
}

function byName(lines: HeaderLines): RequestHeaders {
  const headers: RequestHeaders = Object.create(null);
  for (const [name, value] of pairsOf(lines)) {
    const lower = name.toLowerCase();
    headers[lower] = lower in headers ? `${headers[lower]}, ${value}` : value;
  }
  return headers;
}
