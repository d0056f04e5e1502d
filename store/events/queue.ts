import type { CloudEvent } from "../../model/cloud-event.ts";
import { sha256 } from "../../model/digest.ts";
import { LIMITS } from "../../model/limits.ts";
import type { Org } from "../../model/org.ts";
import type { Placement } from "../../model/revision.ts";
import type { SubscriptionName } from "../../model/subscription.ts";
import { charge, ENTRY_BYTES } from "../data-quota.ts";
import { GroupCommit } from "../group-commit.ts";
import type { Database } from "../tables.ts";
import {
  DELIVERY_BYTES,
  iso,
  newId,
  pagesOf,
  ROWS_PER_STATEMENT,
  refundAll,
  removeDeliveries,
  storedEvent,
} from "./rows.ts";

const ALIVE = ["waiting", "claimed"] as const;
const CROWDED_MS = 200;

export interface Arrival extends Placement {
  topic: string;
  /** Where they came from, if from a broker. An event is a duplicate only of one that came the same way. */
  broker: string | undefined;
  functions: readonly string[];
  events: readonly CloudEvent[];
}

export interface Claim {
  id: string;
  event: CloudEvent;
  /** Those that have failed. */
  attempts: number;
  /** When it runs out. It also tells this claim from a later one of the same delivery. */
  until: number;
}

interface Failure {
  attempts: number;
  error: string;
  invocation_id: string | null;
}

/** What becomes of a claimed delivery. */
export type Fate = { state: "done" } | { state: "waiting" | "dead"; at: number; failure?: Failure };

/** Events on their way. A delivery stays until it is settled as done, so no crash loses one. */
export class EventQueue {
  readonly #database: Database;
  readonly #writes: GroupCommit;

  constructor(database: Database) {
    this.#database = database;
    this.#writes = new GroupCommit(database);
  }

  /** Stores all but the duplicates, or none. Resolves with how many it stored. */
  add(org: Org, arrival: Arrival, now: number): Promise<number> {
    const { project, environment, topic, functions } = arrival;
    return this.#writes.run(`${org.name}/in`, async (transaction) => {
      const { unseen, addedMarks } = await markSeen(transaction, arrival, now);
      const events = unseen.map((event) => {
        const attributes = JSON.stringify(event.attributes);
        const bytes = ENTRY_BYTES + Buffer.byteLength(attributes) + (event.data?.length ?? 0);
        return { id: newId(), project, bytes, attributes, data: event.data ?? null };
      });
      const bytes = events.reduce((sum, event) => sum + event.bytes + functions.length * DELIVERY_BYTES, 0);
      await charge(transaction, org, project, bytes + addedMarks * ENTRY_BYTES);
      const shared = {
        org: org.name,
        project,
        environment,
        topic,
        state: "waiting",
        due_at: iso(now),
        attempts: 0,
      } as const;
      const deliveries = events.flatMap((event) =>
        functions.map((fn) => ({ ...shared, id: newId(), event: event.id, function: fn })),
      );
      for (const page of pagesOf(events)) await transaction.insertInto("events").values(page).execute();
      for (const page of pagesOf(deliveries))
        await transaction.insertInto("deliveries").values(page).execute();
      return events.length;
    });
  }

  /**
   * Takes what has been due longest, and says when the next is due. A claim that has run out is due again.
   * In a cluster, what the other members have claimed counts against the subscription's `concurrency`.
   */
  claim(
    name: SubscriptionName,
    wanted: number,
    now: number,
    until: number,
    shared?: { holder: string; room: number },
  ): Promise<{ claims: Claim[]; nextAt: number | undefined }> {
    return this.#writes.run(name.org, async (transaction) => {
      const others = shared && (await claimedByOthers(transaction, name, shared.holder, now));
      const most = shared ? Math.max(0, Math.min(wanted, shared.room - (others ?? 0))) : wanted;
      const firstOf = (state: (typeof ALIVE)[number]) =>
        deliveriesOf(transaction, name)
          .select("due_at")
          .where("state", "=", state)
          .orderBy("due_at")
          .orderBy("id")
          .limit(most + 1)
          .execute();
      const first = [...(await firstOf("claimed")), ...(await firstOf("waiting"))];
      first.sort((a, b) => Date.parse(a.due_at) - Date.parse(b.due_at));
      const ids = first.filter((it, i) => i < most && it.due_at <= iso(now)).map((it) => it.id);
      const next = first[ids.length];
      // Nobody says when another member has room again.
      const nextAt = next && Math.max(Date.parse(next.due_at), most < wanted ? now + CROWDED_MS : 0);
      if (ids.length === 0) return { claims: [], nextAt };
      await transaction
        .updateTable("deliveries")
        .set({ state: "claimed", due_at: iso(until), holder: shared?.holder ?? null })
        .where("id", "in", ids)
        .execute();
      const rows = await transaction
        .selectFrom("deliveries")
        .innerJoin("events", "events.id", "event")
        .select(["deliveries.id", "attempts", "attributes", "data"])
        .where("deliveries.id", "in", ids)
        .orderBy("deliveries.id")
        .execute();
      const claims = rows.map((row) => ({
        id: row.id,
        attempts: row.attempts,
        until,
        event: storedEvent(row),
      }));
      return { claims, nextAt };
    });
  }

  settle(name: SubscriptionName, { id, until }: Claim, fate: Fate): Promise<void> {
    return this.#writes.run(name.org, async (transaction) => {
      if (fate.state === "done") return removeDeliveries(transaction, [id]);
      await transaction
        .updateTable("deliveries")
        .set({ state: fate.state, due_at: iso(fate.at), ...fate.failure })
        .where(({ and }) => and({ id, state: "claimed", due_at: iso(until) }))
        .execute();
    });
  }

  /** Makes dead letters of a page of a backlog. Resolves with whether there may be more. */
  bury(name: SubscriptionName, error: string, now: number): Promise<boolean> {
    return this.#writes.run(name.org, async (transaction) => {
      const buried = await transaction
        .updateTable("deliveries")
        .set({ state: "dead", due_at: iso(now), error, invocation_id: null })
        .where(
          "id",
          "in",
          deliveriesOf(transaction, name).where("state", "in", ALIVE).limit(ROWS_PER_STATEMENT),
        )
        .returning("id")
        .execute();
      return buried.length === ROWS_PER_STATEMENT;
    });
  }

  /** Makes claims due again: all, for the start of a server that is alone, or those of a holder or of one request. */
  async release(
    now: number,
    { until, ...which }: Partial<SubscriptionName> & { holder?: string | null | undefined; until?: number },
  ): Promise<void> {
    await this.#database
      .updateTable("deliveries")
      .set({ state: "waiting", due_at: iso(now) })
      .where(({ and }) =>
        and({ ...which, state: "claimed", due_at: until === undefined ? undefined : iso(until) }),
      )
      .execute();
  }

  /** The subscriptions that have a backlog; with `dueBy`, only one that is due by then. */
  backlogs(dueBy?: number): Promise<SubscriptionName[]> {
    const all = this.#database
      .selectFrom("deliveries")
      .select(["org", "project", "environment", "function", "topic"])
      .distinct()
      .where("state", "in", ALIVE);
    return (dueBy === undefined ? all : all.where("due_at", "<=", iso(dueBy))).execute();
  }

  /** Removes some of the dead letters and marks whose time is over. Resolves with whether there may be more. */
  sweep(now: Date): Promise<boolean> {
    return this.#database.transaction().execute(async (transaction) => {
      const marks = transaction
        .selectFrom("seen_events")
        .select("hash")
        .where("expires_at", "<=", now.toISOString())
        .limit(ROWS_PER_STATEMENT);
      const forgotten = await transaction
        .deleteFrom("seen_events")
        .where("hash", "in", marks)
        .returning("project")
        .execute();
      await refundAll(
        transaction,
        forgotten.map((it) => ({ ...it, bytes: ENTRY_BYTES })),
      );
      const old = await transaction
        .selectFrom("deliveries")
        .select("id")
        .where("state", "=", "dead")
        .where("due_at", "<=", iso(now.getTime() - LIMITS.deadLetterMs))
        .limit(ROWS_PER_STATEMENT)
        .execute();
      await removeDeliveries(
        transaction,
        old.map((it) => it.id),
      );
      return Math.max(forgotten.length, old.length) === ROWS_PER_STATEMENT;
    });
  }
}

