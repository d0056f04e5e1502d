import { randomUUID } from "node:crypto";
import { LoamsError } from "../../model/errors.ts";
import { type Placement, placementKey } from "../../model/revision.ts";
import {
  AWS_STORE,
  commandToSet,
  type Declarer,
  flawOf,
  type Reader,
  type RunnerSecrets,
  type SecretPlace,
} from "../../model/secrets.ts";
import { OWN } from "../../model/services-protocol.ts";
import type { SecretRow, SecretRows } from "../../store/secrets.ts";
import { DaprError } from "../dapr/errors.ts";
import type { Caller } from "../identity/caller.ts";
import type { Guard } from "../identity/guard.ts";
import { SecretCache } from "./cache.ts";
import type { StoreOf } from "./outside-store.ts";
import { SeenValues } from "./seen-values.ts";

interface SecretsParts {
  rows: SecretRows;
  storeOf: StoreOf;
  guard: Guard;
  /** In milliseconds. */
  now(): number;
  onRead(placement: Placement, isHit: boolean): void;
}

/** A secret as it is set. One that `loams dev` has lent has its value in place of a row. */
type Entry = SecretRow | (Pick<SecretRow, "store" | "key" | "stamp"> & { value: string });

/** Reads secrets, for functions and for runners. */
export class Secrets implements RunnerSecrets {
  readonly #parts: SecretsParts;
  readonly #values: SecretCache;
  /** Apart from the values, since where a secret is kept decides whether it may be read. */
  readonly #stores: SecretCache;
  readonly #seen = new SeenValues();
  readonly #listeners = new Set<(placement: Placement) => void>();
  #lent = new Map<string, Entry & { value: string }>();

  constructor(parts: SecretsParts) {
    this.#parts = parts;
    this.#values = new SecretCache(parts.now);
    this.#stores = new SecretCache(parts.now);
  }

