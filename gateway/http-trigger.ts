/** Routes a request on the public listener to a function and hands it to the pipeline. */
import { randomUUID } from "node:crypto";
import { headerValue } from "../model/headers.ts";
import type { Logger } from "../model/log.ts";
import { refuseSandboxToken } from "../model/sandbox-token.ts";
import { TOKEN_HEADER } from "../model/services-protocol.ts";
import type { SiteEndpoint, SiteFunction } from "../model/site.ts";
import type { Invocation } from "../runners/runner.ts";
import type { AssetRouter } from "./asset-router.ts";
import { forCaller } from "./failures.ts";
import { HttpReply } from "./http/reply.ts";
import { bodyOf, headersOf, hostnameOf, schemeOf, tooLarge } from "./http/request.ts";
import type { OnRequest } from "./http/visitor.ts";
import type { Pipeline } from "./pipeline.ts";
import type { Routes } from "./routes.ts";

/** nginx's status for a client that hung up. It is only counted, never sent. */
export const HUNG_UP = 499;
const TRIGGER = { type: "http" };

/** One request, answered or not. */
export interface Visit {
  to: SiteFunction | SiteEndpoint | undefined;
  status: number;
  requestBytes: number;
  responseBytes: number;
  seconds: number;
}

interface HttpTriggerOptions {
  routes: Routes;
  pipeline: Pipeline;
  assetRouter: AssetRouter;
  hasSeveralOrgs(): boolean;
  trustsProxy: boolean;
  mostBodyBytes: number;
  onVisit(visit: Visit): void;
  logger: Logger;
}

export function httpTrigger(options: HttpTriggerOptions): OnRequest {
  const { routes, pipeline, assetRouter, trustsProxy, mostBodyBytes } = options;

  return (request, outlet) => {
    const { method, frames, isGrpc = false } = request;
    const invocationId = randomUUID();
    const startedAt = performance.now();
    const reply = new HttpReply(outlet, invocationId, isGrpc);
    let fn: SiteFunction | undefined;
    let call: Pick<Invocation, "resume" | "cancel"> | undefined;
    let requestBytes = 0;
    let isGone = false;

    const refuse = (error: unknown): void => reply.fail(forCaller(error, invocationId, options.logger));
    const mayPass = (bytes: number): boolean => {
      requestBytes += bytes;
      if (requestBytes <= mostBodyBytes) return true;
      call?.cancel();
      reply.fail(tooLarge(mostBodyBytes, true));
      return false;
    };
    const onClose = (isCutShort: boolean): void => {
      isGone = true;
      if (isCutShort) call?.cancel();
      const seconds = (performance.now() - startedAt) / 1000;
      options.onVisit({
        to: fn,
        status: reply.status ?? HUNG_UP,
        requestBytes,
        responseBytes: reply.bytes,
        seconds,
      });
    };
    outlet.watch(() => call?.resume(), onClose);

    try {
      refuseSandboxToken(request.headers.authorization);
      refuseSandboxToken(request.headers[TOKEN_HEADER]);
      const route = routes.resolve(hostnameOf(request), request.target);
      const { prefix, target } = route;
      const isSharedOrigin = prefix !== "" && options.hasSeveralOrgs();
      const scheme = schemeOf(request, trustsProxy);
      const headers = headersOf(request, {
        trustsProxy,
        prefix,
        isSharedOrigin,
        isWorker: route.fn.revision.worker !== undefined,
      });
      const send = (to: SiteFunction): void => {
        fn = to;
        reply.routedTo(fn.revision, isSharedOrigin);
        if (Number(request.headers["content-length"]) > mostBodyBytes) throw tooLarge(mostBodyBytes, false);
        const body = request.body && bodyOf(request.body, mayPass);
        const traceparent = headerValue(headers, "traceparent") ?? null;
        // Assets answer a request for a WebSocket as any other, and must see a prefix that has no slash after it.
        const isAsset = to !== route.fn;
        const isUpgrade = frames !== undefined && !isAsset;
        call = pipeline.invoke(
          fn,
          { invocationId, trigger: TRIGGER, caller: null, lineage: [], traceparent },
          {
            method,
            scheme,
            target: isAsset ? request.target.slice(prefix.length) : target,
            headers,
            body,
            isUpgrade,
            frames,
            isGrpc,
          },
          reply,
        );
      };
      fn = route.fn;
      if (!fn.assets) return send(fn);
      assetRouter
        .destinationOf(fn, { method, target, headers })
        .then((to) => isGone || send(to))
        .catch(refuse);
    } catch (error) {
      refuse(error);
    }
  };
}
