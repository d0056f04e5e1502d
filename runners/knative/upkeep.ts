import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../model/errors.ts";
import type { Logger } from "../../model/log.ts";
import { ApiError } from "./api.ts";
import type { PodLogs } from "./pod-logs.ts";
import type { Cluster } from "./publish.ts";
import { missingFlags, readServingConfig } from "./refusals.ts";

const AGAIN_MS = 60_000;

/** What goes on between deploys, until the signal fires. */
export class Upkeep {
  /** What was wrong with the cluster at the last look. */
  trouble: string | undefined;
  readonly #cluster: Cluster;
  readonly #logger: Logger;
  readonly #signal: AbortSignal;

  constructor(cluster: Cluster, podLogs: PodLogs | undefined, logger: Logger, signal: AbortSignal) {
    this.#cluster = cluster;
    this.#logger = logger;
    this.#signal = signal;
    void this.#repeat(() => this.#look());
    if (podLogs) void this.#repeat(() => this.#copy(podLogs));
  }

  async #repeat(task: () => Promise<void>): Promise<void> {
    while (!this.#signal.aborted) {
      await task();
      await sleep(AGAIN_MS, undefined, { signal: this.#signal }).catch(() => {});
    }
  }

  async #look(): Promise<void> {
    const { api, estate, settings } = this.#cluster;
    try {
      await estate.refreshAll();
      const [flag] = missingFlags(settings, await readServingConfig(api, settings.serving_namespace));
      if (flag) throw new Error(flag);
      this.trouble = undefined;
    } catch (error) {
      const trouble = error instanceof ApiError ? error.words : messageOf(error);
      if (trouble !== this.trouble) this.#warn(error, "The Knative runner is not well");
      this.trouble = trouble;
    }
  }

  #copy(podLogs: PodLogs): Promise<void> {
    const message = "The logs of pods can't be read; grant that, or set knative.pod_logs = false";
    return podLogs.run(this.#signal).catch((error) => this.#warn(error, message));
  }

  #warn(err: unknown, message: string): void {
    if (!this.#signal.aborted) this.#logger.warn({ err }, message);
  }
}
