import { env, waitUntil } from "cloudflare:workers";
import { NOTICE_KEY_BINDING } from "../../model/instance-protocol.ts";
import { captureConsole, log } from "../console.ts";
import { keepAsFetched, watchEncodeBody } from "../encoding.ts";
import { DOOR_ORIGIN } from "../env/ask.ts";
import { askWith } from "../env/ask-with.ts";
import { addServices } from "../env/services.ts";
import { type ExecutionContext, type FunctionModule, handlerOf, invoke, lendWaitUntil } from "../invoke.ts";
import { watchFetch } from "../outbound.ts";
import { notifyIfShared, signNotices } from "../progress.ts";
import { watchTimers } from "../timers.ts";
import { watchBodies } from "./bodies.ts";
import { watchCaches } from "./caches.ts";
import { watchStores } from "./stores.ts";

/** workerd takes the call header off a request and gives its JSON as `cf`. */
type IncomingRequest = Request & { cf?: { invocationId?: string; isProbe?: boolean } };

declare function addEventListener(
  type: string,
  listener: (event: { reason?: unknown; error?: unknown }) => void,
): void;

const noticeKey = env[NOTICE_KEY_BINDING];
if (noticeKey instanceof ArrayBuffer) {
  signNotices(new TextDecoder().decode(noticeKey));
  delete env[NOTICE_KEY_BINDING];
  watchBodies();
}

// The binding that leads to the door gives its place to the client.
const door = env.LOAMS;
addServices(
  env,
  askWith((path, init) => door.fetch(DOOR_ORIGIN + path, init).then(keepAsFetched)),
);
captureConsole();
watchTimers();
watchStores(env);
watchCaches();
watchFetch(keepAsFetched);
watchEncodeBody();
lendWaitUntil({ waitUntil });
addEventListener("unhandledrejection", ({ reason }) => log("error", "Uncaught (in promise)", reason));
addEventListener("error", ({ error }) => log("error", "Uncaught", error));

export function serve(app: FunctionModule): object {
  const handler = handlerOf(app);
  notifyIfShared(["loaded", null]);
  return {
    fetch(request: IncomingRequest, env: unknown, context: ExecutionContext): unknown {
      const invocationId = request.cf?.invocationId;
      if (invocationId !== undefined) {
        notifyIfShared(["ran", invocationId, 0]);
        return invoke(invocationId, handler, request, env, context);
      }
      // What is neither a call nor a probe comes from the function itself, through `ctx.exports`.
      return request.cf?.isProbe ? new Response(null, { status: 204 }) : handler.fetch(request, env, context);
    },
  };
}
