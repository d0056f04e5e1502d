import { Counter, Histogram, type Registry } from "prom-client";
import type { Placement } from "../model/revision.ts";
import type { SiteFunction } from "../model/site.ts";

const OWNER_LABELS = ["org", "namespace"];
const CALL_LABELS = [...OWNER_LABELS, "api", "code"];
const DURATION_BUCKETS = [0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10];

export class ServiceMetrics {
  readonly #calls: Counter;
  readonly #duration: Histogram;
  readonly #hits: Counter;
  readonly #misses: Counter;

  constructor(registry: Registry) {
    const family = (name: string, help: string, labelNames: string[]) => ({
      ...{ name: `loams_dapr_${name}`, help, labelNames },
      registers: [registry],
    });
    this.#calls = new Counter(
      family("calls_total", "Calls that functions made to the services", CALL_LABELS),
    );
    this.#duration = new Histogram({
      ...family("call_duration_seconds", "Time from a service call's head to its answer", CALL_LABELS),
      buckets: DURATION_BUCKETS,
    });
    this.#hits = new Counter(family("secret_cache_hits_total", "Secrets read from memory", OWNER_LABELS));
    this.#misses = new Counter(
      family("secret_cache_misses_total", "Secrets read from their store", OWNER_LABELS),
    );
  }

  addCall(
    { org, project }: Pick<Placement, "org" | "project">,
    api: string,
    code: number,
    seconds: number,
  ): void {
    const labels = { org, namespace: project, api, code };
    this.#calls.inc(labels);
    this.#duration.observe(labels, seconds);
  }

  addSecretRead({ org, project }: Placement, isHit: boolean): void {
    (isHit ? this.#hits : this.#misses).inc({ org, namespace: project });
  }

  /** Drops the series of all other projects. */
  async keepOnly(functions: readonly SiteFunction[]): Promise<void> {
    const projects = new Set(functions.map((fn) => fn.revision.project));
    for (const counter of [this.#calls, this.#hits, this.#misses]) {
      for (const { labels } of (await counter.get()).values) {
        if (projects.has(String(labels.namespace))) continue;
        counter.remove(labels);
        if (counter === this.#calls) this.#duration.remove(labels);
      }
    }
  }
}
