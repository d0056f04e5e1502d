import { createServer, type IncomingMessage } from "node:http";
import { createServer as createHttp2Server, type Http2ServerRequest } from "node:http2";
import type { TlsOptions } from "node:tls";
import { getRequestListener } from "@hono/node-server";
import { DualServer } from "../gateway/http/dual-server.ts";
import { LIMITS } from "../model/limits.ts";
import type { ServiceRoutes } from "../services/context.ts";
import type { Caller } from "../services/identity/caller.ts";

export type Identify = (request: IncomingMessage | Http2ServerRequest) => Caller | Promise<Caller>;

/** Serves the services by HTTP/1.1 and HTTP/2. Only `identify` differs between a door and the listener. */
export function serviceServer(app: ServiceRoutes, identify: Identify, tls?: TlsOptions): DualServer {
  const listener = getRequestListener((request, env) =>
    app.fetch(request, { ...env, identify: () => identify(env.incoming) }),
  );
  const limits = {
    requestTimeout: 0,
    headersTimeout: LIMITS.headMs,
    keepAliveTimeout: LIMITS.idleConnectionMs,
    maxHeaderSize: LIMITS.headerBytes,
  };
  const settings = {
    maxConcurrentStreams: LIMITS.streamsPerConnection,
    maxHeaderListSize: LIMITS.headerBytes,
  };
  return new DualServer(createServer(limits, listener), createHttp2Server({ settings }, listener), tls);
}
