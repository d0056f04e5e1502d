/**
 * Makes a `fetch` function of a Worker. It is part of the artifact, so that it is the same on every runner, and is
 * loaded before the Worker's own modules, which may read `env` as they load.
 */
import { env } from "cloudflare:workers";
import { WAIT_UNTIL_KEY } from "../../model/instance-protocol.ts";
import { BOUND_HEADER, type Bound } from "../../model/workers/protocol.ts";
import { applyPlan } from "./env.ts";
import { forWorker } from "./request.ts";
import { answerRpc } from "./rpc.ts";
import { catchEvents } from "./service-worker.ts";

type Exports = Record<string, unknown>;

const plan = applyPlan(env);

/** In place of the one in `cloudflare:workers`. */
export function waitUntil(work: unknown): void {
  Reflect.get(globalThis, Symbol.for(WAIT_UNTIL_KEY))(work);
}

export function adapt(exports: Exports): object {
  for (const name of plan.classes) {
    const type = exports[name];
    if (typeof type !== "function") throw new Error(`main does not export the Durable Object class ${name}`);
    logFailuresOf(type.prototype, name);
  }
  const { default: main } = exports;
  const hasScheduled = "scheduled" in Object(typeof main === "function" ? main.prototype : main);
  if (plan.isTicked && !hasScheduled)
    throw new Error("The Worker has cron triggers, but no scheduled() handler");

  return {
    fetch(request: Request, env: unknown, context: object): unknown {
      const bound: Bound = JSON.parse(request.headers.get(BOUND_HEADER) ?? "{}");
      const { entrypoint = "default", props, isRpc } = bound;
      if (props !== undefined) Object.defineProperty(context, "props", { value: props });
      const target = entrypointOf(exports, entrypoint, env, context);
      return isRpc ? answerRpc(request, target.members()) : target.call("fetch", forWorker(request));
    },
    ...(hasScheduled && {
      scheduled: (controller: object, env: unknown, context: object) =>
        entrypointOf(exports, "default", env, context).call("scheduled", controller),
    }),
  };
}

/** No caller is there to be told what these throw, and workerd keeps it to itself. */
const UNCALLED = ["alarm", "webSocketMessage", "webSocketClose", "webSocketError"];

function logFailuresOf(prototype: object, className: string): void {
  for (const name of UNCALLED) {
    const handler: unknown = Reflect.get(prototype, name);
    if (typeof handler !== "function") continue;
    Reflect.set(prototype, name, async function (this: object, ...args: unknown[]) {
      try {
        return await Reflect.apply(handler, this, args);
      } catch (error) {
        console.error(`Uncaught (in ${className}.${name})`, error);
        throw error;
      }
    });
  }
}

/** For the older syntax, with `addEventListener`. To be called before the script loads, and its result after. */
export function asServiceWorker(): () => object {
  Object.assign(globalThis, env);
  const handlerOf = catchEvents();
  return () => adapt({ default: handlerOf() });
}

/** What the platform calls is not for RPC. */
const HANDLERS = new Set(["constructor", "fetch", "connect", "scheduled", "queue", "email", "tail", "alarm"]);

/** An export is a class, made anew for each call, or an object whose methods are also given `env` and the context. */
function entrypointOf(exports: Exports, name: string, env: unknown, context: object) {
  const exported = exports[name];
  if (!(exported instanceof Object)) throw new Error(`The Worker has no export named ${name}`);
  const isClass = typeof exported === "function";
  const target: object = isClass ? Reflect.construct(exported, [context, env]) : exported;
  const call = (method: string, ...args: unknown[]): unknown => {
    const handler: unknown = Reflect.get(target, method);
    if (typeof handler !== "function")
      throw new TypeError(`The Worker's ${name} export has no ${method}() method`);
    return Reflect.apply(handler, target, isClass ? args : [args[0], env, context]);
  };
  const memberOf = (key: string): unknown => {
    const value: unknown = Reflect.get(target, key);
    if (typeof value === "function") return (...args: unknown[]) => call(key, ...args);
    return isClass ? value : undefined;
  };
  const members = (): PropertyDescriptorMap => {
    const names = isClass ? namesOnPrototypesOf(target) : Object.keys(target);
    const offered = names.filter((it) => !HANDLERS.has(it));
    return Object.fromEntries(offered.map((it) => [it, { get: () => memberOf(it) }]));
  };
  return { call, members };
}

/** A class's own properties, such as `env`, are private to it. */
function namesOnPrototypesOf(value: object): string[] {
  const prototype: object | null = Object.getPrototypeOf(value);
  if (prototype === null || prototype === Object.prototype) return [];
  return [...Object.getOwnPropertyNames(prototype), ...namesOnPrototypesOf(prototype)];
}
