/** One server with its consumer, as on a machine of their own. */
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { atEnd, scratch } from "../support/cleanup.ts";
import { get } from "../support/http.ts";
import { FREE_PORTS, start, tail } from "../support/loams.ts";
import { BIN } from "../support/machine.ts";
import { mountDisk } from "./disk.ts";

const SHUTDOWN_SECONDS = 5;
const DIES_WITH_THE_RUN = ["setpriv", "--pdeathsig", "KILL"];

export function eventually(attempt) {
  return vi.waitFor(attempt, { timeout: 45_000, interval: 50 });
}

/** The data folder has one disk. The other has the temporary folder, the server's log and the consumer's file. */
export class Member {
  disks = { data: mountDisk(), system: mountDisk() };
  data = join(this.disks.data.path, "data");
  temporary = join(this.disks.system.path, "t");
  socket = join(scratch(), "meter.sock");
  /** What `server.json` says, from when the server listens until it is told to end. */
  address;
  server;
  consumer;
  logFile = join(this.disks.system.path, "server.log");
  #options;

  constructor(name, options) {
    this.name = name;
    this.#options = options;
    mkdirSync(this.temporary);
  }

  get log() {
    return readFileSync(this.logFile, "utf8");
  }

  /** Resolves with whether it came to listen. */
  async startServer() {
    const { args, env } = this.#options;
    const flags = ["--data", this.data, "--meter-socket", this.socket, ...FREE_PORTS, ...args];
    const server = start(["serve", ...flags], {
      command: [
        ...DIES_WITH_THE_RUN,
        "/bin/sh",
        "-c",
        'exec "$@" 2>>"$0"',
        this.logFile,
        process.execPath,
        BIN,
      ],
      env: {
        TMPDIR: this.temporary,
        LOAMS_SHUTDOWN_SECONDS: String(SHUTDOWN_SECONDS),
        ...env,
        // Otherwise a busy machine would decide where calls run.
        LOAMS_BURST_CPU_PERCENT: "100",
        // So that revisions are undeployed, and artifacts removed, within a few rounds.
        LOAMS_KEEP_DEPLOYMENTS: "3",
        LOAMS_ARTIFACT_GRACE_SECONDS: "30",
      },
    });
    this.server = server;
    // One that is stuck would not heed SIGTERM.
    atEnd(() => server.stop("SIGKILL"));
    this.address = await eventually(() => {
      if (!this.isRunning) return undefined;
      const address = JSON.parse(readFileSync(join(this.data, "server.json"), "utf8"));
      if (address.pid !== server.child.pid) throw new Error(`${this.name} does not start`);
      return address;
    });
    return this.address !== undefined;
  }

  get isRunning() {
    return isRunning(this.server);
  }

  /** No request is sent from now on, as another process may be given its ports. */
  endServer(signal) {
    this.address = undefined;
    return this.server.stop(signal);
  }

  /** Starts one unless one lives. */
  async startConsumer() {
    if (isRunning(this.consumer)) return;
    const consumer = await tail(this.socket, join(this.disks.system.path, "usage.jsonl"));
    atEnd(() => consumer.child.kill("SIGCONT"));
    this.consumer = consumer;
  }

  get token() {
    const file = join(this.data, "admin-token");
    return existsSync(file) ? readFileSync(file, "utf8").trim() : undefined;
  }

  api(token, method, path, body) {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    return get(this.address.admin_url + path, { method, headers, body: JSON.stringify(body) });
  }
}

function isRunning(running) {
  return running?.child.exitCode === null && running.child.signalCode === null;
}
