import { randomBytes } from "node:crypto";
import { sha256 } from "../../model/digest.ts";
import { LoamsError } from "../../model/errors.ts";
import type { NewPublishKey, PublishKey } from "../../model/events-api.ts";
import { LIMITS } from "../../model/limits.ts";
import type { Database, Tables } from "../tables.ts";

/** Keys that can only post events. They are 256 random bits, so a fast hash is enough. */
export class PublishKeys {
  readonly #database: Database;
  /** Spares the database the guesses of strangers. It is not the truth: a deleted project's are still here. */
  readonly #hashes: Set<string>;

  private constructor(database: Database, hashes: Set<string>) {
    this.#database = database;
    this.#hashes = hashes;
  }

  static async load(database: Database): Promise<PublishKeys> {
    const rows = await database.selectFrom("publish_keys").select("hash").execute();
    return new PublishKeys(database, new Set(rows.map((row) => row.hash)));
  }

  async create(
    project: string,
    { environment, topics, label }: NewPublishKey,
  ): Promise<PublishKey & { key: string }> {
    const key = `loamspub_${randomBytes(32).toString("base64url")}`;
    const row = {
      ...{ id: `pub_${randomBytes(8).toString("hex")}`, project, environment, label },
      topics: topics ? JSON.stringify(topics) : null,
      hash: sha256(key),
      created_at: new Date().toISOString(),
    };
    await this.#database.transaction().execute(async (transaction) => {
      const all = await transaction
        .selectFrom("publish_keys")
        .select("id")
        .where("project", "=", project)
        .execute();
      if (all.length >= LIMITS.publishKeysPerProject)
        throw new LoamsError(
          "FORBIDDEN",
          `A project may have ${LIMITS.publishKeysPerProject} publish keys; revoke one`,
        );
      await transaction.insertInto("publish_keys").values(row).execute();
    });
    this.#hashes.add(row.hash);
    return { ...shown(row), key };
  }

  async authenticate(key: string): Promise<(PublishKey & { org: string }) | undefined> {
    const hash = sha256(key);
    if (!this.#hashes.has(hash)) return undefined;
    const row = await this.#database
      .selectFrom("publish_keys")
      .innerJoin("projects", "projects.name", "project")
      .selectAll("publish_keys")
      .select("org")
      .where("hash", "=", hash)
      .executeTakeFirst();
    return row && { ...shown(row), org: row.org };
  }

  async list(project: string): Promise<PublishKey[]> {
    const keys = this.#database.selectFrom("publish_keys").selectAll().where("project", "=", project);
    return (await keys.orderBy("created_at").execute()).map(shown);
  }

  async revoke(project: string, id: string): Promise<PublishKey | undefined> {
    const row = await this.#database
      .deleteFrom("publish_keys")
      .where(({ and }) => and({ project, id }))
      .returningAll()
      .executeTakeFirst();
    if (row) this.#hashes.delete(row.hash);
    return row && shown(row);
  }
}

function shown({ id, project, environment, topics, label, created_at }: Tables["publish_keys"]): PublishKey {
  return { id, project, environment, topics: topics === null ? null : JSON.parse(topics), label, created_at };
}
