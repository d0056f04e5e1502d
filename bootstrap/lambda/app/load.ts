/** Starts the app, and finds out which way to call it. */
import { once } from "node:events";
import { setSourceMapsSupport } from "node:module";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { runInNewContext } from "node:vm";
import { type NodeStart, TREE_FOLDER } from "../../../model/lambda-protocol.ts";
import { LIMITS } from "../../../model/limits.ts";
import { listeningOn, loadApp } from "../../app/load.ts";
import { unlessCrashed } from "./crash.ts";
import { listenerOf, throughServerlessHttp } from "./exported.ts";
import { throughLoopback } from "./loopback.ts";
import type { CallApp } from "./request.ts";

/** For an app that seems to have one more thing to do. Past 10 s in all, Lambda would start it a second time. */
const PATIENCE_MS = 5000;
const TICK_MS = 5000;
const NO_APP =
  "The app neither listens on $PORT nor exports an app. Call listen(process.env.PORT), or export an Express, Koa or Fastify app";

/** Many apps listen only where they don't find these, and would export nothing but a handler for API Gateway. */
const SIGNS_OF_LAMBDA = /^(?:AWS_LAMBDA_|LAMBDA_|AWS_EXECUTION_ENV$|_HANDLER$)/;

export async function load(start: NodeStart, port: number): Promise<CallApp> {
  const signs = Object.entries(process.env).filter(([name]) => SIGNS_OF_LAMBDA.test(name));
  for (const [name] of signs) delete process.env[name];
  setSourceMapsSupport(true, { nodeModules: true });
  // No timer here keeps Node running, so it says when the app has nothing left to wait for.
  const idle = once(process, "beforeExit").then(() => undefined);
  const late = pauseAwake(LIMITS.appStartWallMs).then(() =>
    Promise.reject(`still loading after ${LIMITS.appStartWallMs / 1000} s. ${NO_APP}`),
  );
  try {
    return await unlessCrashed(() => Promise.race([choose(start, port, idle), late]));
  } finally {
    Object.assign(process.env, Object.fromEntries(signs));
  }
}

async function choose(
  { entry, listens }: NodeStart,
  port: number,
  idle: Promise<undefined>,
): Promise<CallApp> {
  let loopback: CallApp | undefined;
  const listening = listeningOn(port).then((server) => {
    loopback = throughLoopback(server, port);
    return loopback;
  });
  // A module may listen, and then wait at its top level for ever.
  const neverLoads = listening.then(() => pause(PATIENCE_MS));
  const exported = (await Promise.race([loadApp(resolve(entry), port), neverLoads, idle]))?.exported;
  if (exported && listens) await Promise.race([listening, idle, pause(PATIENCE_MS)]);

  if (exported && !loopback) {
    const listener = await listenerOf(exported);
    const direct = listener && throughServerlessHttp(listener);
    if (direct) return (request, answer) => (loopback ?? direct)(request, answer);
    await exported.listen({ port, host: "127.0.0.1" });
    return listening;
  }
  return (await Promise.race([listening, idle])) ?? Promise.reject(NO_APP);
}

function pause(ms: number): Promise<undefined> {
  return sleep(ms, undefined, { ref: false });
}

/** An app that calls the services as it loads waits for an event, and may be frozen for long until one comes. */
async function pauseAwake(ms: number): Promise<void> {
  for (let left = ms; left > 0; left -= TICK_MS) await pause(TICK_MS);
}

/** The cause on the first line, and then the stack. */
export function reportOf(error: unknown): string {
  if (!(error instanceof Error)) return typeof error === "string" ? error : inspect(error);
  if (error instanceof SyntaxError && !error.stack?.includes(TREE_FOLDER)) {
    try {
      // Node keeps the place of a module's syntax error to itself, until the error passes through `vm`.
      runInNewContext("throw error", { error });
    } catch {}
  }
  return `${error}\n${error.stack}`;
}