  /** The store `loams` has each declared secret; any other, those that are kept in it. */
  async read(caller: Caller, store: string, name: string): Promise<string> {
    const { revision } = caller;
    await this.#parts.guard.require(caller, "secret.read", name);
    if (store !== OWN.secrets && store !== (await this.#storeOf(revision, name))) {
      const message = `The secret ${name} is not kept in that store; the store "${OWN.secrets}" has each of a function's`;
      throw new DaprError("NOT_FOUND", "ERR_SECRET_STORE_NOT_FOUND", message);
    }
    if (await this.#staysInAws(revision, name))
      throw new LoamsError("FORBIDDEN", `On Lambda the secret ${name} is read in its AWS account, not here`);
    return this.secretOf(revision, name);
  }

  /** Key by key, so a store is never asked for all that it has. What is refused or has no value is left out. */
  async readAll(caller: Caller, store: string): Promise<Record<string, string>> {
    const found = await Promise.all(
      (caller.revision.secrets ?? []).map((name) =>
        this.read(caller, store, name).then(
          (value) => [[name, value]],
          (error) => {
            if (error instanceof LoamsError && ["NOT_FOUND", "FORBIDDEN"].includes(error.code)) return [];
            throw error;
          },
        ),
      ),
    );
    this.#parts.guard.activeOrg(caller);
    return Object.fromEntries(found.flat());
  }

  async snapshotOf(revision: Reader): Promise<Record<string, string>> {
    const found = await Promise.all(
      (await this.#namesFor(revision)).map(async (name) =>
        (await this.#staysInAws(revision, name)) ? [] : [[name, await this.secretOf(revision, name)]],
      ),
    );
    return Object.fromEntries(found.flat());
  }

  async placesOf(revision: Declarer): Promise<Record<string, SecretPlace>> {
    const placeOf = async (name: string): Promise<[string, SecretPlace]> => {
      const { store, key, stamp } = await this.#entryOf(revision, name);
      return [name, { awsId: store === AWS_STORE ? key : undefined, stamp }];
    };
    return Object.fromEntries(await Promise.all((revision.secrets ?? []).map(placeOf)));
  }

  /** Rejects as a read would, but asks the store afresh, and for no value that it can vouch for without. */
  async check(placement: Placement, name: string): Promise<void> {
    const entry = await this.#entryOf(placement, name);
    this.#values.drop(keyOf(placement, name));
    if (entry.store === OWN.secrets) return void (await this.secretOf(placement, name));
    const store = await this.#parts.storeOf(placement.org, entry.store);
    if (!(await store.has(entry.key))) throw goneFrom(entry, name);
  }

  onChange(listener: (placement: Placement) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  redact(placement: Placement, text: string): string {
    return this.#seen.redact(placement, text);
  }

  /** Has `redact` hide the built-in store's values, also those that have not been read since the server started. */
  async recall({ org, project, environment }: Placement): Promise<void> {
    const rows = await this.#parts.rows.list({ org, project, environment, store: OWN.secrets });
    await Promise.allSettled(rows.map(async (row) => this.#seen.add(row, this.#parts.rows.open(row))));
  }

  /** To be called when a secret has been set or deleted. */
  changed({ org, project, environment }: Placement, ...names: string[]): void {
    const placement = { org, project, environment };
    for (const key of names.map((name) => keyOf(placement, name))) {
      this.#values.drop(key);
      this.#stores.drop(key);
    }
    for (const listener of [...this.#listeners]) listener(placement);
  }

  /** For `loams dev`: these values, in place of those lent before, come before any that are stored. */
  lend(placement: Placement, values: ReadonlyMap<string, string>): void {
    const before = this.#lent;
    this.#lent = new Map();
    for (const [name, value] of values) {
      const key = keyOf(placement, name);
      const known = before.get(key);
      const stamp = known?.value === value ? known.stamp : randomUUID();
      this.#lent.set(key, { store: OWN.secrets, key: name, stamp, value });
      this.#seen.add(placement, value);
    }
    this.forget(placement.org);
    this.changed(placement);
  }

  forget(org: string): void {
    this.#values.dropUnder(`${org}/`);
    this.#stores.dropUnder(`${org}/`);
  }

  /** Of those that it has not declared, a Worker gets what the authorizer allows it. */
  async #namesFor(revision: Reader): Promise<string[]> {
    const { org, project, environment, secrets: declared = [] } = revision;
    if (!("worker" in revision && revision.worker?.all_secrets)) return declared;
    const stored = await this.#parts.rows.listKnown({ org, project, environment });
    const lent = this.#lent.entries().filter(([key, it]) => key === keyOf(revision, it.key));
    const all = new Set([...stored.map((row) => row.name), ...lent.map(([, it]) => it.key)]);
    const caller = { revision: { ...revision, secrets: [...all] } };
    const allowed = async (name: string): Promise<string[]> =>
      (await this.#parts.guard.allows(caller, "secret.read", name)) ? [name] : [];
    return [...new Set([...declared, ...(await Promise.all(all.values().map(allowed))).flat()])];
  }

  async #staysInAws(revision: Reader, name: string): Promise<boolean> {
    return revision.runner === "lambda" && (await this.#storeOf(revision, name)) === AWS_STORE;
  }

  #storeOf(placement: Placement, name: string): Promise<string> {
    const key = keyOf(placement, name);
    const fetch = async (): Promise<string> => (await this.#entryOf(placement, name)).store;
    return this.#stores.find(key) ?? this.#stores.fill(key, fetch());
  }

  /** For the server's own use. It asks no `Authorizer`. */
  secretOf(placement: Placement, name: string): Promise<string> {
    const key = keyOf(placement, name);
    const cached = this.#values.find(key);
    this.#parts.onRead(placement, cached !== undefined);
    return cached ?? this.#values.fill(key, this.#fetch(placement, name));
  }

  async #fetch(placement: Placement, name: string): Promise<string> {
    const entry = await this.#entryOf(placement, name);
    const value = await this.#valueIn(entry).catch((error) => {
      if (!(error instanceof LoamsError)) throw error;
      throw new DaprError(error.code, "ERR_SECRET_GET", `The secret ${name} can't be read. ${error.message}`);
    });
    if (value === undefined) throw goneFrom(entry, name);
    const flaw = flawOf(value);
    if (flaw) throw new DaprError("CONFIGURATION_ERROR", "ERR_SECRET_GET", `The secret ${name} ${flaw}`);
    this.#seen.add(placement, value);
    return value;
  }

  async #valueIn(entry: Entry): Promise<string | undefined> {
    if ("value" in entry) return entry.value;
    if (entry.store === OWN.secrets) return this.#parts.rows.open(entry);
    return (await this.#parts.storeOf(entry.org, entry.store)).read(entry.key);
  }

  async #entryOf(placement: Placement, name: string): Promise<Entry> {
    const { org, project, environment } = placement;
    const entry =
      this.#lent.get(keyOf(placement, name)) ??
      (await this.#parts.rows.listKnown({ org, project, environment, name }))[0];
    if (entry) return entry;
    const message = `The secret ${name} is not set; run \`${commandToSet(placement, name)}\``;
    throw new DaprError("NOT_FOUND", "ERR_SECRET_GET", message);
  }
}

function keyOf(placement: Placement, name: string): string {
  return `${placementKey(placement)}/${name}`;
}

function goneFrom({ store, key }: Entry, name: string): LoamsError {
  const message = `The secret ${name} is ${JSON.stringify(key)} in the store "${store}", which has no such key`;
  return new DaprError("NOT_FOUND", "ERR_SECRET_GET", message);
}
