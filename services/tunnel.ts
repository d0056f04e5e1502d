import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";

/** Joins a request's two bodies to a TCP connection. What breaks on one side is broken on the other. */
export function tunnel(upstream: Socket, request: IncomingMessage, response: ServerResponse): void {
  const { socket } = request;
  const leave = (): void => {
    if (request.complete && response.writableEnded) upstream.destroySoon();
    else if (upstream.writableEnded) upstream.destroy();
    else upstream.resetAndDestroy();
  };
  upstream.on("error", () => socket.destroy()).once("close", () => socket.off("close", leave));
  if (socket.destroyed) leave();
  socket.once("close", leave);
  response.flushHeaders();
  request.pipe(upstream).pipe(response);
}
