/** Who is in the cluster. A member is one with a row, which it renews and which others remove once it has run out. */
import { randomBytes } from "node:crypto";
import { sql } from "kysely";
import { z } from "zod";
import { type Member, ServerRole } from "../../model/cluster.ts";
import type { Logger } from "../../model/log.ts";
import { parseJsonAs } from "../../model/problems.ts";
import { repeat } from "../../model/repeat.ts";
import { newKey } from "../cipher.ts";
import type { Sealer } from "../sealer.ts";
import type { Database, Tables } from "../tables.ts";

const LEASE_MS = 10_000;
const RENEW_MS = 2000;

/** Leases go by the database's clock, so the members' clocks need not agree. */
const NOW = sql<number>`(extract(epoch from clock_timestamp()) * 1000)::bigint`;

const Document = z.object({ roles: z.array(ServerRole), host: z.string(), port: z.int() });

interface MembersParts {
  database: Database;
  sealer: Sealer;
  roles: readonly ServerRole[];
  logger: Logger;
}

export class Members {
  /** Ids sort by the time of their making. */
  readonly self = `${Date.now().toString(36)}-${randomBytes(4).toString("hex")}`;
  readonly key = newKey();
  readonly #parts: MembersParts;
  readonly #listeners = new Set<() => void>();
  readonly #onLapse: ((member: string) => Promise<void>)[] = [];
  #all: readonly Member[] = [];
  #callers = 1;
  #isDraining = false;
  #inTouchSince: number | undefined;

  constructor(parts: MembersParts) {
    this.#parts = parts;
  }

  /** Oldest first. */
  list(...roles: ServerRole[]): Member[] {
    return this.#all.filter((member) => member.roles.some((role) => roles.includes(role)));
  }

  /** How many make calls, and so share the quotas. */
  get callers(): number {
    return this.#callers;
  }

  /** The oldest worker sees to what one server is enough for. For a moment two may, or none. */
  get isKeeper(): boolean {
    return this.list("worker").find((it) => !it.isDraining)?.id === this.self;
  }

  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  onLapse(task: (member: string) => Promise<void>): void {
    this.#onLapse.push(task);
  }

  async reload(): Promise<void> {
    const rows = await this.#parts.database.selectFrom("members").selectAll().orderBy("id").execute();
    this.#all = rows.flatMap((row) => this.#memberOf(row) ?? []);
    this.#callers = Math.max(1, this.list("gateway", "worker").length);
    for (const listener of this.#listeners) listener();
  }

  /** Resolves once the others can find it, with the way to leave. */
  async join(host: string, port: number): Promise<() => Promise<void>> {
    const { database, sealer, roles, logger } = this.#parts;
    const row = {
      id: this.self,
      document: JSON.stringify({ roles, host, port }),
      sealed_key: sealer.seal(contextOf(this.self), this.key.toString("base64")),
    };
    const expires_at = sql<number>`${NOW} + ${LEASE_MS}`;
    const renew = (): Promise<unknown> =>
      database
        .insertInto("members")
        .values({ ...row, expires_at, is_draining: Number(this.#isDraining) })
        .onConflict((conflict) => conflict.column("id").doUpdateSet({ expires_at }))
        .execute();
    await renew();
    const stop = repeat(
      RENEW_MS,
      () => renew().then(() => this.#removeLapsed()),
      (err) => {
        if (this.#inTouchSince !== undefined) logger.warn({ err }, "This server's lease can't be renewed");
        this.#inTouchSince = undefined;
      },
    );
    return async () => {
      await stop();
      const gone = database.deleteFrom("members").where("id", "=", this.self);
      await gone.execute().catch((err) => logger.warn({ err }, "This server's lease is left to run out"));
    };
  }

  /** It never rejects: a member that could not say so turns calls away all the same. */
  async drain(): Promise<void> {
    const { database, logger } = this.#parts;
    this.#isDraining = true;
    const marked = database.updateTable("members").set({ is_draining: 1 }).where("id", "=", this.self);
    await marked
      .execute()
      .catch((err) => logger.warn({ err }, "The others were not told that this server stops"));
  }

  /** After an outage every lease has run out, so each member first gets the time of one to renew its own. */
  async #removeLapsed(): Promise<void> {
    const { database, roles, logger } = this.#parts;
    this.#inTouchSince ??= performance.now();
    if (roles.every((role) => role === "node") || performance.now() - this.#inTouchSince < LEASE_MS) return;
    const lapsed = await database
      .deleteFrom("members")
      .where("expires_at", "<", NOW)
      .returning("id")
      .execute();
    for (const { id } of lapsed) {
      logger.warn({ member: id }, "A member's lease has run out");
      for (const task of this.#onLapse)
        task(id).catch((err) =>
          logger.error({ err, member: id }, "A lost member's claims are left to run out"),
        );
    }
  }

  #memberOf({ id, document, sealed_key, is_draining }: Tables["members"]): Member | undefined {
    const isDraining = is_draining === 1;
    const known = this.#all.find((it) => it.id === id);
    if (known) return known.isDraining === isDraining ? known : { ...known, isDraining };
    try {
      const key = Buffer.from(this.#parts.sealer.open(contextOf(id), sealed_key), "base64");
      return { id, key, isDraining, ...parseJsonAs(Document, document, "A member") };
    } catch (err) {
      this.#parts.logger.error({ err, member: id }, "A member's row can't be read, so it is passed over");
      return undefined;
    }
  }
}

function contextOf(id: string): string {
  return `member/${id}`;
}
