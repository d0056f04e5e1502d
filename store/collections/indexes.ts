import { randomBytes } from "node:crypto";
import { LoamsError } from "../../model/errors.ts";
import { KIB, LIMITS, MIB } from "../../model/limits.ts";
import type { Org } from "../../model/org.ts";
import type { Site } from "../../model/site.ts";
import { type Ordering, orderOf } from "../../model/typed/collection.ts";
import { charge, ENTRY_BYTES, refund } from "../data-quota.ts";
import type { GroupCommit } from "../group-commit.ts";
import type { Database, Tables } from "../tables.ts";
import { type Index, keyOf, total, valuesIn } from "./keys.ts";
import type { CollectionSpace } from "./tables.ts";

const FILLED_AT_ONCE = { rows: 250, bytes: 4 * MIB };
const SWEPT_AT_ONCE = 2000;
/** A dropped index keeps its keys this long, for the queries that had chosen it. */
const GRACE_MS = 60_000;

type Place = Pick<CollectionSpace, "project" | "environment" | "collection">;
type KeyRow = Tables["record_keys"];

/** Those that writes keep up. The first is by id, which every collection has from its first record on. */
export async function indexesOf(
  database: Database,
  { project, environment, collection }: Place,
  onlyReady = false,
): Promise<[Index, ...Index[]]> {
  const rows = await database
    .selectFrom("record_indexes")
    .select(["id", "fields"])
    .where(({ and }) => and({ project, environment, collection, is_ready: onlyReady ? 1 : undefined }))
    .where("dropped_at", "is", null)
    .orderBy("fields")
    .execute();
  const byId = { id: `${environment}/${collection}`, order: total([]) };
  return [byId, ...rows.map(({ id, fields }) => ({ id, order: JSON.parse(fields) }))];
}

export function keysOf(record: Tables["records"], indexes: readonly Index[]): KeyRow[] {
  const { project, tenant, id, bytes } = record;
  const valueIn = valuesIn(record);
  return indexes.map((index) => ({
    project,
    index_id: index.id,
    tenant,
    key: keyOf(index.order, valueIn),
    id,
    bytes,
  }));
}

/** Resolves with what to charge for them. */
export async function addKeys(transaction: Database, keys: KeyRow[]): Promise<number> {
  const long = keys.find(({ key }) => key.length > LIMITS.indexKeyBytes);
  if (long) {
    const limit = `${LIMITS.indexKeyBytes / KIB} KiB`;
    throw new LoamsError(
      "VALIDATION_ERROR",
      `The record ${JSON.stringify(long.id)} has over ${limit} in one index's fields`,
    );
  }
  const added = transaction
    .insertInto("record_keys")
    .values(keys)
    .onConflict((conflict) => conflict.doNothing());
  return costOf(await added.returning("key").execute());
}

/** Resolves with what to refund. An index that is still being filled may not have them yet. */
export async function removeKeys(transaction: Database, keys: readonly KeyRow[]): Promise<number> {
  const removed = transaction
    .deleteFrom("record_keys")
    .where(({ or, and }) =>
      or(keys.map(({ project, index_id, tenant, key }) => and({ project, index_id, tenant, key }))),
    );
  return costOf(await removed.returning("key").execute());
}

function costOf(rows: readonly { key: Uint8Array }[]): number {
  return rows.reduce((sum, { key }) => sum + ENTRY_BYTES + key.length, 0);
}

/** Builds the indexes that a deployment names, while its records are read and written, and clears away the others. */
export class IndexUpkeep {
  readonly #database: Database;
  readonly #commits: GroupCommit;

  constructor(database: Database, commits: GroupCommit) {
    this.#database = database;
    this.#commits = commits;
  }

