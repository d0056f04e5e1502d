import { createHmac, randomBytes } from "node:crypto";
import { messageOf } from "../model/errors.ts";
import { LIMITS } from "../model/limits.ts";
import type { Logger } from "../model/log.ts";
import { Serial } from "../model/serial.ts";
import type { Sealer } from "./sealer.ts";
import type { Database } from "./tables.ts";

const SIGNS_FOR_MS = 86_400_000;
/** The minute is for a token that was being signed as its key was replaced. */
const OUTLIVES_MS = LIMITS.sandboxTokenMs + 60_000;

export interface SandboxKey {
  id: number;
  /** An Ed25519 private key. */
  seed: Uint8Array;
  labelSecret: Uint8Array;
  createdAt: number;
  /** Set once another key signs. */
  verifiesUntil: number | undefined;
}

/** The root keys of sandbox tokens, also held in memory. The first is made with the first token. */
export class SandboxKeys {
  readonly #database: Database;
  readonly #sealer: Sealer;
  readonly #changes = new Serial();
  /** Oldest first. */
  #keys: SandboxKey[] = [];
  #renewal: Promise<SandboxKey> | undefined;

  private constructor(database: Database, sealer: Sealer) {
    this.#database = database;
    this.#sealer = sealer;
  }

  static async load(database: Database, sealer: Sealer, logger: Logger): Promise<SandboxKeys> {
    const keys = new SandboxKeys(database, sealer);
    const rows = await database.selectFrom("sandbox_keys").selectAll().orderBy("id").execute();
    for (const { id, sealed, created_at } of rows) {
      try {
        keys.#add(id, Buffer.from(sealer.open(contextOf(id), sealed), "base64"), Date.parse(created_at));
      } catch (error) {
        logger.warn(
          { id, cause: messageOf(error) },
          "A key of sandbox tokens can't be read, and is not used",
        );
      }
    }
    return keys;
  }

  /** Those that verify. */
  list(): SandboxKey[] {
    return this.#keys.filter(
      ({ verifiesUntil }) => verifiesUntil === undefined || verifiesUntil > Date.now(),
    );
  }

  find(id: number): SandboxKey | undefined {
    return this.list().find((key) => key.id === id);
  }

  /** The one that signs, which is replaced when it is a day old. */
  async current(): Promise<SandboxKey> {
    const newest = this.#keys.at(-1);
    if (newest && Date.now() < newest.createdAt + SIGNS_FOR_MS) return newest;
    this.#renewal ??= this.rotate({ dropOld: false }).finally(() => {
      this.#renewal = undefined;
    });
    return this.#renewal;
  }

  rotate({ dropOld }: { dropOld: boolean }): Promise<SandboxKey> {
    return this.#changes.run("", async () => {
      const kept = dropOld ? [] : this.list();
      const seed = randomBytes(32);
      const now = new Date();
      const id = await this.#database.transaction().execute(async (transaction) => {
        const all = await transaction.selectFrom("sandbox_keys").select("id").orderBy("id").execute();
        const id = Math.max(all.at(-1)?.id ?? 0, this.#keys.at(-1)?.id ?? 0) + 1;
        await transaction
          .deleteFrom("sandbox_keys")
          .where("id", "<", kept[0]?.id ?? id)
          .execute();
        // While the key for secrets is missing, tokens still work, though only until a restart.
        if (this.#sealer.problem) return id;
        const sealed = this.#sealer.seal(contextOf(id), seed.toString("base64"));
        await transaction
          .insertInto("sandbox_keys")
          .values({ id, sealed, created_at: now.toISOString() })
          .execute();
        return id;
      });
      this.#keys = kept;
      return this.#add(id, seed, now.getTime());
    });
  }

  #add(id: number, seed: Uint8Array, createdAt: number): SandboxKey {
    const before = this.#keys.at(-1);
    if (before) before.verifiesUntil = createdAt + OUTLIVES_MS;
    const labelSecret = createHmac("sha256", seed).update("label").digest();
    const key = { id, seed, labelSecret, createdAt, verifiesUntil: undefined };
    this.#keys.push(key);
    return key;
  }
}

function contextOf(id: number): string {
  return `sandbox-key/${id}`;
}
