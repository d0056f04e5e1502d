/** Connections to the databases of orgs. The URL and the far end are a tenant's, so neither is trusted. */
import { Socket } from "node:net";
import { LRUCache } from "lru-cache";
import pg from "pg";
import { type Hold, tooLarge } from "../../model/body.ts";
import { sha256 } from "../../model/digest.ts";
import { LoamsError, messageOf, systemCodeOf } from "../../model/errors.ts";
import { type Destination, EgressRefusal, unbracketed } from "../../model/host-rules.ts";
import { LIMITS } from "../../model/limits.ts";
import { type Placement, placementKey } from "../../model/revision.ts";
import { vettedLookup, type Way } from "../upstreams.ts";
import { ScreenedClient } from "./postgres-client.ts";

const POOL = { max: 8, idleTimeoutMillis: 30_000, connectionTimeoutMillis: 10_000, allowExitOnIdle: true };
/** For the database's own timeout to be heard of first. */
const SLACK_MS = 1000;

/** Throws unless the org's egress policy has the destination. */
export type WayTo = (org: string, destination: Destination) => Way;

export interface Statement {
  sql: string;
  values: unknown[];
  writes: boolean;
  /** The call's. */
  deadline: number;
  hold: Hold;
  onGone(listener: () => void): void;
}

export class Postgres {
  readonly #wayTo: WayTo;
  readonly #pools = new LRUCache<string, pg.Pool>({ max: 1000, dispose: (pool) => void pool.end() });

  constructor(wayTo: WayTo) {
    this.#wayTo = wayTo;
  }

  /** Resolves with `{ rows, rowCount }` as JSON. */
  async run(placement: Placement, url: string, statement: Statement): Promise<string> {
    let isGone = false;
    statement.onGone(() => {
      isGone = true;
    });
    const client = await Promise.try(() => this.#poolFor(placement, url).connect()).catch((error) => {
      throw failureOf(error, false);
    });
    // It may have waited long for the connection, and must not write once its call is over.
    const timeoutMs = Math.min(LIMITS.queryMs, statement.deadline - Date.now());
    if (isGone || timeoutMs <= 0) {
      client.release();
      throw new LoamsError("TIMEOUT", "the call was over before a connection was free");
    }
    const { promise: cut, reject } = Promise.withResolvers<never>();
    let bytes = 0;
    const count = ({ length }: Buffer): void => {
      bytes += length;
      if (bytes > LIMITS.typedValueBytes) reject(tooLarge("Its result", LIMITS.typedValueBytes));
      else Promise.try(() => statement.hold.reserve(length)).catch(reject);
    };
    const { stream } = client.on("error", reject).connection;
    stream.on("data", count);
    statement.onGone(() => reject(new Error("the caller has gone")));
    const timer = setTimeout(
      () => reject(new LoamsError("TIMEOUT", "the database did not answer")),
      timeoutMs + SLACK_MS,
    );

    let isSound = false;
    try {
      const result = await Promise.race([cut, transact(client, statement, timeoutMs)]);
      isSound = true;
      if (result instanceof Error) throw result;
      // The database names each column once, and JSON in every row.
      const names = result.fields.reduce((sum, { name }) => sum + name.length, 0);
      if (names * result.rows.length > LIMITS.typedValueBytes)
        throw tooLarge("Its result", LIMITS.typedValueBytes);
      return JSON.stringify({ rows: result.rows, rowCount: result.rowCount ?? 0 });
    } catch (error) {
      throw failureOf(error, true);
    } finally {
      clearTimeout(timer);
      stream.off("data", count);
      if (isSound) client.off("error", reject);
      else stream.destroy();
      client.release(!isSound);
    }
  }

  close(): void {
    this.#pools.clear();
  }

  #poolFor(placement: Placement, url: string): pg.Pool {
    const settings = settingsIn(url);
    const way = this.#wayTo(placement.org, settings);
    const key = `${placementKey(placement)}/${way.mayBePrivate}/${sha256(url)}`;
    const known = this.#pools.get(key);
    if (known) return known;
    const destination = { host: unbracketed(settings.host), port: settings.port };
    const pool = new pg.Pool({
      ...POOL,
      ...settings,
      ...destination,
      Client: ScreenedClient,
      stream: () => new GuardedSocket(way, destination),
    });
    // A connection that breaks while it is idle is only dropped.
    this.#pools.set(
      key,
      pool.on("error", () => {}),
    );
    return pool;
  }
}

