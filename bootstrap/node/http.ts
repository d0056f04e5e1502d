import type { IncomingMessage, ServerResponse } from "node:http";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { type HeaderLines, hasBody, writeHead } from "../../model/headers.ts";
import { CALL_HEADER, SCHEME_HEADER } from "../../model/instance-protocol.ts";
import { headersOf } from "./response-head.ts";

export function requestOf(incoming: IncomingMessage, outgoing: ServerResponse): Request {
  const { method = "GET", url, headersDistinct } = incoming;
  const headers = Object.entries(headersDistinct)
    .filter(([name]) => name !== CALL_HEADER && name !== SCHEME_HEADER)
    .flatMap(([name, values = []]) => values.map((value): [string, string] => [name, value]));
  const hungUp = new AbortController();
  outgoing.once("close", () => outgoing.writableFinished || hungUp.abort());
  const mayHaveBody = method !== "GET" && method !== "HEAD";
  return new Request(`${incoming.headers[SCHEME_HEADER] ?? "http"}://${incoming.headers.host}${url}`, {
    method,
    headers,
    body: mayHaveBody && hasBody(incoming.headers) ? ReadableStream.from(incoming) : null,
    duplex: "half",
    redirect: "manual",
    signal: hungUp.signal,
  });
}

export async function send(
  response: Response,
  outgoing: ServerResponse,
  added: HeaderLines = [],
): Promise<void> {
  const isHead = outgoing.req.method === "HEAD";
  writeHead(outgoing, response.status, response.statusText, headersOf(response, isHead).concat(added));
  if (!response.body || isHead) {
    outgoing.end();
    return response.body?.cancel();
  }

  await pipeline(Readable.fromWeb(response.body), outgoing);
}
