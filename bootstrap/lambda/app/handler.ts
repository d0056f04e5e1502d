/** The module that aws-lambda-ric loads for an `http-port` app. */
import { setImmediate as nextTurnOfLoop } from "node:timers/promises";
import type { EgressPolicy } from "../../../model/host-rules.ts";
import { type AppConfig, TREE_FOLDER } from "../../../model/lambda-protocol.ts";
import { LIMITS } from "../../../model/limits.ts";
import { checkFetch } from "../egress.ts";
import { readConfig, start, TASK_ROOT } from "../runtime.ts";
import { unlessCrashed } from "./crash.ts";
import { offerDapr } from "./dapr.ts";
import { load, reportOf } from "./load.ts";
import { reservePort } from "./port.ts";
import { appRequestOf } from "./request.ts";

const LOOPBACK = ["localhost", "127.0.0.1", "[::1]"];

const config = readConfig<AppConfig>();
const port = await reservePort();
/** The org's policy comes with each call. An app may fetch before the first, as it loads. */
let policy: EgressPolicy = "open";

export const { streamed, buffered } = start(config, LIMITS.appStartCpuMs, async (means) => {
  try {
    const ownPorts = [port, ...(await offerDapr(config, port, means))];
    checkFetch(
      config.allow,
      () => policy,
      (url) => LOOPBACK.includes(url.hostname) && ownPorts.includes(Number(url.port)),
    );
    process.env.PORT = String(port);
    process.chdir(`${TASK_ROOT}/${TREE_FOLDER}/${config.cwd}`);
    const call = await load(config, port);
    return async ({ egress }, request, answer) => {
      policy = egress;
      await unlessCrashed(() => call(appRequestOf(request), answer));
      // What the app does as a response closes, such as writing its access log, is part of the call.
      await nextTurnOfLoop();
    };
  } catch (error) {
    return reportOf(error);
  }
});
