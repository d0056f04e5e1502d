/** From a request to its answer. */
import { type ErrorCode, LoamsError } from "../../model/errors.ts";
import type { HeaderLines } from "../../model/headers.ts";
import type { InvocationContext, InvocationRequest } from "../runner.ts";
import { cacheControlOf, REVALIDATE, typeHeaders } from "./file-headers.ts";
import { candidatesFor, parsePath } from "./paths.ts";
import { askedBy, type Representation, represent } from "./representation.ts";
import type { StoredSite } from "./stored-site.ts";
import { assetAnswerOf } from "./workers/answer.ts";

export interface Answer {
  status: number;
  headers: HeaderLines;
  /** Nothing is read until this is. */
  body?: AsyncIterable<Uint8Array> | Uint8Array[] | undefined;
}

export async function answerOf(
  site: StoredSite,
  context: InvocationContext,
  request: InvocationRequest,
  signal: AbortSignal,
): Promise<Answer> {
  try {
    const assets = await site.assets();
    if (assets) return readFrom(site, await assetAnswerOf(assets, context, request), signal);
  } catch (error) {
    if (error instanceof LoamsError && error.code === "RATE_LIMITED")
      return refusalOf(error, context.invocationId);
    throw error;
  }
  const answer = await plainAnswerOf(site, request, context.invocationId, signal);
  return { ...answer, headers: [...answer.headers, "x-content-type-options", "nosniff"] };
}

function readFrom(site: StoredSite, { body, ...head }: Representation, signal: AbortSignal): Answer {
  return { ...head, body: body && site.read(body.whole, body.part, signal) };
}

function refusalOf(error: LoamsError, invocationId: string, more: HeaderLines = []): Answer {
  const { status, headers, body } = error.render(invocationId);
  const bytes = Buffer.from(body);
  const lines = [...Object.entries(headers).flat(), ...more, "cache-control", REVALIDATE];
  return { status, headers: [...lines, "content-length", String(bytes.length)], body: [bytes] };
}

async function plainAnswerOf(
  site: StoredSite,
  request: InvocationRequest,
  invocationId: string,
  signal: AbortSignal,
): Promise<Answer> {
  const { method, target } = request;
  const refusal = (code: ErrorCode, message: string, ...more: HeaderLines): Answer =>
    refusalOf(new LoamsError(code, message), invocationId, more);
  if (method !== "GET" && method !== "HEAD")
    return refusal("METHOD_NOT_ALLOWED", "A static site takes only GET and HEAD", "allow", "GET, HEAD");
  const [path = ""] = target.split("?", 1);
  const wanted = parsePath(path);
  if (!wanted)
    return refusal("VALIDATION_ERROR", 'The path is not percent-encoded UTF-8; write "%" as "%25"');

  const asked = askedBy(request);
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
    const caching = ["cache-control", status === 404 ? REVALIDATE : cacheControlOf(candidate.file)];
    const found = {
      file,
      status,
      caching,
      type: typeHeaders(candidate.file),
      varies: isFallback ? ["Accept"] : [],
    };
    return readFrom(site, represent(found, asked), signal);
  }
  return refusal("NOT_FOUND", "The site has no such file");
}
