/** The module that aws-lambda-ric loads for a `fetch` function. */
import type { EgressPolicy } from "../../model/host-rules.ts";
import type { FunctionConfig } from "../../model/lambda-protocol.ts";
import { LIMITS } from "../../model/limits.ts";
import { watchEncodeBody } from "../encoding.ts";
import { envOf } from "../env/node-env.ts";
import { logUncaught } from "../node/uncaught.ts";
import { addWorkersGlobals } from "../node/workers-globals.ts";
import { runCall } from "./call.ts";
import { checkFetch } from "./egress.ts";
import { load } from "./load.ts";
import { readConfig, start, TASK_ROOT } from "./runtime.ts";

const config = readConfig<FunctionConfig>();
/** Comes with each call, so that a change of the org's policy holds at once. */
let policy: EgressPolicy = [];

addWorkersGlobals();
watchEncodeBody();
logUncaught();

export const { streamed, buffered } = start(config, LIMITS.startCpuMs, async ({ vars, ask }) => {
  checkFetch(config.allow, () => policy);
  const env = envOf({ ...config, vars }, ask);
  const handler = await load(`${TASK_ROOT}/${config.bundle}`);
  if (typeof handler === "string") return handler;
  return ({ invocationId, egress }, request, answer) => {
    policy = egress;
    return runCall({ invocationId, request, handler, env, answer });
  };
});
