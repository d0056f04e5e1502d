/** Dapr's service invocation, with the target, header lines and bodies passed on as they come. */
import { Http2ServerRequest, Http2ServerResponse } from "node:http2";
import { PassThrough } from "node:stream";
import { pipeline } from "node:stream/promises";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { Hono } from "hono";
import { LoamsError } from "../../model/errors.ts";
import { hasBody, pairsOf, writeHead } from "../../model/headers.ts";
import type { InternalRequest, InternalResponse } from "../../model/internal-call.ts";
import { PARENT_HEADER } from "../../model/services-protocol.ts";
import { RPC_HEADER, URL_HEADER, WORKER_PATHS } from "../../model/workers/protocol.ts";
import { countedAs, type ServiceContext, type ServiceRoutes, type ServicesEnv } from "../context.ts";
import { isGrpc } from "../dapr/grpc/status.ts";
import { type Circumstances, type Invocation, TARGET_HEADER } from "./invocation.ts";

const INVOKE = /^\/v1\.0\/invoke\/([^/?]+)\/method(?:\/|(?=\?|$))/;

/** They take any request that names a function in a header, so they come after the rest of the Dapr API. */
export function invocationRoutes(invocation: Invocation): ServiceRoutes {
  const routes = new Hono<ServicesEnv>();

  routes.all("/v1.0/invoke/*", countedAs("invoke"), (c) => {
    const { url = "" } = c.env.incoming;
    const [prefix, name] = INVOKE.exec(url) ?? [];
    if (!prefix || !name) throw new LoamsError("VALIDATION_ERROR", "Call /v1.0/invoke/FUNCTION/method/PATH");
    return passOn(c, `/${url.slice(prefix.length)}`, (...given) =>
      invocation.call(c.var.caller, name, ...given),
    );
  });

  routes.all(`${WORKER_PATHS.bindings}/:binding`, countedAs("invoke"), (c) => {
    const isRpc = c.req.header(RPC_HEADER) !== undefined;
    const origin = isRpc ? undefined : URL.parse(c.req.header(URL_HEADER) ?? "");
    if (origin === null || (origin && !/^https?:$/.test(origin.protocol)))
      throw new LoamsError("VALIDATION_ERROR", "A binding takes an http or https URL");
    return passOn(c, origin ? origin.pathname + origin.search : "/", (request, circumstances) =>
      invocation.callBound(
        c.var.caller,
        c.req.param("binding"),
        { ...request, origin, isRpc },
        circumstances,
      ),
    );
  });

  routes.all("*", async (c, next) => {
    const name = c.req.header(TARGET_HEADER);
    const { url = "" } = c.env.incoming;
    if (name === undefined || !url.startsWith("/")) return next();
    c.set("api", "invoke");
    return passOn(c, url, (...given) => invocation.call(c.var.caller, name, ...given));
  });
  return routes;
}

export async function passOn(
  c: ServiceContext,
  target: string,
  call: (request: InternalRequest, circumstances: Circumstances) => Promise<InternalResponse>,
): Promise<Response> {
  const { incoming, outgoing } = c.env;
  const isHttp2 = incoming instanceof Http2ServerRequest;
  const hungUp = new AbortController();
  outgoing.once("close", () => hungUp.abort());
  // A runner destroys a body that it can't send, and the connection is still needed to say so.
  const body = (isHttp2 ? !incoming.stream.endAfterHeaders : hasBody(incoming.headers))
    ? incoming.pipe(new PassThrough())
    : null;
  const request = {
    method: incoming.method ?? "GET",
    target,
    body,
    headers: pairsOf(incoming.rawHeaders).flatMap((line) => (line[0].startsWith(":") ? [] : line)),
    isGrpc: isGrpc(incoming),
  };
  try {
    const parent = c.req.header(PARENT_HEADER);
    const response = await call(request, { parent, signal: hungUp.signal });
    c.set("status", response.status);
    await send(response, outgoing);
    return RESPONSE_ALREADY_SENT;
  } finally {
    incoming.unpipe().resume();
  }
}

/** A response that fails after its head is broken off, never ended as if it were whole. Only gRPC can say why. */
async function send(
  { status, headers, body, trailers }: InternalResponse,
  outgoing: ServiceContext["env"]["outgoing"],
): Promise<void> {
  try {
    if (outgoing instanceof Http2ServerResponse) {
      for (const [name, value] of pairsOf(headers)) outgoing.appendHeader(name, value);
      // gRPC may put its status in the head, and then that must end the stream.
      if (outgoing.hasHeader("grpc-status")) return void outgoing.end(() => body.resume());
      outgoing.writeHead(status);
    } else writeHead(outgoing, status, "", headers);
    await pipeline(body, outgoing, { end: false });
    outgoing.addTrailers(Object.fromEntries(pairsOf(trailers)));
    outgoing.end();
  } catch (error) {
    body.destroy();
    if (isGrpc(outgoing.req) && error instanceof LoamsError) throw error;
    outgoing.destroy(error instanceof Error ? error : undefined);
  }
}
