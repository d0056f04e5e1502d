import { messageOf } from "../../model/errors.ts";
import type { Logger } from "../../model/log.ts";
import { unlessAborted } from "../../model/patience.ts";
import { repeatUntil } from "../../model/repeat.ts";
import { ApiError } from "./api.ts";
import { checksOf } from "./checkup.ts";
import type { PodLogs } from "./pod-logs.ts";
import type { Cluster } from "./publish.ts";

const AGAIN_MS = 60_000;
const CHECK_MS = 15_000;
const FIRST_LOOK_MS = 5000;

interface UpkeepParts {
  cluster: Cluster;
  sweep(): Promise<void>;
  /** One that begins with what is printed from now on. */
  newPodLogs: (() => PodLogs) | undefined;
  logger: Logger;
  signal: AbortSignal;
}

/** What goes on between deploys, until the signal fires. Every server looks, and only the keeper changes anything. */
export class Upkeep {
  #trouble: string | undefined = "The cluster has not answered yet";
  #term: AbortSignal | undefined;
  readonly #firstLook = Promise.withResolvers<void>();
  readonly #parts: UpkeepParts;

  constructor(parts: UpkeepParts) {
    const { cluster, newPodLogs, signal } = parts;
    this.#parts = parts;
    cluster.sharing.asKeeper(signal, (term) => {
      this.#term = term;
      void repeatUntil(term, AGAIN_MS, () => this.#look());
      if (newPodLogs) void repeatUntil(term, AGAIN_MS, () => this.#copy(newPodLogs, term));
    });
    void repeatUntil(signal, AGAIN_MS, async () => (this.isKeeper ? undefined : this.#look()));
    setTimeout(this.#firstLook.resolve, FIRST_LOOK_MS).unref();
  }

  get isKeeper(): boolean {
    return this.#term?.aborted === false;
  }

  /** What was wrong at the last look. */
  async trouble(): Promise<string | undefined> {
    await this.#firstLook.promise;
    return this.#trouble;
  }

  async #look(): Promise<void> {
    const { cluster, sweep, signal } = this.#parts;
    const checks = checksOf(cluster, AbortSignal.any([signal, AbortSignal.timeout(CHECK_MS)]));
    const chores = this.isKeeper ? [cluster.estate.refreshAll(), sweep()] : [];
    const results = await Promise.allSettled([...checks, ...chores]);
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

  /** For a moment there may be two keepers, so the one that comes waits until the other has stopped. */
  #copy(newPodLogs: () => PodLogs, term: AbortSignal): Promise<void> {
    const message = "The logs of pods can't be read; grant that, or set knative.pod_logs = false";
    const copy = (): Promise<void> => {
      const podLogs = newPodLogs();
      const run = () => podLogs.run(term).catch((error) => term.aborted || this.#warn(error, message));
      return unlessAborted(repeatUntil(term, AGAIN_MS, run), term);
    };
    return this.#parts.cluster.sharing
      .inTurn("knative/logs", copy)
      .catch((error) => void (term.aborted || this.#warn(error, "The logs of pods are not followed yet")));
  }

  #warn(err: unknown, message: string): void {
    if (!this.#parts.signal.aborted) this.#parts.logger.warn({ err }, message);
  }
}
