import { randomBytes } from "node:crypto";
import { LoamsError } from "../model/errors.ts";
import { LIMITS } from "../model/limits.ts";
import { type Placement, placementKey } from "../model/revision.ts";
import type { Sealer } from "./sealer.ts";
import type { Database, Tables } from "./tables.ts";

export type SecretRow = Tables["secrets"];

export interface NewSecret {
  store: string;
  key: string;
  /** Whether someone else put the value into its store. */
  isLink: boolean;
  /** For the built-in store. */
  value?: string | undefined;
}

/** Where each secret is kept, and the sealed values of the built-in store. */
export class SecretRows {
  readonly #database: Database;
  readonly #sealer: Sealer;
  /** By project. A member of a cluster holds them all, still sealed, so that functions start without the database. */
  #held: Map<string, SecretRow[]> | undefined;

  constructor(database: Database, sealer: Sealer) {
    this.#database = database;
    this.#sealer = sealer;
  }

  list(filter: Partial<Placement & { name: string; store: string }>): Promise<SecretRow[]> {
    const { org, project, environment, name, store } = filter;
    return this.#database
      .selectFrom("secrets")
      .selectAll()
      .where(({ and }) => and({ org, project, environment, name, store }))
      .orderBy("environment")
      .orderBy("name")
      .execute();
  }

  async find({ org, project, environment }: Placement, name: string): Promise<SecretRow | undefined> {
    return (await this.list({ org, project, environment, name }))[0];
  }

  /** As `list`, for a reader that may be a moment behind another server's change. */
  async listKnown(filter: Placement & { name?: string }): Promise<SecretRow[]> {
    const { org, project, environment, name } = filter;
    if (!this.#held) return this.list(filter);
    return (this.#held.get(project) ?? []).filter(
      (row) => row.org === org && row.environment === environment && row.name === (name ?? row.name),
    );
  }

  /** Holds those projects' rows, or all, as they are now. Resolves with the rows that have changed, come or gone. */
  async reload(projects?: ReadonlySet<string>): Promise<SecretRow[]> {
    const all = this.#database.selectFrom("secrets").selectAll();
    const rows = await (projects ? all.where("project", "in", [...projects]) : all).execute();
    const [held, read] = [
      this.#held ?? new Map<string, SecretRow[]>(),
      Map.groupBy(rows, (row) => row.project),
    ];
    this.#held = held;
    return [...(projects ?? new Set([...held.keys(), ...read.keys()]))].flatMap((project) => {
      const [before, after] = [held.get(project) ?? [], read.get(project) ?? []];
      if (after.length > 0) held.set(project, after);
      else held.delete(project);
      const byStamp = Map.groupBy([...before, ...after], (row) => row.stamp);
      return [...byStamp.values()].filter((alike) => alike.length === 1).flat();
    });
  }

  /** Of a secret in the built-in store. */
  open(row: SecretRow): string {
    return this.#sealer.open(contextOf(row, row.name), row.sealed ?? "");
  }

  /** Rejects if `name` would be one too many. */
  async checkRoom({ org, project, environment }: Placement, name: string): Promise<void> {
    const others = await this.#database
      .selectFrom("secrets")
      .select("name")
      .where(({ and }) => and({ org, project, environment }))
      .where("name", "!=", name)
      .execute();
    if (others.length < LIMITS.secretsPerEnvironment) return;
    const message = `A project may have ${LIMITS.secretsPerEnvironment} secrets in an environment; delete one`;
    throw new LoamsError("FORBIDDEN", message);
  }

  async put(placement: Placement, name: string, secret: NewSecret): Promise<SecretRow> {
    const { org, project, environment } = placement;
    const { store, key, isLink, value } = secret;
    const row = {
      org,
      project,
      environment,
      name,
      store,
      key,
      is_link: Number(isLink),
      sealed: value === undefined ? null : this.#sealer.seal(contextOf(placement, name), value),
      stamp: randomBytes(8).toString("hex"),
      updated_at: new Date().toISOString(),
    };
    await this.#database
      .insertInto("secrets")
      .values(row)
      .onConflict((conflict) => conflict.columns(["project", "environment", "name"]).doUpdateSet(row))
      .execute();
    return row;
  }

  async delete({ org, project, environment, name }: SecretRow): Promise<void> {
    await this.#database
      .deleteFrom("secrets")
      .where(({ and }) => and({ org, project, environment, name }))
      .execute();
  }
}

function contextOf(placement: Placement, name: string): string {
  return `secret/${placementKey(placement)}/${name}`;
}
