import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Kysely, sql } from "kysely";
import { Migrator } from "kysely/migration";
import { LoamsError, messageOf } from "../model/errors.ts";
import { type FullDisk, hasNoRoom } from "./full-disk.ts";
import type { SharedLocks } from "./locks.ts";
import { MIGRATIONS } from "./migrations.ts";
import { sqliteDialect } from "./sqlite-dialect.ts";
import type { Database, Tables } from "./tables.ts";

export const LATEST_MIGRATION = Object.keys(MIGRATIONS).at(-1) ?? "";

const FILE = "loams.sqlite";

/** A database, and the ways to use it that SQLite and PostgreSQL each have their own of. */
export interface Engine {
  database: Database;
  sharedLocks: SharedLocks | undefined;
  /** A transaction whose statements may take long. With `mayPause`, so may the time between them. */
  atLength<T>(work: (transaction: Database) => Promise<T>, mayPause?: boolean): Promise<T>;
  /** The database as it is now, on a connection of its own: however long it is read, nobody waits. */
  readMoment<T>(read: (moment: Database) => AsyncIterable<T>): AsyncIterable<T>;
  /** Makes all that waits for a database on another machine fail, now and from now on. */
  cutOff?(): void;
  close(): Promise<void>;
}

export async function openSqlite(folder: string, fullDisk: FullDisk): Promise<Engine> {
  const database = await openDatabase(folder, fullDisk);
  return {
    database,
    sharedLocks: undefined,
    atLength: (work) => database.transaction().execute(work),
    async *readMoment(read) {
      await using moment = new Kysely<Tables>({ dialect: sqliteDialect(join(folder, FILE), fullDisk, true) });
      await sql`begin`.execute(moment);
      // It is the first read that fixes what a transaction sees.
      await moment.selectFrom("orgs").select("name").limit(1).execute();
      yield* read(moment);
    },
    close: () => database.destroy(),
  };
}

/** Opens the database in a data folder, which no other process may then open. `destroy` closes it. */
async function openDatabase(folder: string, fullDisk: FullDisk): Promise<Database> {
  const path = join(folder, FILE);
  // Nothing is awaited before the thread has been started, so that it can start beside other work.
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  // SQLite gives its side files the mode of this one.
  writeFileSync(path, "", { flag: "a", mode: 0o600 });
  const database = new Kysely<Tables>({ dialect: sqliteDialect(path, fullDisk) });
  try {
    await sql`select 1`.execute(database);
    return database;
  } catch (error) {
    await database.destroy();
    if (messageOf(error).includes("locked")) throw inUse(folder);
    const cause = hasNoRoom(folder) ? "its disk is full" : messageOf(error);
    throw new LoamsError("CONFIGURATION_ERROR", `${path} can't be opened: ${cause}`);
  }
}

/** Takes the lock that `openDatabase` would, for a server whose database is elsewhere. */
export async function lockScratchFolder(folder: string): Promise<Disposable> {
  if (existsSync(join(folder, FILE))) {
    const remedy = "choose another folder, and move the data with `loams backup` and `loams restore`";
    throw new LoamsError("CONFLICT", `${folder} holds an installation with a database of its own; ${remedy}`);
  }
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const { DatabaseSync } = await import("node:sqlite");
  const lock = new DatabaseSync(join(folder, `${FILE}.lock`));
  try {
    lock.exec("pragma journal_mode = off; begin exclusive");
    return lock;
  } catch (error) {
    lock.close();
    throw messageOf(error).includes("locked") ? inUse(folder) : error;
  }
}

function inUse(folder: string): LoamsError {
  return new LoamsError(
    "CONFLICT",
    `Another Loams server is using ${folder}; stop it, or choose another folder`,
  );
}

/** The names of the migrations that have been run. Not for a transaction, which PostgreSQL would end if there are none. */
export async function migrationsRun(database: Database): Promise<string[]> {
  const names = sql<{ name: string }>`select name from kysely_migration`.execute(database);
  return names.then(
    ({ rows }) => rows.map((row) => row.name).sort(),
    () => [],
  );
}

/** A server that has nothing to migrate holds up no other. */
export async function bringUpToDate({ database, atLength }: Engine): Promise<void> {
  if (String(await migrationsRun(database)) !== String(Object.keys(MIGRATIONS))) await atLength(migrate);
}

export async function migrate(database: Database, to = LATEST_MIGRATION): Promise<void> {
  if (!database.isTransaction) return database.transaction().execute((it) => migrate(it, to));
  const migrator = new Migrator({ db: database, provider: { getMigrations: async () => MIGRATIONS } });
  const { error } = await migrator.migrateTo(to);
  if (!error) return;
  if (!/is missing|doesn't exist/.test(messageOf(error))) throw error;
  throw new LoamsError(
    "CONFIGURATION_ERROR",
    "This data was written by a later release of Loams; upgrade to open it",
  );
}
