import { LIMITS } from "../../model/limits.ts";
import type { Site } from "../../model/site.ts";
import { newId } from "../../model/typed/execution.ts";
import type { Tick } from "../../model/typed/schedule.ts";
import type { GroupCommit } from "../group-commit.ts";
import type { Database, Tables } from "../tables.ts";

type Where = Pick<Site, "org" | "project" | "environment" | "deployment">;
type Row = Tables["ticks"];

/** A gateway renews its hold on a tick that it runs. One that has lapsed no longer keeps the next from running. */
export const HOLD_MS = 15_000;

export interface Claim {
  name: string;
  /** Moves the schedule on, if it still stands at `from`. A tick that someone asks for has none. */
  step?: { from: number; to: number };
  /** Ticks that are too late to run. */
  missed?: { dueAt: number; count: number } | undefined;
  tick?: { id: string; dueAt: number } | undefined;
}

/** "stale": the deployment is no longer the active one. "taken": the schedule has been moved on by another. */
export type Claimed = "claimed" | "skipped" | "stale" | "taken";

/** Where each schedule stands, and its latest ticks. A tick is claimed before it runs, so none runs twice. */
export class Schedules {
  readonly #database: Database;
  readonly #commits: GroupCommit;

  constructor(database: Database, commits: GroupCommit) {
    this.#database = database;
    this.#commits = commits;
  }

  /**
   * Makes the stored schedules those of the active deployment, and resolves with when each is due. One whose rule is
   * unchanged keeps its place. `known` are all its names, also of those that do not tick here.
   */
  reconcile(
    site: Where,
    ticking: readonly { name: string; rule: string; next_at: number }[],
    known: readonly string[],
  ): Promise<Map<string, number>> {
    const here = { project: site.project, environment: site.environment };
    return this.#commits.run(site.org, async (transaction) => {
      if (!(await isActive(transaction, site))) return new Map();
      const stored = await transaction
        .selectFrom("schedules")
        .selectAll()
        .where(({ and }) => and(here))
        .execute();
      const rows = ticking.map(
        (it) => stored.find(({ name, rule }) => name === it.name && rule === it.rule) ?? { ...here, ...it },
      );
      await transaction
        .deleteFrom("schedules")
        .where(({ and }) => and(here))
        .execute();
      if (rows.length > 0) await transaction.insertInto("schedules").values(rows).execute();
      await transaction
        .deleteFrom("ticks")
        .where(({ and }) => and(here))
        .where("schedule", "not in", known)
        .execute();
      return new Map(rows.map((row) => [row.name, row.next_at]));
    });
  }

  claim(site: Where, { name, step, missed, tick }: Claim, now: number): Promise<Claimed> {
    const { project, environment } = site;
    const its = { project, environment, schedule: name };
    return this.#commits.run(site.org, async (transaction) => {
      if (!(await isActive(transaction, site))) return "stale";
      if (step) {
        const moved = transaction
          .updateTable("schedules")
          .set({ next_at: step.to })
          .where(({ and }) => and({ project, environment, name, next_at: step.from }));
        if (!(await moved.returning("name").executeTakeFirst())) return "taken";
      }
      const ticks = transaction
        .selectFrom("ticks")
        .select("id")
        .where(({ and }) => and(its));
      const isBusy = (await ticks.where("held_until", ">", now).executeTakeFirst()) !== undefined;
      const blank = {
        ...its,
        deployment: site.deployment ?? "",
        is_manual: Number(!step),
        held_until: null,
        error: null,
      };
      const rows: Row[] = [];
      if (missed)
        rows.push({
          ...blank,
          id: newId(missed.dueAt),
          due_at: missed.dueAt,
          count: missed.count,
          state: "missed",
        });
      if (tick) {
        const fate = isBusy
          ? { state: "skipped" as const }
          : { state: "running" as const, held_until: now + HOLD_MS };
        rows.push({ ...blank, id: tick.id, due_at: tick.dueAt, count: 1, ...fate });
      }
      await transaction.insertInto("ticks").values(rows).execute();
      await transaction
        .deleteFrom("ticks")
        .where(({ and }) => and(its))
        .where("id", "<=", ticks.orderBy("id", "desc").limit(1).offset(LIMITS.ticksKept))
        .where((row) => row("held_until", "is", null).or("held_until", "<=", now))
        .execute();
      return tick && !isBusy ? "claimed" : "skipped";
    });
  }

  async hold(org: string, id: string, now: number): Promise<void> {
    await this.#commits.run(org, (transaction) =>
      transaction
        .updateTable("ticks")
        .set({ held_until: now + HOLD_MS })
        .where(({ and }) => and({ id, state: "running" }))
        .execute(),
    );
  }

  async finish(org: string, id: string, error: string | null): Promise<void> {
    const state = error === null ? "succeeded" : "failed";
    await this.#commits.run(org, (transaction) =>
      transaction.updateTable("ticks").set({ state, error, held_until: null }).where("id", "=", id).execute(),
    );
  }

  async nextOf({ project, environment }: Where, name: string): Promise<number | undefined> {
    const row = this.#database
      .selectFrom("schedules")
      .select("next_at")
      .where(({ and }) => and({ project, environment, name }));
    return (await row.executeTakeFirst())?.next_at;
  }

  /** Newest first. */
  async ticksOf({ project, environment }: Where, schedule: string, now: number): Promise<Tick[]> {
    const rows = await this.#database
      .selectFrom("ticks")
      .selectAll()
      .where(({ and }) => and({ project, environment, schedule }))
      .orderBy("id", "desc")
      .execute();
    return rows.map(({ id, due_at, is_manual, state, held_until, count, deployment, error }) => ({
      due_at: new Date(due_at).toISOString(),
      manual: is_manual === 1,
      count,
      deployment,
      error,
      state: state === "running" && (held_until ?? 0) <= now ? "interrupted" : state,
      execution_id: state === "missed" || state === "skipped" ? null : id,
    }));
  }
}

async function isActive(
  transaction: Database,
  { project, environment, deployment }: Where,
): Promise<boolean> {
  const active = await transaction
    .selectFrom("activations")
    .select("deployment")
    .where(({ and }) => and({ project, environment }))
    .orderBy("position", "desc")
    .limit(1)
    .executeTakeFirst();
  return active?.deployment === deployment;
}
