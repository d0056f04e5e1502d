import { createHmac, randomBytes } from "node:crypto";
import { LIMITS } from "../model/limits.ts";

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

/** The root keys of sandbox tokens, held in memory. The first is made with the first token. */
export class SandboxKeys {
  /** Oldest first. */
  #keys: SandboxKey[] = [];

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
    return this.rotate({ dropOld: false });
  }

  async rotate({ dropOld }: { dropOld: boolean }): Promise<SandboxKey> {
    const id = (this.#keys.at(-1)?.id ?? 0) + 1;
    this.#keys = dropOld ? [] : this.list();
    return this.#add(id, randomBytes(32), Date.now());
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