function deliveriesOf(
  database: Database,
  { org, project, environment, function: fn, topic }: SubscriptionName,
) {
  return database
    .selectFrom("deliveries")
    .select("id")
    .where(({ and }) => and({ org, project, environment, function: fn, topic }));
}

async function claimedByOthers(
  transaction: Database,
  name: SubscriptionName,
  holder: string,
  now: number,
): Promise<number> {
  const claimed = deliveriesOf(transaction, name)
    .where("state", "=", "claimed")
    .where("due_at", ">", iso(now));
  return (await claimed.where("holder", "!=", holder).execute()).length;
}

/** A mark whose time is over may still be there. It is then used again, and is already paid for. */
async function markSeen(
  transaction: Database,
  { project, environment, topic, broker, events }: Arrival,
  now: number,
): Promise<{ unseen: CloudEvent[]; addedMarks: number }> {
  const unseen = new Map<string, CloudEvent>();
  for (const event of events) {
    const { source, id } = event.attributes;
    const hash = sha256(JSON.stringify([project, environment, topic, broker, source, id]));
    if (!unseen.has(hash)) unseen.set(hash, event);
  }
  const marks = await transaction
    .selectFrom("seen_events")
    .select(["hash", "expires_at"])
    .where("hash", "in", [...unseen.keys()])
    .execute();
  const addedMarks = unseen.size - marks.length;
  for (const { hash, expires_at } of marks) if (expires_at > iso(now)) unseen.delete(hash);
  const expires_at = iso(now + LIMITS.duplicateWindowMs);
  for (const page of pagesOf([...unseen.keys()])) {
    await transaction
      .insertInto("seen_events")
      .values(page.map((hash) => ({ hash, project, expires_at })))
      .onConflict((conflict) => conflict.column("hash").doUpdateSet({ expires_at }))
      .execute();
  }
  return { unseen: [...unseen.values()], addedMarks };
}
