import type { ExpressionBuilder } from "kysely";
import { z } from "zod";
import { nameOf, runOf } from "../../model/durable.ts";
import { KIB, LIMITS } from "../../model/limits.ts";
import type { Org } from "../../model/org.ts";
import type { PromiseRecord, PromiseState } from "../../model/resonate.ts";
import type { Placement } from "../../model/revision.ts";
import { charge, refund } from "../data-quota.ts";
import type { GroupCommit } from "../group-commit.ts";
import type { Database, Tables } from "../tables.ts";

const RUN_BYTES = KIB;
const BEGINNING_MS = 60_000;
const SWEPT_AT_ONCE = 200;

export type RunRow = Tables["runs"];
type Space = Pick<Placement, "project" | "environment">;
type Beginning = Pick<PromiseRecord, "id" | "tags" | "param" | "createdAt" | "timeoutAt">;

/** Read as entries, since an id may be "__proto__". */
const StepCpu = z.array(z.tuple([z.string(), z.number()]));

/** A replay that is over. */
export interface ReplayCost {
  cpuUsec: number;
  /** Its parts, by promise id. */
  stepCpu: ReadonlyMap<string, number>;
  failure: string | null;
}

export function stepCpuOf(run: Pick<RunRow, "step_cpu">): Map<string, number> {
  return new Map(StepCpu.parse(Object.entries(JSON.parse(run.step_cpu))));
}

/** Runs and promises are named within a project and an environment. */
export function within({ project, environment }: Space, id?: string) {
  return ({ and }: ExpressionBuilder<Tables, "runs" | "promises">) =>
    and({ project, environment, ...(id !== undefined && { id }) });
}

/**
 * Unless the promise's run has begun, it begins on the active deployment, and so keeps that from being removed.
 * Resolves with the bytes to charge.
 */
export async function beginRun(transaction: Database, space: Space, promise: Beginning): Promise<number> {
  const { project, environment } = space;
  const activations = transaction.selectFrom("activations").where(({ and }) => and({ project, environment }));
  const begun = transaction
    .insertInto("runs")
    .values({
      project,
      environment,
      id: runOf(promise),
      name: nameOf(promise),
      state: "pending",
      created_at: promise.createdAt,
      ends_at: promise.timeoutAt,
      replays: 0,
      cpu_usec: 0,
      step_cpu: "{}",
      deployment: activations.select("deployment").orderBy("position", "desc").limit(1),
    })
    .onConflict((conflict) => conflict.doNothing());
  return (await begun.returning("id").execute()).length * RUN_BYTES;
}

export async function endRun(transaction: Database, space: Space, root: PromiseRecord): Promise<void> {
  const ended = { state: root.state, ends_at: root.settledAt ?? root.timeoutAt };
  await transaction
    .updateTable("runs")
    .set(ended)
    .where(within(space, root.id))
    .where("state", "=", "pending")
    .execute();
}

export class Runs {
  readonly #database: Database;
  readonly #commits: GroupCommit;

  constructor(database: Database, commits: GroupCommit) {
    this.#database = database;
    this.#commits = commits;
  }