  async build(org: Org, site: Site): Promise<void> {
    const { project, environment } = site;
    const wanted = wantedBy(site);
    const stored = wanted.length > 0 ? await this.#stored(site) : [];
    for (const { collection, order, fields } of wanted) {
      const found = stored.find((row) => row.collection === collection && row.fields === fields);
      if (found?.is_ready) continue;
      const id = found?.id ?? randomBytes(8).toString("hex");
      const place = { project, environment, collection };
      if (!found)
        await this.#database
          .insertInto("record_indexes")
          .values({ ...place, id, fields, is_ready: 0, dropped_at: null })
          .execute();
      await this.#fill(org, place, { id, order }).catch((error) => {
        if (!(error instanceof LoamsError)) throw error;
        throw new LoamsError(error.code, `An index of ${collection} can't be built. ${error.message}`);
      });
      await this.#database.updateTable("record_indexes").set({ is_ready: 1 }).where("id", "=", id).execute();
    }
  }

  async keepOnly(site: Pick<Site, "project" | "environment" | "collections">): Promise<void> {
    const wanted = wantedBy(site);
    const ids = (await this.#stored(site))
      .filter(
        (row) =>
          !wanted.some(({ collection, fields }) => row.collection === collection && row.fields === fields),
      )
      .map((row) => row.id);
    if (ids.length > 0)
      await this.#database
        .updateTable("record_indexes")
        .set({ dropped_at: Date.now() })
        .where("id", "in", ids)
        .execute();
  }

  async sweep(now: Date): Promise<boolean> {
    const dropped = this.#database
      .selectFrom("record_indexes")
      .where("dropped_at", "<", now.getTime() - GRACE_MS);
    const index = await dropped.select(["id", "project"]).limit(1).executeTakeFirst();
    if (!index) return false;
    const its = { project: index.project, index_id: index.id };
    await this.#commits.run("", async (transaction) => {
      const some = transaction
        .selectFrom("record_keys")
        .where(({ and }) => and(its))
        .select(["tenant", "key"]);
      const removed = await transaction
        .deleteFrom("record_keys")
        .where(({ and }) => and(its))
        .where(({ eb, refTuple }) =>
          eb(refTuple("tenant", "key"), "in", some.limit(SWEPT_AT_ONCE).$asTuple("tenant", "key")),
        )
        .returning("key")
        .execute();
      await refund(transaction, index.project, costOf(removed));
      if (removed.length < SWEPT_AT_ONCE)
        await transaction.deleteFrom("record_indexes").where("id", "=", index.id).execute();
    });
    return true;
  }

  #stored({
    project,
    environment,
  }: Pick<Site, "project" | "environment">): Promise<Tables["record_indexes"][]> {
    const rows = this.#database.selectFrom("record_indexes").selectAll().where("dropped_at", "is", null);
    return rows.where(({ and }) => and({ project, environment })).execute();
  }

  async #fill(org: Org, place: Place, index: Index): Promise<void> {
    for (let last: { tenant: string; id: string } | undefined = { tenant: "", id: "" }; last; ) {
      const { tenant, id }: { tenant: string; id: string } = last;
      last = await this.#commits.run(org.name, async (transaction) => {
        const next = transaction
          .selectFrom("records")
          .where(({ and }) => and(place))
          .where(({ eb, refTuple, tuple }) => eb(refTuple("tenant", "id"), ">", tuple(tenant, id)))
          .orderBy("tenant")
          .orderBy("id");
        let sum = 0;
        const sizes = await next.select("bytes").limit(FILLED_AT_ONCE.rows).execute();
        const fitting = sizes.filter(({ bytes }) => {
          sum += bytes;
          return sum <= FILLED_AT_ONCE.bytes;
        });
        const records = await next.selectAll().limit(fitting.length).execute();
        const keys = records.flatMap((record) => keysOf(record, [index]));
        if (keys.length > 0) await charge(transaction, org, place.project, await addKeys(transaction, keys));
        return records.at(-1);
      });
    }
  }
}

function wantedBy({
  collections,
}: Pick<Site, "collections">): { collection: string; order: Ordering[]; fields: string }[] {
  return [...collections].flatMap(([collection, definition]) => {
    const orders = definition.indexes
      .map((names) => orderOf(definition, names))
      .filter((it) => typeof it !== "string");
    const distinct = new Map(orders.map(total).map((order) => [JSON.stringify(order), order]));
    return [...distinct].map(([fields, order]) => ({ collection, order, fields }));
  });
}
