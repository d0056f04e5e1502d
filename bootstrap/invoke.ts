import { TRIGGER_HEADER } from "../model/headers.ts";
import { FAILED_HEADER, WAIT_UNTIL_KEY } from "../model/instance-protocol.ts";
import { DURABLE_EXPORT, DURABLE_TRIGGER } from "../model/replay-protocol.ts";
import { CRON_TRIGGER, type ScheduledRequest, TICKED_HEADER } from "../model/typed/protocol.ts";
import { log } from "./console.ts";
import { type DurableModule, replayerOf } from "./durable.ts";
import { withEncodedBody } from "./encoding.ts";
import { type Call, currentCall, notify, ran, woken } from "./progress.ts";

export interface ExecutionContext {
  waitUntil(work: unknown): void;
}

export interface Handler {
  fetch(request: Request, env: unknown, context: ExecutionContext): unknown;
}

interface Scheduled {
  scheduled(controller: object, env: unknown, context: ExecutionContext): unknown;
}

const NO_ROUTES: Handler = { fetch: () => new Response(null, { status: 404 }) };

export interface FunctionModule {
  default?: unknown;
  [DURABLE_EXPORT]?: DurableModule;
}

/** The handler in a function's module. Throws, and so fails the deploy, if there is none. */
export function handlerOf(module: FunctionModule, cpuUsec?: () => number): Handler {
  const { default: handler, [DURABLE_EXPORT]: durable } = module;
  const fetcher = isScheduled(handler)
    ? withTicks(isHandler(handler) ? handler : NO_ROUTES, handler)
    : handler;
  if (isHandler(fetcher)) return durable ? withReplays(fetcher, replayerOf(durable, cpuUsec)) : fetcher;
  throw new Error(
    "The entry's default export has no fetch method. Export a Hono app, or { fetch(request) {…} }",
  );
}

function withReplays(handler: Handler, replay: ReturnType<typeof replayerOf>): Handler {
  return {
    fetch: (request, env, context) =>
      request.headers.get(TRIGGER_HEADER) === DURABLE_TRIGGER
        ? replay(request, env).then((result) => Response.json(result))
        : handler.fetch(request, env, context),
  };
}

function withTicks(handler: Handler, ticker: Scheduled): Handler {
  async function tick(request: Request, env: unknown, context: ExecutionContext): Promise<Response> {
    const { cron, scheduledTime }: ScheduledRequest = JSON.parse(await request.text());
    await ticker.scheduled({ type: "scheduled", cron, scheduledTime, noRetry() {} }, env, context);
    return Response.json(null, { headers: { [TICKED_HEADER]: "1" } });
  }
  return {
    fetch: (request, env, context) =>
      request.headers.get(TRIGGER_HEADER) === CRON_TRIGGER
        ? tick(request, env, context)
        : handler.fetch(request, env, context),
  };
}

function isScheduled(value: unknown): value is Scheduled {
  return typeof Reflect.get(Object(value), "scheduled") === "function";
}

function isHandler(value: unknown): value is Handler {
  return typeof Reflect.get(Object(value), "fetch") === "function";
}

/** Runs one call. It never fails: what the handler throws is logged, and the response says so. */
export function invoke(
  invocationId: string,
  handler: Handler,
  request: Request,
  env: unknown,
  context: ExecutionContext,
): Response | Promise<Response> {
  const call: Call = { id: invocationId, unreportedMs: 0, context };
  const answered = (response: unknown): Response => {
    ran(call);
    if (response instanceof Response && response.status !== 0) return withEncodedBody(response);
    throw new TypeError("The fetch handler did not return a Response that can be sent");
  };
  const failed = (error: unknown): Response => {
    ran(call);
    log("error", "Uncaught", error);
    return new Response(null, { status: 500, headers: { [FAILED_HEADER]: invocationId } });
  };

  watchWaitUntil(call, context);
  woken();
  return currentCall.run(call, () => {
    try {
      const answer = handler.fetch(request, env, context);
      if (answer instanceof Response) return answered(answer);
      ran(call);
      return Promise.resolve(answer).then(answered).catch(failed);
    } catch (error) {
      return failed(error);
    }
  });
}

/**
 * For the `waitUntil` that code imports from `cloudflare:workers`, which the builder sends here. `engine` has the work
 * that belongs to no call, as in an entrypoint that is reached through `ctx.exports`.
 */
export function lendWaitUntil(engine: ExecutionContext): void {
  Reflect.set(globalThis, Symbol.for(WAIT_UNTIL_KEY), (work: unknown) =>
    (currentCall.getStore()?.context ?? engine).waitUntil(work),
  );
}

/** The node keeps a call open, and charges it, from the first piece of `waitUntil` work to the last. */
function watchWaitUntil(call: Call, context: ExecutionContext): void {
  const { waitUntil } = context;
  let pending = 0;
  context.waitUntil = (work) => {
    if (pending++ === 0) notify(["hold", call.id]);
    const watched = Promise.resolve(work)
      .catch((error) => log("error", "Uncaught (in waitUntil)", error))
      .finally(() => {
        ran(call);
        if (--pending === 0) notify(["release", call.id]);
      });
    waitUntil.call(context, watched);
  };
}
