import { createServer, type IncomingMessage } from "node:http";
import { createServer as createHttp2Server, type Http2ServerRequest } from "node:http2";
import type { TlsOptions } from "node:tls";
import { getRequestListener } from "@hono/node-server";
import { DualServer } from "../gateway/http/dual-server.ts";
import { discardRest } from "../gateway/http/http1.ts";
import { closeWhenIdle } from "../gateway/http/http2.ts";
import { sha256 } from "../model/digest.ts";
import { LoamsError } from "../model/errors.ts";
import { LIMITS } from "../model/limits.ts";
import { TOKEN_HEADER } from "../model/services-protocol.ts";
import type { ServiceRoutes } from "../services/context.ts";
import type { Caller } from "../services/identity/caller.ts";

type Incoming = IncomingMessage | Http2ServerRequest;
export type Identify = (request: Incoming) => Caller | Promise<Caller>;

/** What differs between a door and the listener. */
interface Entrance {
  identify: Identify;
  claim?(request: Incoming, org: string): void;
}

/** An app with no sandbox shares loopback with the whole machine, so its door takes a token too. */
export function atDoor(caller: Caller, token: string | undefined): Identify {
  if (token === undefined) return () => caller;
  const digest = sha256(token);
  return ({ headers }) => {
    if (sha256(String(headers[TOKEN_HEADER] ?? "")) === digest) return caller;
    throw new LoamsError("UNAUTHENTICATED", `Send $DAPR_API_TOKEN in the ${TOKEN_HEADER} header`);
  };
}

/** Serves the services by HTTP/1.1 and HTTP/2. */
export function serviceServer(
  app: ServiceRoutes,
  { identify, claim }: Entrance,
  tls?: TlsOptions,
): DualServer {
  const serve: Parameters<typeof getRequestListener>[0] = (request, env) =>
    app.fetch(request, {
      ...env,
      identify: () => identify(env.incoming),
      claim: (org: string) => claim?.(env.incoming, org),
    });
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
  // In MB. Answers that wait to be read count, and past it new streams are refused.
  const http2 = createHttp2Server({ settings, maxSessionMemory: 64 }, getRequestListener(serve));
  // The adapter's own cleanup gives a refused upload half a second, which is too little on a busy machine.
  const http1 = createServer(limits, getRequestListener(serve, { autoCleanupIncoming: false }));
  http1.on("request", (request, response) =>
    response.once("finish", () => request.complete || discardRest(request)),
  );
  return new DualServer(http1, http2.on("session", closeWhenIdle), tls);
}
