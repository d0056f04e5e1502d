/** BullMQ's queues, one for each role. A job only says where to look, so one that is lost or fails is not tried again. */
import { Queue, type RepeatStrategy, Worker } from "bullmq";
import type { Redis } from "ioredis";
import type { ServerRole } from "../../model/cluster.ts";
import { sha256 } from "../../model/digest.ts";
import type { Logger } from "../../model/log.ts";
import { ticksOf } from "../../model/typed/cron.ts";
import type { Schedule } from "../../model/typed/schedule.ts";
import type { ConnectionOptions } from "../redis/connect.ts";

const PREFIX = "loams:bull";
const AT_ONCE = 32;
/** A job takes a moment, so one that is held for this long is a dead worker's. */
const LOCK_MS = 10_000;
const RETRY_MS = 500;
const FORGOTTEN = { removeOnComplete: true, removeOnFail: true };

export type ConnectRedis = (options?: ConnectionOptions) => Redis;

type Rule = Pick<Schedule, "cron" | "timezone" | "dialect">;

/** A job that comes at each tick of a rule. */
export interface Repeated {
  name: string;
  data: unknown;
  rule: Rule;
}

/** BullMQ's own reading of cron would differ from the scheduler's when the clocks change. */
const repeatStrategy: RepeatStrategy = (after, { pattern = "" }) => ticksOf(JSON.parse(pattern))(after);
const OPTIONS = { prefix: PREFIX, settings: { repeatStrategy } };

export class Queues {
  readonly #redis: Redis;
  readonly #connect: ConnectRedis;
  readonly #logger: Logger;
  readonly #queues = new Map<ServerRole, Queue>();
  /** The jobs on their way, each with whether it has been asked for again meanwhile. */
  readonly #adding = new Map<string, boolean>();

  constructor(redis: Redis, connect: ConnectRedis, logger: Logger) {
    this.#connect = connect;
    this.#redis = redis;
    this.#logger = logger;
  }

  /** Jobs that are alike become one while they wait, so a queue that nobody reads stays short. */
  add(role: ServerRole, name: string, data: unknown): void {
    const id = sha256(JSON.stringify([name, data]));
    if (this.#adding.has(id)) return void this.#adding.set(id, true);
    const send = async (): Promise<void> => {
      const options = { ...FORGOTTEN, deduplication: { id, keepLastIfActive: true } };
      do {
        this.#adding.set(id, false);
        await this.#queueOf(role)
          .add(name, data, options)
          .catch(() => {});
      } while (this.#adding.get(id));
      this.#adding.delete(id);
    };
    void send();
  }

  /** Makes these the role's job schedulers, and no others. */
  async repeat(role: ServerRole, jobs: readonly Repeated[]): Promise<void> {
    const queue = this.#queueOf(role);
    const wanted = new Map(jobs.map((job) => [sha256(JSON.stringify(job)), job]));
    const present = new Set((await queue.getJobSchedulers()).map((it) => it.key));
    for (const id of present.difference(wanted)) await queue.removeJobScheduler(id);
    for (const [id, { name, data, rule }] of wanted) {
      if (present.has(id)) continue;
      await queue.upsertJobScheduler(id, { pattern: JSON.stringify(rule) }, { name, data, opts: FORGOTTEN });
    }
  }

  /** Returns the way to stop. */
  work(role: ServerRole, hear: (name: string, data: unknown) => Promise<void>): () => Promise<void> {
    // A worker that is closed during an outage goes on reconnecting its second connection, which has these options too.
    const retryStrategy = (): number | null => (worker.closing ? null : RETRY_MS);
    const connection = this.#connect({ maxRetriesPerRequest: null, retryStrategy });
    const heed = (name: string, data: unknown): Promise<void> =>
      hear(name, data).catch((err) => this.#logger.warn({ err, job: name }, "A wake is left to the patrol"));
    const worker: Worker = new Worker(role, ({ name, data }) => heed(name, data), {
      ...OPTIONS,
      connection,
      concurrency: AT_ONCE,
      lockDuration: LOCK_MS,
      stalledInterval: LOCK_MS,
      runRetryDelay: RETRY_MS,
    });
    // The shared connection reports an outage, once.
    worker.on("error", () => {});
    return () => worker.close(true).finally(() => connection.disconnect());
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#queues.values().map((queue) => queue.close()));
  }

  #queueOf(role: ServerRole): Queue {
    const queue =
      this.#queues.get(role) ??
      new Queue(role, { ...OPTIONS, connection: this.#redis }).on("error", () => {});
    this.#queues.set(role, queue);
    return queue;
  }
}
