import { tooLarge } from "../../model/body.ts";
import { ResourceName } from "../../model/grants.ts";
import { LIMITS } from "../../model/limits.ts";
import { parseAs } from "../../model/problems.ts";
import type { StateChange, StateEntry, StateSpace } from "../../model/state.ts";
import type { StateStore } from "../../store/state.ts";
import { DaprError } from "../dapr/errors.ts";
import type { Caller } from "../identity/caller.ts";
import type { Guard } from "../identity/guard.ts";

/** Dapr's, which is that of a 32-bit count. */
const MOST_TTL_SECONDS = 2 ** 31 - 1;

export const TOO_MANY_KEYS = `One request may name ${LIMITS.stateKeysAtOnce} keys`;

/** Each function has keys of its own under any store's name, as each app has in Dapr. */
export class State {
  readonly #store: StateStore;
  readonly #guard: Guard;

  constructor(store: StateStore, guard: Guard) {
    this.#store = store;
    this.#guard = guard;
  }

  /** A key with no value is left out. */
  async get(caller: Caller, store: string, keys: readonly string[]): Promise<Map<string, StateEntry>> {
    const space = spaceOf(caller, store);
    await this.#guard.require(caller, "state.read", store);
    checkKeys(keys);
    return this.#store.read(space, keys, new Date());
  }

  /** Makes all of the changes or none. A failed condition is a `CONFLICT` with Dapr's `errorCode`. */
  async apply(
    caller: Caller,
    store: string,
    changes: readonly StateChange[],
    errorCode = "ERR_STATE_TRANSACTION",
  ): Promise<void> {
    const space = spaceOf(caller, store);
    const org = await this.#guard.require(caller, "state.write", store);
    checkKeys(changes.map((change) => change.key));
    const oversized = changes.find(({ value }) => value && value.length > LIMITS.stateValueBytes);
    if (oversized) throw tooLarge(`The value of ${JSON.stringify(oversized.key)}`, LIMITS.stateValueBytes);
    const conflict = await this.#store.write(org, space, changes, new Date());
    if (!conflict) return;
    const cause = conflict.etag === null ? "already has a value" : "no longer has that ETag";
    throw new DaprError("CONFLICT", errorCode, `etag mismatch: ${JSON.stringify(conflict.key)} ${cause}`);
  }
}

interface DaprChange {
  key: string;
  value: Uint8Array | null;
  etag: string | null | undefined;
  isFirstWrite: boolean;
  /** The item's own, over the request's. */
  metadata: { ttlInSeconds?: string | undefined };
}

/** What an item of either of Dapr's protocols asks for. */
export function changeOf({ key, value, etag, isFirstWrite, metadata }: DaprChange): StateChange {
  const { ttlInSeconds: ttl = "-1" } = metadata;
  if (!/^(?:-1|\d+)$/.test(ttl) || Number(ttl) > MOST_TTL_SECONDS)
    throw malformed(`ttlInSeconds must be a whole number up to ${MOST_TTL_SECONDS}, or -1 for none`);
  return {
    key,
    value,
    etag: etag || (isFirstWrite && value ? null : undefined),
    ttlSeconds: Number(ttl) > 0 ? Number(ttl) : undefined,
  };
}

function spaceOf({ revision }: Caller, store: string): StateSpace {
  const { org, project, environment, function: fn } = revision;
  return { org, project, environment, function: fn, store: parseAs(ResourceName, store, "The store's name") };
}

function checkKeys(keys: readonly string[]): void {
  if (keys.length > LIMITS.stateKeysAtOnce) throw malformed(TOO_MANY_KEYS);
  for (const key of keys) {
    if (key === "" || Buffer.byteLength(key) > LIMITS.stateKeyBytes)
      throw malformed(`A key must have from 1 to ${LIMITS.stateKeyBytes} bytes`);
    if (!key.isWellFormed() || key.includes("\0")) throw malformed("A key must be Unicode text with no NUL");
  }
}

export function malformed(message: string): DaprError {
  return new DaprError("VALIDATION_ERROR", "ERR_MALFORMED_REQUEST", message);
}
