/** Calls a method of an app's `AppCallback`. */
import { Readable } from "node:stream";
import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import type { Hold } from "../../../model/body.ts";
import { LoamsError } from "../../../model/errors.ts";
import { GRPC_TYPE } from "../../../model/grpc.ts";
import { forwardable, type HeaderLines, headerValue } from "../../../model/headers.ts";
import type { InternalRequest, InternalResponse } from "../../../model/internal-call.ts";
import type { Rpc } from "./call.ts";
import { frameOf, messageIn, readFrame } from "./frames.ts";
import { metadataIn } from "./translation.ts";

export interface Reply<Out extends DescMessage> extends Omit<InternalResponse, "body" | "status"> {
  /** Of gRPC. The lines that say it are among the trailers. */
  status: number;
  /** Unless the call failed. */
  message: MessageShape<Out> | undefined;
}

export interface Way {
  send(request: InternalRequest): Promise<InternalResponse>;
  hold: Hold;
}

export async function callBack<In extends DescMessage, Out extends DescMessage>(
  { send, hold }: Way,
  { parent, name, input, output }: Rpc<In, Out>,
  message: NoInfer<MessageInitShape<In>>,
  headers: HeaderLines = [],
): Promise<Reply<Out>> {
  const { invocationId, body, ...response } = await send({
    method: "POST",
    target: `/${parent.typeName}/${name}`,
    isGrpc: true,
    headers: ["content-type", GRPC_TYPE, ...metadataIn(forwardable(headers))],
    body: Readable.from([frameOf(input, message)], { objectMode: false }),
  });
  const frame = await readFrame((mostBytes) => hold.read(body, mostBytes)).finally(() => body.destroy());
  const isAllInHead = headerValue(response.headers, "grpc-status") !== undefined;
  const [head, trailers] = isAllInHead ? [[], response.headers] : [response.headers, response.trailers];
  const status = headerValue(trailers, "grpc-status") ?? "";
  if (!/^\d{1,2}$/.test(status)) throw unreadable(name);
  const reply = { invocationId, headers: head, trailers, status: Number(status) };
  try {
    return { ...reply, message: reply.status === 0 ? messageIn(output, frame) : undefined };
  } catch {
    throw unreadable(name);
  }
}

function unreadable(method: string): LoamsError {
  const message = `The function's answer to ${method} is not that of a Dapr gRPC app; check its protocol in loams.toml`;
  return new LoamsError("UPSTREAM_ERROR", message, { started: true });
}
