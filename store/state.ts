import { randomBytes } from "node:crypto";
import { type ExpressionBuilder, type RawBuilder, sql } from "kysely";
import { LoamsError } from "../model/errors.ts";
import { LIMITS, MIB } from "../model/limits.ts";
import type { Org } from "../model/org.ts";
import { Serial } from "../model/serial.ts";
import { firstConflict, type StateChange, type StateEntry, type StateSpace } from "../model/state.ts";
import { charge, ENTRY_BYTES, refund } from "./data-quota.ts";
import type { Database, Tables } from "./tables.ts";
import { unescaped } from "./texts.ts";
import { atOneMoment, inOrg, isPostgres } from "./transactions.ts";

const MOST_WAITING = 4096;
const SWEPT_AT_ONCE = 500;
const LOOKED_AT_ONCE = 10_000;

export interface KeyPattern {
  prefix: string;
  suffix: string;
  /** With the empty key, from the first on. */
  after: string;
  limit: number;
}

export class StateStore {
  readonly #database: Database;
  /** An org has one query at the database at a time, so that its backlog is nobody else's. */
  readonly #turns = new Serial(MOST_WAITING);

  constructor(database: Database) {
    this.#database = database;
  }

  /** Of one moment. A key with no value is left out. */
  read(space: StateSpace, keys: readonly string[], now: Date): Promise<Map<string, StateEntry>> {
    const readIn = async (database: Database): Promise<Map<string, StateEntry>> => {
      const live = database
        .selectFrom("state")
        .where(among(space, keys))
        .where((row) => row("expires_at", "is", null).or("expires_at", ">", now.toISOString()));
      if (mayBeTooMuch) {
        const sizes = await live.select("bytes").execute();
        if (totalOf(sizes) > LIMITS.stateReadBytes) {
          const problem = `The values come to over ${LIMITS.stateReadBytes / MIB} MiB`;
          throw new LoamsError("PAYLOAD_TOO_LARGE", `${problem}; ask for fewer keys at once`);
        }
      }
      const rows = await live.select(["key", "value", "etag", "expires_at as expiresAt"]).execute();
      return new Map(rows.map(({ key, ...entry }) => [key, entry]));
    };
    const mayBeTooMuch = keys.length * LIMITS.stateValueBytes > LIMITS.stateReadBytes;
    return this.#turns.run(space.org, () =>
      mayBeTooMuch ? atOneMoment(this.#database, readIn) : readIn(this.#database),
    );
  }

  /** Makes all of the changes, or resolves with the one whose condition failed and makes none. */
  write(
    org: Org,
    space: StateSpace,
    changes: readonly StateChange[],
    now: Date,
  ): Promise<StateChange | undefined> {
    const last = new Map(changes.map((change) => [change.key, change]));
    const touched = among(space, [...last.keys()]);
    const added = [...last.values()].flatMap((change) => rowOf(space, change, now) ?? []);
    return this.#turns.run(space.org, () =>
      inOrg(this.#database, space.org, async (transaction) => {
        const old = await transaction
          .selectFrom("state")
          .select(["key", "etag", "bytes", "expires_at"])
          .where(touched)
          .execute();
        const live = old.filter((row) => row.expires_at === null || row.expires_at > now.toISOString());
        const conflict = firstConflict(new Map(live.map((row) => [row.key, row.etag])), changes);
        if (conflict) return conflict;
        await charge(transaction, org, space.project, totalOf(added) - totalOf(old));
        if (old.length > 0) await transaction.deleteFrom("state").where(touched).execute();
        if (added.length > 0) await transaction.insertInto("state").values(added).execute();
        return undefined;
      }),
    );
  }

  /** The first keys that match, in order. */
  async keys(space: StateSpace, { prefix, suffix, after, limit }: KeyPattern, now: Date): Promise<string[]> {
    const { org, project, environment, function: fn, store } = space;
    // No key that starts with the prefix is long enough to sort after this.
    const end = prefix + "\u{10ffff}".repeat(LIMITS.stateKeyBytes / 4);
    const beyond = (last: string) => {
      const isBefore = Buffer.from(last).compare(Buffer.from(prefix)) < 0;
      return this.#database
        .selectFrom("state")
        .select("key")
        .where(({ and }) => and({ project, environment, function: fn, store }))
        .where("key", isBefore ? ">=" : ">", isBefore ? prefix : last)
        .orderBy("key");
    };
    const plain = (text: RawBuilder<unknown>) => (isPostgres(this.#database) ? unescaped(text) : text);
    const [key, ending] = [plain(sql`key`), plain(sql`${suffix}`)];
    const found: string[] = [];
    for (let last: string | undefined = after; last !== undefined && found.length < limit; ) {
      const later: ReturnType<typeof beyond> = beyond(last);
      const edge = later.where("key", "<=", end).limit(1).offset(LOOKED_AT_ONCE);
      last = (await this.#turns.run(org, () => edge.executeTakeFirst()))?.key;
      const matching = later
        .where("key", "<=", last ?? end)
        .where(sql`length(${key})`, ">=", [...(prefix + suffix)].length)
        .where(sql`substr(${key}, length(${key}) - length(${ending}) + 1)`, "=", ending)
        .where((row) => row("expires_at", "is", null).or("expires_at", ">", now.toISOString()))
        .limit(limit - found.length);
      found.push(...(await this.#turns.run(org, () => matching.execute())).map((row) => row.key));
    }
    return found;
  }

  /** Removes some of what has expired. Resolves with whether there may be more. */
  sweep(now: Date): Promise<boolean> {
    const key = ["project", "environment", "function", "store", "key"] as const;
    return this.#database.transaction().execute(async (transaction) => {
      const removed = await transaction
        .deleteFrom("state")
        .where(({ eb, refTuple, selectFrom }) =>
          eb(
            refTuple(...key),
            "in",
            selectFrom("state")
              .select(key)
              .where("expires_at", "<=", now.toISOString())
              .limit(SWEPT_AT_ONCE)
              .$asTuple(...key),
          ),
        )
        .returning(["project", "bytes"])
        .execute();
      for (const [project, rows] of Map.groupBy(removed, (row) => row.project))
        await refund(transaction, project, totalOf(rows));
      return removed.length === SWEPT_AT_ONCE;
    });
  }
}

function among({ project, environment, function: fn, store }: StateSpace, keys: readonly string[]) {
  return (row: ExpressionBuilder<Tables, "state">) =>
    row.and({ project, environment, function: fn, store }).and("key", "in", keys);
}

/** ETags are random, so one that was read before a delete never matches what is written after it. */
function rowOf(
  space: StateSpace,
  { key, value, ttlSeconds }: StateChange,
  now: Date,
): Tables["state"] | null {
  const { project, environment, function: fn, store } = space;
  return (
    value && {
      project,
      environment,
      function: fn,
      store,
      key,
      value,
      etag: randomBytes(8).toString("hex"),
      bytes: ENTRY_BYTES + Buffer.byteLength(store + key) + value.length,
      expires_at: ttlSeconds === undefined ? null : new Date(now.getTime() + ttlSeconds * 1000).toISOString(),
    }
  );
}

function totalOf(rows: readonly { bytes: number }[]): number {
  return rows.reduce((sum, row) => sum + row.bytes, 0);
}
