import type { Notice } from "../../model/instance-protocol.ts";
import { LIMITS } from "../../model/limits.ts";
import { ANSWERED_HEADER, PORT_SERVER_ENV, type PortServerConfig } from "../../model/port-server.ts";
import { captureConsole } from "../console.ts";
import { watchEncodeBody } from "../encoding.ts";
import { envOf } from "../env/node-env.ts";
import { checkFetch } from "../lambda/egress.ts";
import { callServer } from "../node/server.ts";
import { logUncaught } from "../node/uncaught.ts";
import { addWorkersGlobals } from "../node/workers-globals.ts";
import { divertNotices } from "../progress.ts";
import { askRemotely } from "../remote/ask.ts";
import { accessIn } from "./access-file.ts";
import { load } from "./load.ts";
import { Stacks } from "./stacks.ts";

export async function serve(bundlePath: string): Promise<void> {
  const config: PortServerConfig = JSON.parse(process.env[PORT_SERVER_ENV] ?? "null") ?? refuseToStart();
  const port = Number(process.env.PORT);
  const vars = Object.fromEntries(config.vars.map((name) => [name, process.env[name]]));
  const stacks = new Stacks(bundlePath);
  const pending = new Set<unknown>();
  let stopListening = (): void => {};

  // The first process of a container ignores a signal that it has no handler for.
  process.once("SIGTERM", async () => {
    stopListening();
    setTimeout(() => process.exit(0), config.wallMs);
    while (pending.size > 0) await Promise.all(pending);
    process.stdout.write("", () => process.exit(0));
  });

  divertNotices((notice) => print(notice, stacks));
  addWorkersGlobals();
  const env = envOf({ ...config, vars }, askRemotely(accessIn(config.access)));
  captureConsole();
  // The org's own policy is the NetworkPolicy's to enforce.
  checkFetch(config.allow, () => "open");
  watchEncodeBody();
  const { handler, beat } = await load(bundlePath, stacks, config.cpuMs);
  logUncaught();

  const onWork = (work: unknown): void => {
    const watched: Promise<unknown> = Promise.resolve(work).then(() => pending.delete(watched));
    pending.add(watched);
  };
  const server = callServer(handler, env, onWork, [ANSWERED_HEADER, "1"]);
  server.prependListener("request", beat).listen({ port, backlog: 4096 });
  stopListening = () => void server.close();
}

function refuseToStart(): never {
  process.stderr.write(`This image is run by Loams's Knative runner, which sets $${PORT_SERVER_ENV}\n`);
  process.exit(1);
}

/** One line of JSON, with the names that `loams logs --json` has. */
function print(notice: Notice, stacks: Stacks): void {
  if (notice[0] !== "log") return;
  const [, invocation_id, level, text] = notice;
  const kept = stacks.rewrite(text.slice(0, LIMITS.logLineLength));
  const message = text.length > LIMITS.logLineLength ? `${kept}… (cut)` : kept;
  process.stdout.write(`${JSON.stringify({ time: new Date(), level, invocation_id, message })}\n`);
}
