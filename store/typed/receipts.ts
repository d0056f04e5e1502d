import type { GroupCommit } from "../group-commit.ts";
import type { Database } from "../tables.ts";

const SWEPT_AT_ONCE = 1000;

/** The signed webhooks that have been let in, for as long as their signatures would be. */
export class Receipts {
  readonly #database: Database;
  readonly #commits: GroupCommit;

  constructor(database: Database, commits: GroupCommit) {
    this.#database = database;
    this.#commits = commits;
  }

  /** Resolves with whether it is the first with this digest. */
  async add(org: string, digest: string, expiresAt: number): Promise<boolean> {
    const added = await this.#commits.run(org, (transaction) =>
      transaction
        .insertInto("webhook_receipts")
        .values({ digest, expires_at: expiresAt })
        .onConflict((conflict) => conflict.doNothing())
        .returning("digest")
        .executeTakeFirst(),
    );
    return added !== undefined;
  }

  async sweep(now: Date): Promise<boolean> {
    const expired = this.#database.selectFrom("webhook_receipts").where("expires_at", "<", now.getTime());
    const removed = await this.#database
      .deleteFrom("webhook_receipts")
      .where("digest", "in", expired.select("digest").limit(SWEPT_AT_ONCE))
      .returning("digest")
      .execute();
    return removed.length === SWEPT_AT_ONCE;
  }
}
