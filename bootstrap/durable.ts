/** Replays a durable task on the Resonate SDK that the function was built with. */
import type * as sdk from "@resonatehq/sdk";
import type { Core as AsyncCore } from "@resonatehq/sdk/async";
import { CPU_HEADER, DURABLE_PATHS, type Replay, type ReplayResult } from "../model/replay-protocol.ts";
import { log } from "./console.ts";
import { type Ask, askOf, ServiceError } from "./env/ask.ts";

/** On a call that a generator made. Unlike the async engine, that one retries a single step by default. */
const CALLER_TAG = "loams:generator";
const FINAL_CODES = ["VALIDATION_ERROR", "PAYLOAD_TOO_LARGE"];
const MESSAGE_LENGTH = 4096;

/** What the builder adds to a bundle. Artifacts keep it, so it only ever grows. */
export interface DurableModule extends Pick<typeof sdk, "Core" | "Codec" | "Registry" | "OptionsBuilder"> {
  AsyncCore: typeof AsyncCore;
  functions: Record<string, unknown>;
}

/** `cpuUsec` reads the CPU that the process has used, for a runner that can't from outside. */
export function replayerOf(
  module: DurableModule,
  cpuUsec?: () => number,
): (request: Request, env: unknown) => Promise<ReplayResult> {
  const registry = new module.Registry();
  for (const [name, value] of Object.entries(module.functions)) {
    if (!isFunction(value) || name === "default") continue;
    // The registry takes a function under one name only.
    registry.add(registry.get(value) ? value.bind(undefined) : value, name);
  }

  return async (request, env) => {
    const startUsec = cpuUsec?.() ?? 0;
    const { now, group, task, promise: encoded, preload }: Replay = JSON.parse(await request.text());
    const skewMs = now - Date.now();
    try {
      const codec = new module.Codec();
      const promise = codec.decodePromise(encoded);
      const name = promise.param.data?.func;
      const called = registry.get(String(name))?.func;
      if (!called)
        throw new Error(`The durable module of ${group} exports no function ${JSON.stringify(name)}`);
      const isGenerator = /Generator/.test(called.constructor.name);
      const send = senderOf(askOf(env), isGenerator, cpuUsec && (() => cpuUsec() - startUsec));
      const runOn = (Engine: typeof sdk.Core | typeof AsyncCore, send: sdk.Send) =>
        new Engine({
          pid: task.pid ?? "",
          ttl: task.ttl ?? 0,
          codec,
          registry,
          send,
          logger: LOGGER,
          clock: { now: () => Date.now() + skewMs },
          heartbeat: { start() {}, stop() {} },
          dependencies: new Map([["env", env]]),
          optsBuilder: new module.OptionsBuilder({
            match: (target) => `poll://any@${target === "default" ? group : target}`,
          }),
        }).executeUntilBlocked(task, promise, preload);
      // Only running a function tells whether it has steps, and those need the async engine.
      const mayBeSingleStep =
        !isGenerator && CALLER_TAG in promise.tags && !promise.param.data?.retry && preload.length === 0;
      const status = await runOn(
        isGenerator ? module.Core : module.AsyncCore,
        mayBeSingleStep ? onTrial(send) : send,
      ).catch((error) =>
        error instanceof SingleStepFailed ? runOn(module.Core, send) : Promise.reject(error),
      );
      if (status.kind === "done" && status.state === "rejected")
        log("error", `${name} ${JSON.stringify(task.id)} is rejected:`, status.value);
      return {};
    } catch (error) {
      if (error instanceof ServiceError && error.code === "CONFLICT") return {};
      const final = !(error instanceof ServiceError) || FINAL_CODES.includes(error.code);
      return { failure: { message: messageOf(error).slice(0, MESSAGE_LENGTH), final } };
    }
  };
}

/** The SDK warns of each retry. What else it would say of a failure, the server says once. */
const LOGGER: sdk.Logger = {
  debug() {},
  info() {},
  error() {},
  warn: ({ error }, message) => error === undefined && log("warn", message),
};

class SingleStepFailed extends Error {}

/** Keeps back the rejection of a function that has begun no step, so that it can be retried. */
function onTrial(send: sdk.Send): sdk.Send {
  let hasSteps = false;
  return async (request) => {
    const sent: sdk.Request = request;
    hasSteps ||= sent.kind === "task.fence";
    if (!hasSteps && sent.kind === "task.fulfill" && sent.data.action.data.state === "rejected")
      throw new SingleStepFailed();
    return send(request);
  };
}

/** A refusal rejects, and so ends the replay: the SDK does not look at the answers to all its requests. */
function senderOf(ask: Ask, isGenerator: boolean, spentUsec: (() => number) | undefined): sdk.Send {
  return async (request) => {
    const sent: sdk.Request = request;
    // The server releases a task, so that it can pause before the next replay.
    if (sent.kind === "task.release")
      return { kind: sent.kind, head: { ...sent.head, status: 200 }, data: {} };
    const action = sent.kind === "task.fence" ? sent.data.action : undefined;
    if (isGenerator && action?.kind === "promise.create" && action.data.tags["resonate:target"])
      action.data.tags[CALLER_TAG] = "true";
    const headers: Record<string, string> = spentUsec ? { [CPU_HEADER]: String(spentUsec()) } : {};
    const response = await ask(DURABLE_PATHS.protocol, {
      method: "POST",
      headers,
      body: JSON.stringify(sent),
    });
    const answer = await response
      .text()
      .then(JSON.parse)
      .catch(() => undefined);
    const { status = response.status } = answer?.head ?? {};
    if (answer?.kind === sent.kind && status <= 300) return answer;
    const code = { 400: "VALIDATION_ERROR", 409: "CONFLICT" }[Number(status)] ?? "UNAVAILABLE";
    throw new ServiceError(code, answer?.data ?? `The services answered ${status}`);
  };
}

function isFunction(value: unknown): value is sdk.Func {
  return typeof value === "function";
}

function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause instanceof Error ? `${error.message}: ${messageOf(error.cause)}` : error.message;
}
