import { Counter, Gauge, type Registry } from "prom-client";
import type { Scheduler } from "../gateway/typed/scheduler.ts";
import type { Site } from "../model/site.ts";
import { TickState } from "../model/typed/schedule.ts";

const LABELS = ["org", "namespace", "environment", "schedule"];

/** A gateway that has died counts nothing, so "interrupted" is only in the store. */
const COUNTED = TickState.exclude(["running", "interrupted"]).options;

export class ScheduleMetrics {
  readonly #ticks: Counter;
  readonly #next: Gauge;
  #scheduler: Pick<Scheduler, "nextTicks" | "sites"> | undefined;

  constructor(registry: Registry) {
    this.#ticks = new Counter({
      name: "loams_schedule_ticks_total",
      help: "Ticks of schedules, by how they ended",
      labelNames: [...LABELS, "state"],
      registers: [registry],
    });
    this.#next = new Gauge({
      name: "loams_schedule_next_tick_timestamp_seconds",
      help: "When each schedule is next due",
      labelNames: LABELS,
      registers: [registry],
    });
  }

  follow(scheduler: Pick<Scheduler, "nextTicks" | "sites">): void {
    this.#scheduler = scheduler;
  }

  addTicks(site: Site, name: string, state: TickState, count: number): void {
    this.#ticks.inc({ ...labelsOf(site, name), state }, count);
  }

  /** A series starts at zero, so that its first failure shows as an increase. Those of no schedule are dropped. */
  async update(): Promise<void> {
    this.#next.reset();
    for (const { site, name, at } of this.#scheduler?.nextTicks() ?? []) {
      this.#next.set(labelsOf(site, name), at / 1000);
      for (const state of COUNTED) this.addTicks(site, name, state, 0);
    }
    const keyOf = (labels: object): string => LABELS.map((label) => Reflect.get(labels, label)).join("/");
    const known = this.#scheduler
      ?.sites()
      .flatMap((site) => [...site.schedules.keys()].map((name) => labelsOf(site, name)));
    const kept = new Set(known?.map(keyOf));
    for (const { labels } of (await this.#ticks.get()).values)
      if (!kept.has(keyOf(labels))) this.#ticks.remove(labels);
  }
}

function labelsOf({ org, project, environment }: Site, schedule: string): Record<string, string> {
  return { org, namespace: project, environment, schedule };
}
