/** `InvokeService`, which is one message each way, whatever the function speaks. */
import { Readable } from "node:stream";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { LoamsError } from "../../../model/errors.ts";
import { statusLines } from "../../../model/grpc.ts";
import { forwardable, type HeaderLines, headerValue, pairsOf } from "../../../model/headers.ts";
import type { Gateway } from "../../../model/internal-call.ts";
import { LIMITS } from "../../../model/limits.ts";
import { PARENT_HEADER } from "../../../model/services-protocol.ts";
import type { Invocation } from "../../invocation/invocation.ts";
import { addToHead, type Call, type Method, unary } from "./call.ts";
import { callBack, type Way } from "./callback.ts";
import { AppCallback, Dapr, type InvokeRequest, type InvokeResponseSchema } from "./generated/dapr_pb.ts";
import { GrpcError } from "./status.ts";
import { contentTypeOf, grpcFailureOf, httpFailureOf, metadataIn, requestLineOf } from "./translation.ts";

const MOST_QUOTED_BYTES = 1000;
const OUTCOME = ["grpc-status", "grpc-message", "grpc-status-details-bin"];

type Answer = Promise<MessageInitShape<typeof InvokeResponseSchema>>;

export interface InvokeParts {
  invocation: Invocation;
  gateway: Pick<Gateway, "functionIn">;
}

export function invokeMethod({ invocation, gateway }: InvokeParts): Method {
  return unary(Dapr.method.invokeService, async ({ id, message }, call) => {
    const { caller, c, signal } = call;
    if (!message) throw new LoamsError("VALIDATION_ERROR", "The request has no message");
    const parent = c.req.header(PARENT_HEADER);
    const way: Way = {
      send: (request) => invocation.call(caller, id, request, { parent, signal }),
      hold: c.var.hold,
    };
    const pass = gateway.functionIn(caller.revision, id)?.revision.app_callback ? toCallback : toHttp;
    return pass(way, message, metadataIn(forwardable(c.env.incoming.rawHeaders)), call);
  });
}

async function toCallback(way: Way, request: InvokeRequest, metadata: HeaderLines, call: Call): Answer {
  const { status, message, headers, trailers } = await callBack(
    way,
    AppCallback.method.onInvoke,
    request,
    metadata,
  );
  addToHead(call, metadataIn(headers));
  if (message) {
    call.trailers.push(...metadataIn(trailers));
    return message;
  }
  const outcome = pairsOf(trailers).filter(([name]) => OUTCOME.includes(name));
  call.c.set("status", httpFailureOf(status));
  throw new GrpcError("UPSTREAM_ERROR", [...outcome.flat(), ...metadataIn(trailers)]);
}

async function toHttp(
  { send, hold }: Way,
  request: InvokeRequest,
  metadata: HeaderLines,
  call: Call,
): Answer {
  const type = contentTypeOf(request);
  const sent = request.data?.value ?? new Uint8Array();
  const { status, headers, body } = await send({
    ...requestLineOf(request),
    headers: [...metadata, ...(type ? ["content-type", type] : []), "content-length", String(sent.length)],
    body: sent.length > 0 ? Readable.from([sent], { objectMode: false }) : null,
  });
  const value = await hold
    .read(body, LIMITS.grpcMessageBytes, "The function's answer")
    .finally(() => body.destroy());
  addToHead(call, [...metadataIn(headers), "dapr-http-status", String(status)]);
  call.c.set("status", status);
  if (status < 300) return { data: { value }, contentType: headerValue(headers, "content-type") };
  const text = `The function answered ${status}: ${value.toString("utf8", 0, MOST_QUOTED_BYTES)}`;
  throw new GrpcError("UPSTREAM_ERROR", statusLines(grpcFailureOf(status), text));
}
