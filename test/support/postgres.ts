import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { atEnd, scratch } from "./cleanup.ts";
import { freePort } from "./http.ts";
import { start } from "./loams.ts";
import { TOOLS } from "./machine.ts";

/** For `lacks`. */
export const POSTGRES = join(TOOLS, "postgresql/postgres");

/** PostgreSQL refuses to run as root, so it is shown another user. */
const AS_NOBODY = ["unshare", "--map-user=65534", "--map-group=65534"];

/** A new server on loopback, whose user `postgres` needs no password. Returns its port. */
export async function postgres() {
  const data = join(scratch(), "data");
  const [unshare, ...flags] = AS_NOBODY;
  execFileSync(unshare, [
    ...flags,
    join(TOOLS, "postgresql/initdb"),
    "--no-sync",
    "-U",
    "postgres",
    "-A",
    "trust",
    data,
  ]);
  const port = await freePort();
  const server = start(["-D", data, "-h", "127.0.0.1", "-p", String(port), "-k", "", "-F"], {
    command: [...AS_NOBODY, POSTGRES],
  });
  atEnd(() => server.stop("SIGQUIT"));
  await server.says("ready to accept connections");
  return port;
}
