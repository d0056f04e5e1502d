/** Runs the schedules of the active deployments. The store decides who runs a tick; this only knows when to ask. */
import { setImmediate as nextTurn } from "node:timers/promises";
import { Alarm, type Clock } from "../../model/clock.ts";
import { LoamsError } from "../../model/errors.ts";
import type { Logger } from "../../model/log.ts";
import { type Placement, placementKey } from "../../model/revision.ts";
import { functionOf, leftOut, type Site, type SiteChange } from "../../model/site.ts";
import { type NextTick, ticksOf } from "../../model/typed/cron.ts";
import { type Execution, newId } from "../../model/typed/execution.ts";
import type { ScheduledRequest } from "../../model/typed/protocol.ts";
import type { Schedule, TickState } from "../../model/typed/schedule.ts";
import { type Claim, HOLD_MS, type Schedules } from "../../store/typed/schedules.ts";
import type { Executor } from "./executor.ts";

/** A tick that can't begin within this of its time is missed. */
const GRACE_MS = 59_999;
const MOST_COUNTED = 1000;
const RETRY_MS = 5000;
/** Timers don't follow a clock that is set, so it is looked at this often. */
const LONGEST_WAIT_MS = 30_000;
const NEVER = Number.MAX_SAFE_INTEGER;

export interface SchedulerParts {
  store: Schedules;
  executor: Pick<Executor, "run">;
  clock: Clock;
  /** In a cluster one worker is woken for a tick, and the others ask for it only this much later. */
  lagMs?: number;
  onTicks(site: Site, schedule: string, state: TickState, count: number): void;
  logger: Logger;
}

interface Timetable {
  site: Site;
  /** When each schedule is due. One that is being claimed is left out meanwhile. */
  due: Map<string, number>;
  /** When to read them from the store again. */
  staleAt: number;
  /** Until then, ticks are asked for without the lag. */
  wokenUntil?: number;
}

export class Scheduler {
  readonly #parts: SchedulerParts;
  readonly #alarm: Alarm;
  readonly #work = new Set<Promise<unknown>>();
  readonly #timetables = new Map<string, Timetable>();
  #isRunning = false;

  constructor(parts: SchedulerParts) {
    this.#parts = parts;
    this.#alarm = new Alarm(parts.clock, () => this.#wake());
  }

  serve({ gone, come }: SiteChange): void {
    for (const site of leftOut(gone, come, placementKey)) this.#timetables.delete(placementKey(site));
    for (const site of come) {
      const key = placementKey(site);
      const known = this.#timetables.get(key);
      if (site.isDamaged) this.#timetables.delete(key);
      else if (known?.site.deployment === site.deployment) known.site = site;
      // One that has lost its schedules still has to remove them.
      else if (known || site.schedules.size > 0)
        this.#timetables.set(key, { site, due: new Map(), staleAt: 0 });
      this.#advance(key);
    }
  }

  start(): void {
    this.#isRunning = true;
    this.#wake();
  }

