/** Usage: node _app-main.mjs listens|exports ENTRY. An app that is only exported is made to listen. */
import cluster from "node:cluster";
import { once } from "node:events";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { LISTENER_FD_ENV } from "../../model/instance-protocol.ts";
import { listeningOn, loadApp } from "./load.ts";
import { takeShortcut } from "./shortcut.ts";

/** Many apps are exported at once, and listen when they have reached their database. */
const LATE_LISTEN_MS = 10_000;

// The kernel spares a container's first process from signals that it has no handler for.
if (process.pid === 1)
  process.prependListener("SIGTERM", () => process.listenerCount("SIGTERM") === 1 && process.exit(143));

const [mode, entry = ""] = process.argv.slice(2);
const port = Number(process.env.PORT);
const fd = process.env[LISTENER_FD_ENV];
delete process.env[LISTENER_FD_ENV];
if (fd) takeShortcut(Number(fd), port, listeningOn(port));
const { listening, exported } = await loadApp(resolve(entry), port);

if (exported) {
  const waited = sleep(mode === "listens" ? LATE_LISTEN_MS : 0, false, { ref: false });
  const hasNothingToDo = once(process, "beforeExit").then(() => false);
  const isListening = await Promise.race([listening, waited, hasNothingToDo]);
  if (!isListening && Object.keys(cluster.workers ?? {}).length === 0)
    await exported.listen({ port, host: "0.0.0.0" });
}
