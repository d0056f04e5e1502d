import { sql } from "kysely";
import { LIMITS } from "../../model/limits.ts";
import type { Org } from "../../model/org.ts";
import type { PromiseRecord } from "../../model/resonate.ts";
import type { Placement } from "../../model/revision.ts";
import type { GroupCommit } from "../group-commit.ts";
import type { Database } from "../tables.ts";
import { PromiseChange } from "./change.ts";
import { type Entry, entryOf, recordOf } from "./entry.ts";
import { within } from "./runs.ts";

/** A promise as a run's steps are shown: without its `param`, and without a large `value`. */
export type StepRecord = PromiseRecord & { name: string | null };

/** As it is stored: in base64, and beside its headers. */
const SHOWN_VALUE_LENGTH = 2 * LIMITS.shownValueBytes;

/** The embedded Resonate server's promises. Each thing that is waited for has an index, so what sleeps costs nothing. */
export class Promises {
  readonly #database: Database;
  readonly #commits: GroupCommit;

  constructor(database: Database, commits: GroupCommit) {
    this.#database = database;
    this.#commits = commits;
  }

  /** All of it happens, or none. It has reached the disk when this resolves. */
  change<T>(org: Org, placement: Placement, work: (change: PromiseChange) => Promise<T>): Promise<T> {
    return this.#commits.run(org.name, async (transaction) => {
      const change = new PromiseChange(transaction, org, placement);
      const result = await work(change);
      await change.flush();
      return result;
    });
  }

  /** Those that are to be looked at first, whether their time has come or not. */
  async nextToWake(limit: number): Promise<(Placement & { id: string; wake_at: number })[]> {
    const waking = this.#owned().select(["promises.id", "wake_at"]).where("wake_at", "is not", null);
    return waking.orderBy("wake_at").limit(limit).$narrowType<{ wake_at: number }>().execute();
  }

  heldBy(pid: string): Promise<(Placement & { id: string })[]> {
    return this.#owned().select("promises.id").where("holder", "=", pid).execute();
  }

  withReadyTasks(): Promise<Placement[]> {
    return this.#owned().where("ready_at", "is not", null).distinct().execute();
  }

  /** Those whose tasks have waited longest. */
  async ready(placement: Placement, limit: number): Promise<Entry[]> {
    const ready = this.#database
      .selectFrom("promises")
      .where(within(placement))
      .where("ready_at", "is not", null);
    return (await ready.selectAll().orderBy("ready_at").limit(limit).execute()).map(entryOf);
  }

  /** The pending ones first, then those that settled last. */
  async stepsOf(placement: Placement, run: string, limit: number): Promise<StepRecord[]> {
    const steps = this.#database
      .selectFrom("promises")
      .select(["id", "name", "state", "tags", "created_at", "timeout_at", "settled_at"])
      .select(
        sql<string>`case when length(value) <= ${SHOWN_VALUE_LENGTH} then value else '{}' end`.as("value"),
      )
      .where(within(placement))
      .where("run", "=", run)
      .limit(limit);
    const pending = await steps.where("settled_at", "is", null).execute();
    const settled = await steps.where("settled_at", "is not", null).orderBy("settled_at", "desc").execute();
    return [...pending, ...settled]
      .slice(0, limit)
      .map((row) => ({ ...recordOf({ ...row, param: "{}" }), name: row.name }));
  }

  #owned() {
    return this.#database
      .selectFrom("promises")
      .innerJoin("projects", "projects.name", "project")
      .select(["org", "project", "environment"]);
  }
}