/** The database's refusal is a result, since the connection is still good after it. */
async function transact(
  client: pg.PoolClient,
  { sql, values, writes }: Statement,
  timeoutMs: number,
): Promise<pg.QueryResult | Error> {
  await client.query(
    `begin ${writes ? "" : "read only"}; set local statement_timeout = ${Math.ceil(timeoutMs)}`,
  );
  try {
    // That protocol takes one statement, even with no parameters.
    const query = { text: sql, values, queryMode: "extended" };
    const result = await client.query(query);
    await client.query("commit");
    return result;
  } catch (error) {
    if (!(error instanceof pg.DatabaseError)) throw error;
    await client.query("rollback");
    return error;
  }
}

/** Every field is given, or the driver would take it from the server's environment, or read files that the URL names. */
function settingsIn(text: string): Destination & pg.ClientConfig {
  const url = URL.parse(text);
  if (!url || !/^postgres(?:ql)?:$/.test(url.protocol) || !/^[\w.:[\]-]+$/.test(url.hostname))
    throw new LoamsError(
      "CONFIGURATION_ERROR",
      "its secret is no URL of the form postgres://USER:PASSWORD@HOST/DATABASE",
    );
  const user = decoded(url.username) || "postgres";
  const password = decoded(url.password);
  const mode = url.searchParams.get("sslmode") ?? "disable";
  return {
    host: url.hostname.toLowerCase(),
    port: Number(url.port) || 5432,
    user,
    password: () => password,
    database: decoded(url.pathname.slice(1)) || user,
    ssl: mode !== "disable" && { rejectUnauthorized: mode !== "no-verify" },
    application_name: "loams",
    options: "-c client_min_messages=error",
    types: { getTypeParser: parserOf },
  };
}

function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    throw new LoamsError("CONFIGURATION_ERROR", "its secret's URL has a stray %; write that as %25");
  }
}

/** The driver would read these in the server's own time zone, or make of them what JSON has no form for. */
const { DATE, TIMESTAMP, INTERVAL, BYTEA } = pg.types.builtins;
const AS_TEXT = new Set<number>([DATE, TIMESTAMP, INTERVAL, BYTEA]);
/** Arrays of those, and of `numeric`, whose digits it would round. */
const AS_TEXTS = new Set([1182, 1115, 1187, 1001, 1231]);
const TEXT_ARRAY = 1009;

function parserOf(oid: number): (text: string) => unknown {
  const readAs: number = AS_TEXTS.has(oid) ? TEXT_ARRAY : oid;
  return AS_TEXT.has(oid) ? String : pg.types.getTypeParser(readAs);
}

/** Dials only what the egress guard allows. */
class GuardedSocket extends Socket {
  readonly #way: Way;
  readonly #destination: Destination;

  constructor(way: Way, destination: Destination) {
    super();
    this.#way = way;
    this.#destination = destination;
  }

  override connect(): this {
    const { sockets } = this.#way;
    try {
      const lookup = vettedLookup(this.#way, this.#destination);
      if (!sockets.take()) throw new EgressRefusal("the org has too many connections open");
      return super
        .connect({ ...this.#destination, lookup, autoSelectFamily: true })
        .once("close", sockets.give);
    } catch (error) {
      return this.destroy(error instanceof Error ? error : undefined);
    }
  }
}

function failureOf(error: unknown, started: boolean): LoamsError {
  if (error instanceof LoamsError) return new LoamsError(error.code, error.message, { started });
  if (error instanceof EgressRefusal) return new LoamsError("FORBIDDEN", error.message);
  if (!(error instanceof pg.DatabaseError))
    return new LoamsError(
      "UNAVAILABLE",
      `the database could not be reached (${systemCodeOf(error) ?? messageOf(error)})`,
      { started },
    );
  const { code: state = "", message } = error;
  const code =
    state === "57014"
      ? "TIMEOUT"
      : /^(?:23|40)/.test(state)
        ? "CONFLICT"
        : state.startsWith("22")
          ? "VALIDATION_ERROR"
          : "UPSTREAM_ERROR";
  return new LoamsError(code, `${message.slice(0, 1000)} (SQLSTATE ${state.slice(0, 5)})`, { started });
}
