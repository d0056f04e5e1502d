/** The course of one call: its deadline, its message, and its answer. */
import { addAbortListener } from "node:events";
import type { Writable } from "node:stream";
import type { DescMessage, DescMethod, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { LoamsError } from "../../../model/errors.ts";
import { GRPC_TYPE } from "../../../model/grpc.ts";
import { type HeaderLines, pairsOf } from "../../../model/headers.ts";
import type { ServiceContext } from "../../context.ts";
import type { Caller } from "../../identity/caller.ts";
import { frameOf, messageIn, readFrame, timeoutMsOf } from "./frames.ts";
import { endCall } from "./status.ts";

export interface Call {
  caller: Caller;
  c: ServiceContext;
  /** At the call's deadline, or when its caller has gone. */
  signal: AbortSignal;
  /** What is added here is sent after the answer. */
  trailers: HeaderLines;
}

export interface Method {
  name: string;
  answer(frame: Buffer, call: Call): AsyncIterable<Buffer>;
}

export type Rpc<In extends DescMessage, Out extends DescMessage> = Pick<DescMethod, "name" | "parent"> & {
  input: In;
  output: Out;
};

export function streaming<In extends DescMessage, Out extends DescMessage>(
  { name, input, output }: Rpc<In, Out>,
  handle: (request: MessageShape<In>, call: Call) => AsyncIterable<MessageInitShape<Out>>,
): Method {
  return {
    name,
    async *answer(frame, call) {
      for await (const message of handle(messageIn(input, frame), call)) yield frameOf(output, message);
    },
  };
}

export function unary<In extends DescMessage, Out extends DescMessage>(
  rpc: Rpc<In, Out>,
  handle: (request: MessageShape<In>, call: Call) => Promise<NoInfer<MessageInitShape<Out>>>,
): Method {
  return streaming(rpc, async function* (request, call) {
    yield await handle(request, call);
  });
}

export function addToHead({ c, signal }: Call, lines: HeaderLines): void {
  signal.throwIfAborted();
  for (const [name, value] of pairsOf(lines)) c.env.outgoing.appendHeader(name, value);
}

/** A deadline ends the call, but what it has asked of a store is still done. */
export async function serveCall(method: Method, c: ServiceContext): Promise<Response> {
  const { outgoing } = c.env;
  const body: Writable = outgoing;
  const timeoutMs = timeoutMsOf(c.req.header("grpc-timeout"));
  const stop = new AbortController();
  const { signal } = stop;
  const late = (): void => stop.abort(new LoamsError("TIMEOUT", "The call's deadline has passed"));
  const timer = timeoutMs === undefined ? undefined : setTimeout(late, timeoutMs);
  outgoing.once("close", () => stop.abort(new LoamsError("UNAVAILABLE", "The caller has gone")));
  const call: Call = { caller: c.var.caller, c, signal, trailers: [] };

  async function answer(): Promise<void> {
    const frame = await readFrame(c.var.body);
    signal.throwIfAborted();
    for await (const bytes of method.answer(frame, call)) {
      signal.throwIfAborted();
      if (!outgoing.headersSent) outgoing.setHeader("content-type", GRPC_TYPE);
      body.write(bytes);
    }
  }

  const stopped = new Promise((_, reject) => addAbortListener(signal, () => reject(signal.reason)));
  try {
    await Promise.race([stopped, answer()]);
    return endCall(c, ["grpc-status", "0", ...call.trailers]);
  } finally {
    clearTimeout(timer);
  }
}
