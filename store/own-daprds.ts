import { randomBytes } from "node:crypto";
import type { AttachedDaprd, NewOwnDaprd, OwnDaprd } from "../model/components.ts";
import { sha256 } from "../model/digest.ts";
import type { Sealer } from "./sealer.ts";
import type { Database, Tables } from "./tables.ts";

/** The daprd that an org runs for itself, if any. Also held in memory, since each of its deliveries asks. */
export class OwnDaprds {
  readonly #database: Database;
  readonly #sealer: Sealer;
  #byOrg = new Map<string, Tables["own_daprds"]>();

  private constructor(database: Database, sealer: Sealer) {
    this.#database = database;
    this.#sealer = sealer;
  }

  static async load(database: Database, sealer: Sealer): Promise<OwnDaprds> {
    const daprds = new OwnDaprds(database, sealer);
    await daprds.reload();
    return daprds;
  }

  async reload(): Promise<void> {
    const rows = await this.#database.selectFrom("own_daprds").selectAll().execute();
    this.#byOrg = new Map(rows.map((row) => [row.org, row]));
  }

  find(org: string): OwnDaprd | undefined {
    const row = this.#byOrg.get(org);
    return row && { org, url: row.url, app_id: row.app_id };
  }

  apiTokenOf(org: string): string | undefined {
    const row = this.#byOrg.get(org);
    return row && this.#sealer.open(`daprd/${org}`, row.api_token);
  }

  orgWith(appToken: string): string | undefined {
    const hash = sha256(appToken);
    return this.#byOrg.values().find((row) => row.app_token_hash === hash)?.org;
  }

  /** Replaces the one before, and its app token. */
  async attach(org: string, { url, app_id, api_token }: NewOwnDaprd): Promise<AttachedDaprd> {
    const app_token = randomBytes(32).toString("base64url");
    const row = {
      org,
      url,
      app_id,
      api_token: this.#sealer.seal(`daprd/${org}`, api_token),
      app_token_hash: sha256(app_token),
    };
    await this.#database
      .insertInto("own_daprds")
      .values(row)
      .onConflict((conflict) => conflict.column("org").doUpdateSet(row))
      .execute();
    this.#byOrg.set(org, row);
    return { org, url, app_id, app_token };
  }

  async detach(org: string): Promise<void> {
    await this.#database.deleteFrom("own_daprds").where("org", "=", org).execute();
    this.#byOrg.delete(org);
  }
}
