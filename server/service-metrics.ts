import { Counter, Histogram, type Registry } from "prom-client";
import { isTimer, type PromiseRecord } from "../model/resonate.ts";
import type { Placement } from "../model/revision.ts";

const OWNER_LABELS = ["org", "namespace"];
const CALL_LABELS = [...OWNER_LABELS, "api", "code"];
const DURATION_BUCKETS = [0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10];

export class ServiceMetrics {
  readonly #calls: Counter;
  readonly #duration: Histogram;
  readonly #hits: Counter;
  readonly #misses: Counter;
  readonly #promises: Counter;
  readonly #timers: Counter;
  /** The projects counted since what is served last changed. One that serves nothing may still use its key. */
  readonly #recent = new Set<string>();

  constructor(registry: Registry) {
    const family = (name: string, help: string, labelNames: string[]) => ({
      name: `loams_${name}`,
      help,
      labelNames,
      registers: [registry],
    });
    this.#calls = new Counter(
      family("dapr_calls_total", "Calls that functions made to the services", CALL_LABELS),
    );
    this.#duration = new Histogram({
      ...family("dapr_call_duration_seconds", "Time from a service call's head to its answer", CALL_LABELS),
      buckets: DURATION_BUCKETS,
    });
    this.#hits = new Counter(
      family("dapr_secret_cache_hits_total", "Secrets read from memory", OWNER_LABELS),
    );
    this.#misses = new Counter(
      family("dapr_secret_cache_misses_total", "Secrets read from their store", OWNER_LABELS),
    );
    this.#promises = new Counter(
      family("durable_promises_created_total", "Durable promises created", OWNER_LABELS),
    );
    this.#timers = new Counter(
      family("durable_timers_scheduled_total", "Durable sleeps begun", OWNER_LABELS),
    );
  }

  addCall(
    { org, project }: Pick<Placement, "org" | "project">,
    api: string,
    code: number,
    seconds: number,
  ): void {
    const labels = { ...this.#owner(org, project), api, code };
    this.#calls.inc(labels);
    this.#duration.observe(labels, seconds);
  }

  addSecretRead({ org, project }: Placement, isHit: boolean): void {
    (isHit ? this.#hits : this.#misses).inc(this.#owner(org, project));
  }

  addPromise({ org, project }: Placement, promise: PromiseRecord): void {
    this.#promises.inc(this.#owner(org, project));
    if (isTimer(promise)) this.#timers.inc(this.#owner(org, project));
  }

  /** What is served has changed. */
  age(): void {
    this.#recent.clear();
  }

  /** Drops the series of all other projects, but for those counted since `age`. */
  async keepOnly(served: readonly Placement[]): Promise<void> {
    const projects = new Set(served.map(({ org, project }) => `${org}/${project}`));
    for (const counter of [this.#calls, this.#hits, this.#misses, this.#promises, this.#timers]) {
      for (const { labels } of (await counter.get()).values) {
        const project = `${labels.org}/${labels.namespace}`;
        if (projects.has(project) || this.#recent.has(project)) continue;
        counter.remove(labels);
        if (counter === this.#calls) this.#duration.remove(labels);
      }
    }
  }

  #owner(org: string, project: string): { org: string; namespace: string } {
    this.#recent.add(`${org}/${project}`);
    return { org, namespace: project };
  }
}
