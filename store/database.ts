import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Kysely, sql } from "kysely";
import { Migrator } from "kysely/migration";
import { LoamsError, messageOf } from "../model/errors.ts";
import { MIGRATIONS } from "./migrations.ts";
import { sqliteDialect } from "./sqlite-dialect.ts";
import type { Database, Tables } from "./tables.ts";

export const LATEST_MIGRATION = Object.keys(MIGRATIONS).at(-1) ?? "";

const FILE = "loams.sqlite";

/** Opens the database in a data folder, which no other process may then open. `destroy` closes it. */
export async function openDatabase(folder: string): Promise<Database> {
  const path = join(folder, FILE);
  // Nothing is awaited before the thread has been started, so that it can start beside other work.
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  // SQLite gives its side files the mode of this one.
  writeFileSync(path, "", { flag: "a", mode: 0o600 });
  const database = new Kysely<Tables>({ dialect: sqliteDialect(path) });
  try {
    await sql`select 1`.execute(database);
    return database;
  } catch (error) {
    await database.destroy();
    throw messageOf(error).includes("locked")
      ? new LoamsError(
          "CONFLICT",
          `Another Loams server is using ${folder}; stop it, or choose another folder`,
        )
      : new LoamsError("CONFIGURATION_ERROR", `${path} can't be opened: ${messageOf(error)}`);
  }
}

/** The database as it is now, on a connection of its own: however long it is read, nobody waits. `destroy` ends it. */
export async function openMoment(folder: string): Promise<Database> {
  const moment = new Kysely<Tables>({ dialect: sqliteDialect(join(folder, FILE), true) });
  try {
    await sql`begin`.execute(moment);
    // It is the first read that fixes what a transaction sees.
    await moment.selectFrom("orgs").select("name").limit(1).execute();
    return moment;
  } catch (error) {
    await moment.destroy();
    throw error;
  }
}

export async function migrate(database: Database, to = LATEST_MIGRATION): Promise<void> {
  const migrator = new Migrator({ db: database, provider: { getMigrations: async () => MIGRATIONS } });
  const { error } = await migrator.migrateTo(to);
  if (!error) return;
  if (!/is missing|doesn't exist/.test(messageOf(error))) throw error;
  throw new LoamsError(
    "CONFIGURATION_ERROR",
    "This data was written by a later release of Loams; upgrade to open it",
  );
}
