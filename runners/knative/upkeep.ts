import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../model/errors.ts";
import type { Logger } from "../../model/log.ts";
import { ApiError } from "./api.ts";
import { checksOf } from "./checkup.ts";
import type { PodLogs } from "./pod-logs.ts";
import type { Cluster } from "./publish.ts";

const AGAIN_MS = 60_000;
const CHECK_MS = 15_000;
const FIRST_LOOK_MS = 5000;

/** What goes on between deploys, until the signal fires. */
export class Upkeep {
  #trouble: string | undefined = "The cluster has not answered yet";
  readonly #firstLook = Promise.withResolvers<void>();
  readonly #cluster: Cluster;
  readonly #logger: Logger;
  readonly #signal: AbortSignal;

  constructor(
    cluster: Cluster,
    sweep: () => Promise<void>,
    podLogs: PodLogs | undefined,
    logger: Logger,
    signal: AbortSignal,
  ) {
    this.#cluster = cluster;
    this.#logger = logger;
    this.#signal = signal;
    void this.#repeat(() => this.#look(sweep));
    setTimeout(this.#firstLook.resolve, FIRST_LOOK_MS).unref();
    if (podLogs) void this.#repeat(() => this.#copy(podLogs));
  }

  /** What was wrong at the last look. */
  async trouble(): Promise<string | undefined> {
    await this.#firstLook.promise;
    return this.#trouble;
  }

  async #repeat(task: () => Promise<void>): Promise<void> {
    while (!this.#signal.aborted) {
      await task();
      await sleep(AGAIN_MS, undefined, { signal: this.#signal }).catch(() => {});
    }
  }

  async #look(sweep: () => Promise<void>): Promise<void> {
    const checks = checksOf(this.#cluster, AbortSignal.any([this.#signal, AbortSignal.timeout(CHECK_MS)]));
    const results = await Promise.allSettled([...checks, this.#cluster.estate.refreshAll(), sweep()]);
    const errors: unknown[] = results.flatMap((it) => (it.status === "rejected" ? [it.reason] : []));
    const lines = new Set(
      errors.map((error) => (error instanceof ApiError ? error.words : messageOf(error))),
    );
    const trouble = [...lines].join(". ") || undefined;
    if (trouble !== this.#trouble)
      for (const error of errors) this.#warn(error, "The Knative runner is not well");
    this.#trouble = trouble;
    this.#firstLook.resolve();
  }

  #copy(podLogs: PodLogs): Promise<void> {
    const message = "The logs of pods can't be read; grant that, or set knative.pod_logs = false";
    return podLogs.run(this.#signal).catch((error) => this.#warn(error, message));
  }

  #warn(err: unknown, message: string): void {
    if (!this.#signal.aborted) this.#logger.warn({ err }, message);
  }
}
