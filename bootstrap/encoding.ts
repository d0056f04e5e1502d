/**
 * One rule for compressed responses on every engine, that of Workers: a body under
 * `Content-Encoding: gzip` or `br` is compressed by the platform, unless `encodeBody` is "manual".
 * Two things differ from workerd's own way: each chunk is flushed, so that a stream is not held
 * back, and a body that a framework has already gzipped is not gzipped again.
 */
import type { Transform } from "node:stream";

/** What `fetch` asks for. Node would decode further encodings, which a response that is handed on could not get back. */
export const ACCEPT_ENCODING = "gzip, br";

/** Responses, and bodies, whose bytes need nothing more. */
const encoded = new WeakSet<object>();

/** No engine tells later what `encodeBody` a response was made with, so it is noted at the making. */
export function watchEncodeBody(): void {
  const watched = new Proxy(Response, {
    construct(target, args, newTarget): Response {
      const response: Response = Reflect.construct(target, args, newTarget === watched ? target : newTarget);
      const init: unknown = args[1];
      const isManual =
        init instanceof Object && (encoded.has(init) || Reflect.get(init, "encodeBody") === "manual");
      if (isManual) encoded.add(response);
      return response;
    },
  });
  globalThis.Response = watched;
}

/** For an engine that hands on an unread upstream body as it came. */
export function keepAsFetched(response: Response): Response {
  if (response.headers.has("content-encoding") && response.body) encoded.add(response.body);
  return response;
}

export function withEncodedBody(response: Response): Response {
  const { headers } = response;
  const encoding = headers.get("content-encoding");
  if (encoding !== "gzip" && encoding !== "br") return response;
  const { body, status, statusText } = response;
  if (!body || encoded.has(response) || encoded.has(body)) return response;
  const init = { status, statusText, headers, encodeBody: "manual" };
  const result = new Response(body.pipeThrough(encoder(encoding)), init);
  result.headers.delete("content-length");
  return result;
}

function encoder(encoding: "gzip" | "br"): TransformStream<Uint8Array, Uint8Array> {
  let compressor: Transform | "none" | undefined;
  return new TransformStream({
    async transform(chunk, controller) {
      if (chunk.length === 0) return;
      const isGzipped = encoding === "gzip" && chunk[0] === 0x1f && (chunk[1] ?? 0x8b) === 0x8b;
      compressor ??= isGzipped ? "none" : compressInto(controller, encoding);
      const stream = compressor;
      if (stream === "none") controller.enqueue(chunk);
      else await new Promise((resolve) => stream.write(chunk, resolve));
    },
    async flush(controller) {
      const stream = compressor ?? compressInto(controller, encoding);
      if (stream !== "none") await new Promise((resolve) => stream.once("end", resolve).end());
    },
  });
}

function compressInto(
  controller: TransformStreamDefaultController<Uint8Array>,
  encoding: "gzip" | "br",
): Transform {
  const { createGzip, createBrotliCompress, constants } = process.getBuiltinModule("node:zlib");
  const params = { [constants.BROTLI_PARAM_QUALITY]: 4 };
  const stream =
    encoding === "gzip"
      ? createGzip({ flush: constants.Z_SYNC_FLUSH })
      : createBrotliCompress({ flush: constants.BROTLI_OPERATION_FLUSH, params });
  return stream.on("data", (chunk: Buffer) => {
    try {
      controller.enqueue(new Uint8Array(chunk));
    } catch {
      // The reader has gone. The pipe fails by itself on its next write.
    }
  });
}
