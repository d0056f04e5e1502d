import { randomBytes } from "node:crypto";
import { sha256 } from "../model/digest.ts";
import { LoamsError } from "../model/errors.ts";
import { LIMITS } from "../model/limits.ts";
import { KEY_PREFIXES, type KeyPurpose, type NewPublishKey, type ProjectKey } from "../model/project-key.ts";
import type { Database, Tables } from "./tables.ts";

/** Keys are 256 random bits, so a fast hash is enough. */
export class ProjectKeys {
  readonly #database: Database;
  /** Spares the database the guesses of strangers. It is not the truth: a deleted project's are still here. */
  #hashes = new Set<string>();

  private constructor(database: Database) {
    this.#database = database;
  }

  static async load(database: Database): Promise<ProjectKeys> {
    const keys = new ProjectKeys(database);
    await keys.reload();
    return keys;
  }

  async reload(): Promise<void> {
    const rows = await this.#database.selectFrom("project_keys").select("hash").execute();
    this.#hashes = new Set(rows.map((row) => row.hash));
  }

  async create(
    purpose: KeyPurpose,
    project: string,
    { environment, topics, label }: NewPublishKey,
  ): Promise<ProjectKey & { key: string }> {
    const key = KEY_PREFIXES[purpose] + randomBytes(32).toString("base64url");
    const row = {
      id: `${purpose.slice(0, 3)}_${randomBytes(8).toString("hex")}`,
      purpose,
      project,
      environment,
      label,
      topics: topics ? JSON.stringify(topics) : null,
      hash: sha256(key),
      created_at: new Date().toISOString(),
    };
    await this.#database.transaction().execute(async (transaction) => {
      if ((await listIn(transaction, purpose, project)).length >= LIMITS.keysPerProject)
        throw new LoamsError(
          "FORBIDDEN",
          `A project may have ${LIMITS.keysPerProject} ${purpose} keys; revoke one`,
        );
      await transaction.insertInto("project_keys").values(row).execute();
    });
    this.#hashes.add(row.hash);
    return { ...shown(row), key };
  }

  async authenticate(purpose: KeyPurpose, key: string): Promise<(ProjectKey & { org: string }) | undefined> {
    const hash = sha256(key);
    if (!this.#hashes.has(hash)) return undefined;
    const row = await this.#database
      .selectFrom("project_keys")
      .innerJoin("projects", "projects.name", "project")
      .selectAll("project_keys")
      .select("org")
      .where(({ and }) => and({ purpose, hash }))
      .executeTakeFirst();
    return row && { ...shown(row), org: row.org };
  }

  list(purpose: KeyPurpose, project: string): Promise<ProjectKey[]> {
    return listIn(this.#database, purpose, project);
  }

  async revoke(purpose: KeyPurpose, project: string, id: string): Promise<ProjectKey | undefined> {
    const row = await this.#database
      .deleteFrom("project_keys")
      .where(({ and }) => and({ purpose, project, id }))
      .returningAll()
      .executeTakeFirst();
    if (row) this.#hashes.delete(row.hash);
    return row && shown(row);
  }
}

async function listIn(database: Database, purpose: KeyPurpose, project: string): Promise<ProjectKey[]> {
  const keys = database
    .selectFrom("project_keys")
    .selectAll()
    .where(({ and }) => and({ purpose, project }));
  return (await keys.orderBy("created_at").execute()).map(shown);
}

function shown({
  id,
  purpose,
  project,
  environment,
  topics,
  label,
  created_at,
}: Tables["project_keys"]): ProjectKey {
  return {
    id,
    project,
    environment,
    ...(purpose === "publish" && { topics: JSON.parse(topics ?? "null") }),
    label,
    created_at,
  };
}
