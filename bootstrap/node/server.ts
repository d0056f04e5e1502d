import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { HeaderLines } from "../../model/headers.ts";
import { CALL_HEADER } from "../../model/instance-protocol.ts";
import { LIMITS } from "../../model/limits.ts";
import { log } from "../console.ts";
import { finishCall } from "../env/stores/bodies.ts";
import { type Handler, invoke } from "../invoke.ts";
import { requestOf, send } from "./http.ts";

/** Speaks the instance protocol. `onWork` is given each call and each piece of `waitUntil` work; none rejects. */
export function callServer(
  handler: Handler,
  env: unknown,
  onWork: (work: unknown) => void,
  added: HeaderLines = [],
): Server {
  async function answer(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const call = incoming.headers[CALL_HEADER];
    if (call === undefined)
      return void outgoing.writeHead(400).end(`A call needs the header ${CALL_HEADER}\n`);
    const { invocationId }: { invocationId?: string } = JSON.parse(String(call));
    if (invocationId === undefined) return void outgoing.writeHead(204).end();
    const work: unknown[] = [];
    const waitUntil = (more: unknown): void => {
      work.push(more);
      onWork(more);
    };
    const context = { waitUntil, passThroughOnException() {} };
    const response = await invoke(invocationId, handler, requestOf(incoming, outgoing), env, context);
    await send(response, outgoing, added).finally(() => void finishCall(context, work));
  }

  const options = { requestTimeout: 0, keepAliveTimeout: 0, maxHeaderSize: 2 * LIMITS.headerBytes };
  return createServer(options, (incoming, outgoing) => {
    const answered = answer(incoming, outgoing).catch((error) => {
      if (error?.code !== "ERR_STREAM_PREMATURE_CLOSE") log("error", "Uncaught (in response)", error);
      outgoing.destroy();
    });
    onWork(answered);
  });
}
