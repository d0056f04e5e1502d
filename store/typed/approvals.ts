import type { Database, Tables } from "../tables.ts";

type Approval = Tables["query_approvals"];

/** The named queries that an admin has read and let run, each by the digest of all that it is. */
export class Approvals {
  readonly #database: Database;

  constructor(database: Database) {
    this.#database = database;
  }

  list(project: string, digest?: string): Promise<Approval[]> {
    return this.#database
      .selectFrom("query_approvals")
      .selectAll()
      .where(({ and }) => and({ project, digest }))
      .execute();
  }

  async add(approval: Approval): Promise<void> {
    await this.#database
      .insertInto("query_approvals")
      .values(approval)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }

  async delete(project: string, digest: string): Promise<void> {
    await this.#database
      .deleteFrom("query_approvals")
      .where(({ and }) => and({ project, digest }))
      .execute();
  }
}
