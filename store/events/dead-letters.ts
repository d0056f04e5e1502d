import type { CloudEvent } from "../../model/cloud-event.ts";
import type { DeadLetter, DeadLetterQuery, SubscriptionFilter } from "../../model/events-api.ts";
import type { Database, Tables } from "../tables.ts";
import { iso, ROWS_PER_STATEMENT, removeDeliveries, storedEvent } from "./rows.ts";

export interface Chosen extends SubscriptionFilter {
  org: string;
  project: string;
  id?: string | undefined;
}

type Delivery = Tables["deliveries"];
type Counted = Pick<Delivery, "environment" | "function" | "topic" | "state" | "due_at"> & { count: number };

/** The deliveries that were given up, and how many there are of all kinds. */
export class DeadLetters {
  readonly #database: Database;

  constructor(database: Database) {
    this.#database = database;
  }

  async list(chosen: Chosen & DeadLetterQuery): Promise<DeadLetter[]> {
    const rows = await withEvents(this.#database, chosen)
      .where("deliveries.id", ">", chosen.after ?? "")
      .orderBy("deliveries.id")
      .limit(chosen.limit)
      .execute();
    return rows.map(shown);
  }

  async find(chosen: Chosen): Promise<{ letter: DeadLetter; event: CloudEvent } | undefined> {
    const row = await withEvents(this.#database, chosen).select("data").executeTakeFirst();
    return row && { letter: shown(row), event: storedEvent(row) };
  }

  /** Each gets all its attempts again. */
  replay(chosen: Chosen, now: number): Promise<number> {
    const fresh = {
      state: "waiting",
      due_at: iso(now),
      attempts: 0,
      error: null,
      invocation_id: null,
    } as const;
    return this.#inPages(chosen, (transaction, ids) =>
      transaction.updateTable("deliveries").set(fresh).where("id", "in", ids).execute(),
    );
  }

  delete(chosen: Chosen): Promise<number> {
    return this.#inPages(chosen, removeDeliveries);
  }

  /** By subscription and state, each with its earliest `due_at`. */
  counts(chosen: Chosen): Promise<Counted[]> {
    const columns = ["environment", "function", "topic", "state"] as const;
    return deliveriesOf(this.#database, chosen)
      .select(columns)
      .select(({ fn }) => [fn.countAll<number>().as("count"), fn.min("due_at").as("due_at")])
      .groupBy(columns)
      .execute();
  }

  /** Meets each dead letter once, even one that dies again meanwhile. */
  async #inPages(
    chosen: Chosen,
    change: (transaction: Database, ids: string[]) => Promise<unknown>,
  ): Promise<number> {
    let count = 0;
    for (let after: string | undefined = ""; after !== undefined; ) {
      const from: string = after;
      const ids = await this.#database.transaction().execute(async (transaction) => {
        const rows = await deliveriesOf(transaction, chosen)
          .select("id")
          .where("state", "=", "dead")
          .where("id", ">", from)
          .orderBy("id")
          .limit(ROWS_PER_STATEMENT)
          .execute();
        const page = rows.map((row) => row.id);
        if (page.length > 0) await change(transaction, page);
        return page;
      });
      count += ids.length;
      after = ids[ROWS_PER_STATEMENT - 1];
    }
    return count;
  }
}

function deliveriesOf(database: Database, { org, project, environment, function: fn, topic, id }: Chosen) {
  return database
    .selectFrom("deliveries")
    .where(({ and }) =>
      and({ org, "deliveries.project": project, environment, function: fn, topic, "deliveries.id": id }),
    );
}

function withEvents(database: Database, chosen: Chosen) {
  return deliveriesOf(database, chosen)
    .where("state", "=", "dead")
    .innerJoin("events", "events.id", "event")
    .selectAll("deliveries")
    .select("attributes");
}

function shown(row: Delivery & { attributes: string }): DeadLetter {
  const { id, environment, function: fn, topic, attempts, error, invocation_id, due_at } = row;
  const { id: event_id, source, type } = JSON.parse(row.attributes);
  return {
    id,
    environment,
    function: fn,
    topic,
    event_id,
    source,
    type,
    attempts,
    error: error ?? "",
    invocation_id,
    died_at: due_at,
  };
}
