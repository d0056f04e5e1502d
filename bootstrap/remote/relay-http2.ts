import type { ClientHttp2Session, IncomingHttpHeaders, ServerHttp2Stream } from "node:http2";
import { TOKEN_HEADER } from "../../model/services-protocol.ts";
import type { Destination, FindAccess } from "./access.ts";
import {
  checkedDestination,
  dial,
  IDLE_MS,
  type OwnAnswer,
  type OwnRoutes,
  type Relay,
  refusalOf,
} from "./upstream.ts";

const GRPC_UNAVAILABLE = "14";

/** Most apps never speak HTTP/2, so Node's module for it is loaded only here. */
export function http2Relay(find: FindAccess, ownRoutes?: OwnRoutes): Relay {
  const { connect, constants, createServer } = process.getBuiltinModule("node:http2");
  let current: { session: ClientHttp2Session; href: string } | undefined;

  function sessionTo(origin: URL): ClientHttp2Session {
    if (current?.href === origin.href && !current.session.closed && !current.session.destroyed)
      return current.session;
    current?.session.close();
    const session = connect(origin, { createConnection: () => dial(origin, "h2") });
    // Closing lets the streams that are open finish.
    session.on("error", () => {}).setTimeout(IDLE_MS, () => session.close());
    current = { session, href: origin.href };
    return session;
  }

  function pass(
    near: ServerHttp2Stream,
    head: IncomingHttpHeaders,
    { origin, path, token }: Destination,
  ): void {
    const { host: _, ...rest } = head;
    const own = { ":scheme": origin.protocol.slice(0, -1), ":authority": origin.host, ":path": path };
    const far = sessionTo(origin).request(
      { ...rest, ...own, [TOKEN_HEADER]: token },
      { endStream: near.endAfterHeaders },
    );
    let trailers: IncomingHttpHeaders = {};
    let failure: unknown = new Error("the connection was closed");
    // A stream that was cut also emits `end`, and must not pass for a whole one.
    const isCut = (): boolean => far.rstCode !== undefined && far.rstCode !== constants.NGHTTP2_NO_ERROR;
    far.on("response", (answer, flags) => {
      if (near.closed) return;
      const endStream = (flags & constants.NGHTTP2_FLAG_END_STREAM) !== 0;
      near.respond(answer, { endStream, waitForTrailers: !endStream });
      if (endStream) far.resume();
      else far.on("end", () => isCut() || near.end()).pipe(near, { end: false });
    });
    far.on("trailers", (lines) => {
      trailers = lines;
    });
    far.on("error", (error) => {
      failure = error;
    });
    far.on("close", () => {
      near.unpipe(far).resume();
      if (!near.headersSent) refuse(near, head, failure);
      else if (!near.writableEnded) near.destroy(new Error("The response broke off"));
    });
    near.on("wantTrailers", () => near.sendTrailers(trailers));
    // `close` would first end the upload, as if it were whole.
    near.on("close", () => far.destroy(far.writableEnded ? undefined : new Error("The app hung up")));
    if (!near.endAfterHeaders) near.on("end", () => near.rstCode || far.end()).pipe(far, { end: false });
  }

  const server = createServer().on("stream", (near, head) => {
    near.on("error", () => {});
    const { ":method": method = "", ":path": path = "" } = head;
    const served =
      ownRoutes?.(method, path, near.iterator({ destroyOnReturn: false }))?.then((answer) =>
        give(near, answer),
      ) ?? checkedDestination(find, path).then((destination) => near.closed || pass(near, head, destination));
    served.catch((error) => refuse(near, head, error));
  });
  return {
    take: (socket) => void server.emit("connection", socket),
    close: () => current?.session.destroy(),
  };
}

function give(near: ServerHttp2Stream, { status, headers, body, trailers = {} }: OwnAnswer): void {
  near.respond({ ":status": status, ...headers }, { waitForTrailers: true });
  near.on("wantTrailers", () => near.sendTrailers(trailers));
  near.resume().end(body);
}

function refuse(near: ServerHttp2Stream, head: IncomingHttpHeaders, error: unknown): void {
  if (near.closed || near.destroyed) return;
  const { status, headers, message, body } = refusalOf(error);
  const type = head["content-type"];
  if (type?.startsWith("application/grpc")) {
    const outcome = { "grpc-status": GRPC_UNAVAILABLE, "grpc-message": encodeURIComponent(message) };
    near.respond({ ":status": 200, "content-type": type, ...outcome }, { endStream: true });
  } else {
    near.respond({ ":status": status, ...headers });
    near.end(body);
  }
  near.resume();
}
