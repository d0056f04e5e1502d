import { LIMITS } from "../../model/limits.ts";
import { parseJsonAs } from "../../model/problems.ts";
import { FunctionSnapshot, Snapshot } from "../../model/snapshot.ts";
import type { FunctionVersion, SavedVersion } from "../../model/typed/draft.ts";
import type { Database } from "../tables.ts";

const VERSION = ["function", "number", "digest as version", "created_at", "created_by"] as const;

export interface Saver {
  org: string;
  project: string;
  createdBy: string;
}

/** What each project last saved, and its typed functions' versions, which never change. */
export class Drafts {
  readonly #database: Database;

  constructor(database: Database) {
    this.#database = database;
  }

  /** A function that is no longer in the project loses its versions. */
  save({ org, project, createdBy }: Saver, draft: Snapshot | undefined): Promise<SavedVersion[]> {
    return this.#database.transaction().execute(async (transaction) => {
      const functions = draft?.functions ?? [];
      const versions = transaction.deleteFrom("function_versions").where("project", "=", project);
      await versions
        .where(
          "function",
          "not in",
          functions.map((fn) => fn.name),
        )
        .execute();
      await transaction.deleteFrom("drafts").where("project", "=", project).execute();
      if (draft)
        await transaction
          .insertInto("drafts")
          .values({ project, snapshot: JSON.stringify(draft) })
          .execute();

      const earlier = await versionsIn(transaction, project);
      const saved: SavedVersion[] = [];
      for (const fn of functions) {
        const latest = earlier.find((it) => it.function === fn.name);
        if (latest?.version === fn.version) {
          saved.push({ ...latest, is_new: false });
          continue;
        }
        const number = (latest?.number ?? 0) + 1;
        const made = {
          function: fn.name,
          number,
          created_at: new Date().toISOString(),
          created_by: createdBy,
        };
        await transaction
          .insertInto("function_versions")
          .values({ ...made, project, org, digest: fn.version, definition: JSON.stringify(fn) })
          .execute();
        await versions
          .where("function", "=", fn.name)
          .where("number", "<=", number - LIMITS.versionsKept)
          .execute();
        saved.push({ ...made, version: fn.version, is_new: true });
      }
      return saved;
    });
  }

  async find(project: string): Promise<Snapshot | undefined> {
    const row = await this.#database
      .selectFrom("drafts")
      .selectAll()
      .where("project", "=", project)
      .executeTakeFirst();
    return row && parseJsonAs(Snapshot, row.snapshot, "What was last saved");
  }

  /** By function, and each one's newest first. */
  versions(project: string): Promise<FunctionVersion[]> {
    return versionsIn(this.#database, project);
  }

  async definitionOf(project: string, name: string, number: number): Promise<FunctionSnapshot | undefined> {
    const row = await this.#database
      .selectFrom("function_versions")
      .select("definition")
      .where(({ and }) => and({ project, function: name, number }))
      .executeTakeFirst();
    return row && parseJsonAs(FunctionSnapshot, row.definition, `Version ${number} of ${name}`);
  }
}

function versionsIn(database: Database, project: string): Promise<FunctionVersion[]> {
  const rows = database.selectFrom("function_versions").select(VERSION).where("project", "=", project);
  return rows.orderBy("function").orderBy("number", "desc").execute();
}