  /** Begins no more ticks. Resolves when those that run have been recorded. */
  async stop(): Promise<void> {
    this.#isRunning = false;
    this.#alarm.clear();
    while (this.#work.size > 0) await Promise.all(this.#work);
  }

  /** A tick of the environment is due about now. */
  wake(placement: Placement): void {
    const { clock, lagMs = 0 } = this.#parts;
    const timetable = this.#timetables.get(placementKey(placement));
    if (timetable) timetable.wokenUntil = clock.now() + lagMs;
    this.#advance(placementKey(placement));
  }

  sites(): Site[] {
    return [...this.#timetables.values()].map(({ site }) => site);
  }

  nextTicks(): { site: Site; name: string; at: number }[] {
    return [...this.#timetables.values()].flatMap(({ site, due }) =>
      [...due].map(([name, at]) => ({ site, name, at })),
    );
  }

  /** Apart from the rule, and in any environment. It is a tick like any other, so none runs beside it. */
  async runNow(site: Site, name: string): Promise<Execution> {
    const { store, clock } = this.#parts;
    const tick = { id: newId(clock.now()), dueAt: clock.now() };
    const claimed = await store.claim(site, { name, tick }, clock.now());
    if (claimed === "stale")
      throw new LoamsError("CONFLICT", "Another deployment has just become active; try again");
    if (claimed !== "claimed")
      throw new LoamsError("CONFLICT", `A tick of ${name} is still running, so this one is skipped`);
    const running = this.#run(site, name, tick);
    this.#track(running);
    return running;
  }

  #wake(): void {
    for (const key of this.#timetables.keys()) this.#advance(key);
  }

  #advance(key: string): void {
    const timetable = this.#timetables.get(key);
    if (!timetable || !this.#isRunning) return;
    const now = this.#parts.clock.now();
    const lagMs = now < (timetable.wokenUntil ?? 0) ? 0 : (this.#parts.lagMs ?? 0);
    if (timetable.staleAt <= now) this.#attempt(timetable, this.#reconcile(timetable));
    for (const [name, at] of timetable.due)
      if (at + lagMs <= now) this.#attempt(timetable, this.#tick(timetable, name, at));
    const next = Math.min(timetable.staleAt, ...timetable.due.values().map((at) => at + lagMs));
    if (next < NEVER) this.#alarm.setFor(Math.min(next, now + LONGEST_WAIT_MS));
  }

  #attempt(timetable: Timetable, work: Promise<void>): void {
    const retry = (err: unknown): void => {
      this.#parts.logger.error({ err, project: timetable.site.project }, "A schedule could not be moved on");
      timetable.staleAt = this.#parts.clock.now() + RETRY_MS;
    };
    this.#track(work.catch(retry).then(() => this.#advance(placementKey(timetable.site))));
  }

  #track(work: Promise<unknown>): void {
    const tracked: Promise<unknown> = work
      .catch((err: unknown) => this.#parts.logger.error({ err }, "A tick could not be recorded"))
      .finally(() => this.#work.delete(tracked));
    this.#work.add(tracked);
  }

  async #reconcile(timetable: Timetable): Promise<void> {
    const { store, clock } = this.#parts;
    const { site } = timetable;
    Object.assign(timetable, { staleAt: NEVER, due: new Map() });
    const ticking = [...site.schedules]
      .filter(([, schedule]) => schedule.environments.includes(site.environment))
      .map(([name, it]) => ({
        name,
        rule: [it.cron, it.timezone, it.dialect ?? []].flat().join(" "),
        next_at: ticksOf(it)(clock.now()) ?? NEVER,
      }));
    timetable.due = await store.reconcile(site, ticking, [...site.schedules.keys()]);
  }

  async #tick(timetable: Timetable, name: string, from: number): Promise<void> {
    const { store, clock, onTicks } = this.#parts;
    const { site, due } = timetable;
    due.delete(name);
    const { to, missed, dueAt } = await catchUp(ticksOf(scheduleOf(site, name)), from, clock.now());
    const tick = dueAt === undefined ? undefined : { id: newId(clock.now()), dueAt };
    const claimed = await store.claim(site, { name, step: { from, to }, missed, tick }, clock.now());
    if (claimed === "stale") return;
    due.set(name, to);
    // Another server has been here, and may have gone further.
    if (claimed === "taken") return void Object.assign(timetable, { staleAt: 0 });
    if (missed) onTicks(site, name, "missed", missed.count);
    if (tick && claimed === "skipped") onTicks(site, name, "skipped", 1);
    else if (tick) this.#track(this.#run(site, name, tick));
  }

  async #run(site: Site, name: string, { id, dueAt }: NonNullable<Claim["tick"]>): Promise<Execution> {
    const { store, executor, clock, onTicks } = this.#parts;
    const { function: target, cron, input = {}, permissions, tenant = null } = scheduleOf(site, name);
    const fn = functionOf(site, target);
    if (!fn) throw new LoamsError("CONFIGURATION_ERROR", `The deployment has no function ${target}`);
    const renewal = new Alarm(clock, () => {
      this.#track(store.hold(site.org, id, clock.now()));
      renewal.setFor(clock.now() + HOLD_MS / 3);
    });
    renewal.setFor(clock.now() + HOLD_MS / 3);
    const execution = await executor
      .run({
        id,
        site,
        fn,
        source: "cron",
        schedule: name,
        correlationId: id,
        caller: { type: "schedule", subject: name, tenant, permissions },
        input: fn.typed ? input : ({ cron, scheduledTime: dueAt } satisfies ScheduledRequest),
      })
      .recorded.finally(() => renewal.clear());
    const { error } = execution;
    await store.finish(site.org, id, error && `${error.code}: ${error.message}`);
    onTicks(site, name, error ? "failed" : "succeeded", 1);
    return execution;
  }
}

function scheduleOf({ schedules }: Site, name: string): Schedule {
  const schedule = schedules.get(name);
  if (!schedule) throw new LoamsError("NOT_FOUND", `There is no schedule ${name}`);
  return schedule;
}

/** Of the ticks from `from` until now: those that are too late, the one to run, and the next after them. */
async function catchUp(
  next: NextTick,
  from: number,
  now: number,
): Promise<{ missed: Claim["missed"]; dueAt: number | undefined; to: number }> {
  let [at, count] = [from, 0];
  while (at < now - GRACE_MS) {
    at = next(++count < MOST_COUNTED ? at : now - GRACE_MS - 1) ?? NEVER;
    await nextTurn();
  }
  const missed = count > 0 ? { dueAt: from, count } : undefined;
  return at > now ? { missed, dueAt: undefined, to: at } : { missed, dueAt: at, to: next(at) ?? NEVER };
}
