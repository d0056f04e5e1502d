import { randomBytes } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Logger } from "../model/log.ts";
import type { FinishedSandbox, UsageRecord } from "../model/usage.ts";
import { frameOf } from "./frames.ts";
import { HostMessageSchema, type Invocation } from "./generated/meter_pb.ts";
import { Link } from "./link.ts";
import { Spool } from "./spool.ts";

const REPORT_EVERY_MS = 1000;
const MOST_PER_REPORT = 1000;
const CLOSE_GRACE_MS = 2000;
const CGROUP_KEPT_MS = 600_000;
const MOST_CGROUPS_KEPT = 1000;

interface ReporterOptions {
  socketPath: string;
  spoolFolder: string;
  spoolBytes: number;
  logger: Logger;
}

export interface MeterState {
  connected: boolean;
  reports: number;
  droppedReports: number;
  spooledBytes: number;
}

/** The server's end of the meter socket. Recording is a push on an array; all I/O happens later. */
export class Reporter {
  readonly #hostId = randomBytes(16).toString("hex");
  readonly #spool: Spool;
  readonly #link: Link;
  readonly #timer: NodeJS.Timeout;
  readonly #finished = new LRUCache<string, FinishedSandbox>({
    max: MOST_CGROUPS_KEPT,
    ttl: CGROUP_KEPT_MS,
    ttlAutopurge: true,
    dispose: (sandbox) => sandbox.release(),
  });
  #seq = 1;
  #batch: UsageRecord[] = [];
  #isSpooled = true;

  private constructor(socketPath: string, spool: Spool) {
    this.#spool = spool;
    this.#link = new Link({
      socketPath,
      spool,
      hostId: this.#hostId,
      onConnect: () => {
        this.#seal();
        this.#finished.rforEach((sandbox) => this.#announce(sandbox));
      },
      onReadAck: (cgroupPath) => this.#finished.delete(cgroupPath),
    });
    this.#timer = setInterval(() => this.#tick(), REPORT_EVERY_MS);
  }

  static async open({ socketPath, spoolFolder, spoolBytes, logger }: ReporterOptions): Promise<Reporter> {
    return new Reporter(socketPath, await Spool.open(spoolFolder, spoolBytes, logger));
  }

  get state(): MeterState {
    const { bytes, dropped } = this.#spool;
    return {
      connected: this.#link.connected,
      reports: this.#seq - 1,
      droppedReports: dropped,
      spooledBytes: bytes,
    };
  }

  record(record: UsageRecord): void {
    this.#isSpooled = false;
    if (this.#batch.push(record) >= MOST_PER_REPORT) this.#seal();
  }

  finished(sandbox: FinishedSandbox): void {
    this.#finished.set(sandbox.cgroupPath, sandbox);
    this.#announce(sandbox);
  }

  /** After this, every record is either acknowledged or on disk. */
  async close(): Promise<void> {
    clearInterval(this.#timer);
    this.#seal();
    await this.#link.close(CLOSE_GRACE_MS);
    await this.#spool.close();
    this.#finished.clear();
  }

  #tick(): void {
    this.#spool.retry();
    // With nobody to send it to, the batch stays open and is saved again as it grows.
    // A trickle of calls then fills few files, not one a second.
    if (this.#link.connected) this.#seal();
    else this.#save();
  }

  #save(): void {
    if (this.#isSpooled) return;
    const value = {
      hostId: this.#hostId,
      seq: BigInt(this.#seq),
      invocations: this.#batch.map(invocationOf),
    };
    this.#spool.put(
      this.#hostId,
      this.#seq,
      frameOf(HostMessageSchema, { message: { case: "report", value } }),
    );
    this.#isSpooled = true;
  }

  #seal(): void {
    if (this.#batch.length === 0) return;
    this.#save();
    this.#seq += 1;
    this.#batch = [];
    this.#link.wake();
  }

  #announce({ cgroupPath, org, project, finishedAt }: FinishedSandbox): void {
    this.#link.announce({ cgroupPath, org, namespace: project, finishedUnixMs: BigInt(finishedAt) });
  }
}

function invocationOf({ revision, invocationId, startedAt, endedAt, usage }: UsageRecord): Invocation {
  const whole = (value = 0): bigint => BigInt(Math.round(value));
  return {
    $typeName: "loams.meter.v1.Invocation",
    org: revision.org,
    namespace: revision.project,
    function: revision.function,
    version: revision.version,
    invocationId,
    cpuUsec: whole(usage.cpuUsec),
    fuel: whole(usage.fuel),
    epochs: 0n,
    startUnixMs: whole(startedAt),
    endUnixMs: whole(endedAt),
    cpuEstimated: usage.cpuEstimated,
    runner: revision.runner === "supervisor" ? "" : revision.runner,
    region: usage.region ?? "",
    providerBilledMs: whole(usage.providerBilledMs),
    compileUsec: whole(usage.compileUsec),
    overheadUsec: whole(usage.overheadUsec),
  };
}
