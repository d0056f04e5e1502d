import type { Readable } from "node:stream";
import type { Dispatcher } from "undici";
import type { Flow, Outgoing, Receiver } from "./transfer.ts";

/** How long the far side has to close, once the client has. */
const CLOSING_MS = 5000;

/** Asks for a WebSocket. If it is granted, its bytes are the response's body, and `frames` go the other way. */
export function sendUpgrade(
  client: Dispatcher,
  request: Outgoing,
  frames: Readable,
  receiver: Receiver,
): void {
  client.dispatch(
    { ...request, body: null, upgrade: "websocket" },
    {
      onRequestStart: (flow) => receiver.onRequestStart(flow),
      onResponseStart: (...head) => receiver.onResponseStart(...head),
      onResponseData: (flow, chunk) => receiver.onResponseData(flow, chunk),
      onResponseEnd: (flow) => receiver.onResponseEnd(flow),
      onResponseError: (flow, error) => receiver.onResponseError(flow, error),
      onRequestUpgrade({ rawHeaders }, status, _parsed, socket) {
        const flow: Flow = {
          rawHeaders,
          abort: () => socket.destroy(),
          pause: () => socket.pause(),
          resume: () => socket.resume(),
        };
        socket
          .on("error", () => {})
          .once("close", () => receiver.onResponseError(flow, new Error("It closed")));
        receiver.onRequestStart(flow);
        receiver.onResponseStart(flow, status, undefined, "Switching Protocols");
        const end = (): void => {
          receiver.onResponseEnd(flow);
          socket.destroy();
        };
        socket.on("data", (chunk: Buffer) => receiver.onResponseData(flow, chunk)).once("end", end);
        frames.once("end", () => setTimeout(end, CLOSING_MS).unref()).pipe(socket);
      },
    },
  );
}
