/** An HTTP request from another function, as an app's `OnInvoke` takes it, and the answer back in HTTP. */
import { unescape as percentDecoded } from "node:querystring";
import { Readable } from "node:stream";
import { headerValue } from "../../../model/headers.ts";
import type { InternalRequest, InternalResponse } from "../../../model/internal-call.ts";
import { LIMITS } from "../../../model/limits.ts";
import { callBack, type Way } from "./callback.ts";
import { AppCallback } from "./generated/dapr_pb.ts";
import { contentTypeOf, httpFailureOf, invocationOf, metadataIn } from "./translation.ts";

export async function onInvoke(
  way: Way,
  { method, target, headers, body }: InternalRequest,
): Promise<InternalResponse> {
  const request = {
    ...invocationOf(method, target),
    contentType: headerValue(headers, "content-type"),
    data: { value: body ? await way.hold.read(body, LIMITS.grpcMessageBytes) : undefined },
  };
  const { invocationId, status, message, ...reply } = await callBack(
    way,
    AppCallback.method.onInvoke,
    request,
    headers,
  );
  const failure = {
    code: status,
    message: percentDecoded(headerValue(reply.trailers, "grpc-message") ?? ""),
  };
  const type = message ? contentTypeOf(message) : "application/json";
  const bytes = message ? (message.data?.value ?? new Uint8Array()) : Buffer.from(JSON.stringify(failure));
  return {
    invocationId,
    status: message ? 200 : httpFailureOf(status),
    headers: [
      ...metadataIn(reply.headers),
      ...(type ? ["content-type", type] : []),
      "content-length",
      String(bytes.length),
    ],
    body: Readable.from([bytes], { objectMode: false }),
    trailers: [],
  };
}
