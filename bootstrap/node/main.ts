import { readFileSync } from "node:fs";
import { INSTANCE_PATHS, LISTENING } from "../../model/instance-protocol.ts";
import { captureConsole } from "../console.ts";
import { watchEncodeBody } from "../encoding.ts";
import { type Declared, envOf } from "../env/node-env.ts";
import { handlerOf } from "../invoke.ts";
import { watchFetch } from "../outbound.ts";
import { watchTimers } from "../timers.ts";
import { askThroughDoor, fetchThroughDoor } from "./door.ts";
import { callServer } from "./server.ts";
import { takeSecrets } from "./take-secrets.ts";
import { logUncaught } from "./uncaught.ts";
import { addWorkersGlobals } from "./workers-globals.ts";

const config: Declared & { bundle: string } = JSON.parse(readFileSync(INSTANCE_PATHS.config, "utf8"));
config.vars = { ...config.vars, ...takeSecrets() };
Object.assign(process.env, config.vars);

addWorkersGlobals();
const env = envOf(config, askThroughDoor());
fetchThroughDoor();
captureConsole();
watchTimers();
watchFetch();
watchEncodeBody();

const handler = await import(new URL(config.bundle, import.meta.url).href)
  .then(handlerOf)
  .catch((error: unknown) => {
    process.stderr.write(`Uncaught ${error instanceof Error ? error.stack : String(error)}\n`);
    process.exit(1);
  });

logUncaught();

// The process stays for as long as the node wants it, so work that outlives a response needs no help.
const server = callServer(handler, env, () => {});
server.listen({ path: INSTANCE_PATHS.listener, backlog: 4096 }, () =>
  process.stdout.write(`${LISTENING}}\n`),
);
