/** Runs in a container's own network, for runc.ts. Its arguments are the container's port, and those that lead out. */
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { relay } from "./relay.ts";

const [inner, ...outer] = process.argv.slice(2).map(Number);
execFileSync("ip", ["link", "set", "lo", "up"]);

const [, entrance] = await once(process, "message");
relay(entrance, inner);
// What is still on its way out gets a moment to arrive.
process.once("disconnect", () => entrance.close() && setTimeout(process.exit, 2000).unref());

for (const port of new Set(outer)) {
  const exit = createServer().listen(port, "127.0.0.1");
  await once(exit, "listening");
  await new Promise((sent) => process.send(port, exit, sent));
  exit.close();
}
process.send("ready");