  begin(org: Org, space: Space, promise: Beginning): Promise<void> {
    return this.#commits.run(org.name, async (transaction) =>
      charge(transaction, org, space.project, await beginRun(transaction, space, promise)),
    );
  }

  end(placement: Placement, root: PromiseRecord): Promise<void> {
    return this.#commits.run(placement.org, (transaction) => endRun(transaction, placement, root));
  }

  /** For a run whose promise was never made. One that has just begun may be about to get it. */
  async abandon(space: Space, id: string, now: number): Promise<void> {
    await this.#database
      .updateTable("runs")
      .set({ state: "rejected", ends_at: now, failure: "The Resonate server has no promise for it" })
      .where(within(space, id))
      .where("state", "=", "pending")
      .where("created_at", "<", now - BEGINNING_MS)
      .execute();
  }

  find(space: Space, id: string): Promise<RunRow | undefined> {
    return this.#database.selectFrom("runs").selectAll().where(within(space, id)).executeTakeFirst();
  }

  /** Newest first. One that is past its time counts as timed out, though nothing may have said so yet. */
  list(
    space: Space,
    query: {
      state?: PromiseState | undefined;
      name?: string | undefined;
      after?: RunRow | undefined;
      limit: number;
    },
    now: number,
  ): Promise<Omit<RunRow, "step_cpu">[]> {
    const { state, name, after, limit } = query;
    let runs = this.#database
      .selectFrom("runs")
      .select(["project", "environment", "id", "name", "state", "created_at", "ends_at"])
      .select(["deployment", "replays", "cpu_usec", "failure"])
      .where(within(space));
    if (name !== undefined) runs = runs.where("name", "=", name);
    if (after)
      runs = runs.where((row) =>
        row(row.refTuple("created_at", "id"), "<", row.tuple(after.created_at, after.id)),
      );
    if (state === "pending") runs = runs.where("state", "=", state).where("ends_at", ">", now);
    else if (state === "rejected_timedout")
      runs = runs.where("state", "in", [state, "pending"]).where("ends_at", "<=", now);
    else if (state) runs = runs.where("state", "=", state);
    return runs.orderBy("created_at", "desc").orderBy("id", "desc").limit(limit).execute();
  }

  /** Some that have not ended, of all orgs, in an order that `after` goes on in. */
  pending(
    after: (Space & { id: string }) | undefined,
    limit: number,
  ): Promise<(Placement & { id: string })[]> {
    const { project = "", environment = "development", id = "" } = after ?? {};
    return this.#database
      .selectFrom("runs")
      .innerJoin("projects", "projects.name", "project")
      .select(["org", "project", "environment", "runs.id"])
      .where((row) =>
        row(row.refTuple("project", "environment", "runs.id"), ">", row.tuple(project, environment, id)),
      )
      .where("state", "=", "pending")
      .orderBy("project")
      .orderBy("environment")
      .orderBy("runs.id")
      .limit(limit)
      .execute();
  }

  addReplay(placement: Placement, id: string, { cpuUsec, stepCpu, failure }: ReplayCost): Promise<void> {
    return this.#commits.run(placement.org, async (transaction) => {
      const run = await transaction
        .selectFrom("runs")
        .selectAll()
        .where(within(placement, id))
        .executeTakeFirst();
      if (!run) return;
      const steps = stepCpuOf(run);
      for (const [step, usec] of stepCpu) {
        const before = steps.get(step) ?? 0;
        steps.delete(step);
        steps.set(step, before + usec);
      }
      const step_cpu = JSON.stringify(Object.fromEntries([...steps].slice(-LIMITS.shownSteps)));
      const totals = { replays: run.replays + 1, cpu_usec: run.cpu_usec + cpuUsec, step_cpu, failure };
      await transaction.updateTable("runs").set(totals).where(within(placement, id)).execute();
    });
  }

  async setFailure(space: Space, id: string, failure: string): Promise<void> {
    await this.#database.updateTable("runs").set({ failure }).where(within(space, id)).execute();
  }

  /** Removes some of the runs that ended before a time, with their promises. Resolves with whether there may be more. */
  sweep(before: number): Promise<boolean> {
    return this.#database.transaction().execute(async (transaction) => {
      const ended = transaction
        .selectFrom("runs")
        .select(["project", "environment", "id"])
        .where("ends_at", "<", before);
      let room = SWEPT_AT_ONCE;
      for (const run of await ended.limit(SWEPT_AT_ONCE).execute()) {
        const some = transaction
          .selectFrom("promises")
          .select("id")
          .where(within(run))
          .where("run", "=", run.id)
          .limit(room);
        const removed = await transaction
          .deleteFrom("promises")
          .where(within(run))
          .where("id", "in", some)
          .returning("bytes")
          .execute();
        const isEmpty = removed.length < room;
        if (isEmpty) await transaction.deleteFrom("runs").where(within(run, run.id)).execute();
        await refund(
          transaction,
          run.project,
          removed.reduce((sum, row) => sum + row.bytes, isEmpty ? RUN_BYTES : 0),
        );
        room -= removed.length + 1;
        if (room <= 0) return true;
      }
      return false;
    });
  }
}
