/** What Dapr's HTTP binding would send for a call, and after a redirect. */
import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import { forwardable, pairsOf } from "../../model/headers.ts";
import { parseAs, table } from "../../model/problems.ts";
import type { BindingRequest } from "./protocol.ts";

const HeaderName = z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, "must be the name of a header");
const HeaderValue = z.string().regex(/^[\t\x20-\x7e]*$/, "must be one line of ASCII");

/** A call's own `errorIfNot2XX` is read in the same way. */
export const Truth = z.stringbool({ error: "must be true or false" });

export const HttpMetadata = table({
  url: z
    .url({ protocol: /^https?$/, error: "must be an http or https URL" })
    .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), "must hold no password; use securityToken"),
  securityToken: HeaderValue.optional(),
  securityTokenHeader: HeaderName.toLowerCase().default("authorization"),
  errorIfNot2XX: Truth.default(true),
});
export type HttpMetadata = z.infer<typeof HttpMetadata>;

const Operation = z.enum(["create", "get", "head", "post", "put", "patch", "delete", "options", "trace"]);
const WITH_BODY = ["POST", "PUT", "PATCH"];
const JSON_TYPE = "application/json; charset=utf-8";
const NOT_THE_CALLERS = new Set(["host", "content-length"]);

export interface HttpRequest {
  url: URL;
  method: string;
  headers: Record<string, string>;
  body: Uint8Array | undefined;
}

export function requestOf(binding: HttpMetadata, { operation, data, metadata }: BindingRequest): HttpRequest {
  const method = parseAs(Operation, operation, "operation").replace("create", "post").toUpperCase();
  const body = WITH_BODY.includes(method) ? data : undefined;
  const lines = Object.entries(metadata)
    .filter(([key]) => /^(?:[A-Z]|trace(?:parent|state)$)/.test(key))
    .flatMap(([key, value]) => [
      parseAs(HeaderName, key, "A key of metadata"),
      parseAs(HeaderValue, value, key),
    ]);
  const { securityToken, securityTokenHeader } = binding;
  const headers = {
    accept: JSON_TYPE,
    ...(body && { "content-type": JSON_TYPE }),
    // The answer to a TRACE would show the token to the function.
    ...(securityToken && method !== "TRACE" && { [securityTokenHeader]: securityToken }),
    ...Object.fromEntries(
      pairsOf(forwardable(lines, NOT_THE_CALLERS)).map(([name, value]) => [name.toLowerCase(), value]),
    ),
  };
  return { url: urlUnder(binding.url, metadata.path ?? ""), method, headers, body };
}

/** The path may have a query. Servers differ in what they take for a step up, so all that any does is refused. */
export function urlUnder(base: string, target: string): URL {
  const url = new URL(base);
  const [, path = "", query] = /^([^?]*)(?:\?(.*))?$/s.exec(target) ?? [];
  const decoded = path.replace(/%(?:25)*([0-9a-f]{2})/gi, (_, hex) =>
    String.fromCharCode(Number.parseInt(hex, 16)),
  );
  if (/\p{Cc}/u.test(target) || /(?:^|[/\\])\.\.\s*(?:[/\\;\0]|$)/.test(decoded))
    throw new LoamsError(
      "VALIDATION_ERROR",
      "metadata.path must stay under the binding's URL, and be one line",
    );
  if (path) url.pathname = `${url.pathname.replace(/\/$/, "")}/${path.replace(/^\/+/, "")}`;
  if (query) url.search = url.search ? `${url.search}&${query}` : `?${query}`;
  return url;
}

/** Credentials stay with the origin that they were meant for. */
export function redirected(
  binding: HttpMetadata,
  request: HttpRequest,
  status: number,
  location: string | undefined,
): HttpRequest | undefined {
  const url = location === undefined ? null : URL.parse(location, request.url.href);
  if (!url || !/^https?:$/.test(url.protocol) || ![301, 302, 303, 307, 308].includes(status))
    return undefined;
  const isRepeated = status >= 307 || request.method === "HEAD";
  const dropped = [
    ...(url.origin === request.url.origin ? [] : ["authorization", "cookie", binding.securityTokenHeader]),
    ...(isRepeated ? [] : ["content-type"]),
  ];
  const headers = Object.fromEntries(
    Object.entries(request.headers).filter(([name]) => !dropped.includes(name)),
  );
  return isRepeated ? { ...request, url, headers } : { url, headers, method: "GET", body: undefined };
}
