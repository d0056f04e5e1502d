import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { sha256 } from "../../model/digest.ts";
import { LoamsError } from "../../model/errors.ts";
import { FairShare } from "../../model/fair-share.ts";
import { ResourceName } from "../../model/grants.ts";
import { LIMITS } from "../../model/limits.ts";
import { parseAs } from "../../model/problems.ts";
import type { Caller } from "../identity/caller.ts";
import type { Guard } from "../identity/guard.ts";

export type ConfigurationItems = Record<string, { value: string; version: string }>;

/**
 * A function's configuration is its vars, under any store's name. They are part of its revision,
 * so a subscription never has anything to tell: other vars are another instance.
 */
export class Configuration {
  readonly #guard: Guard;
  readonly #room = new FairShare(LIMITS.configurationStreams);
  readonly #streams = new Map<string, AbortController>();

  constructor(guard: Guard) {
    this.#guard = guard;
  }

  /** With no keys, all of them. */
  async get(caller: Caller, store: string, keys: readonly string[]): Promise<ConfigurationItems> {
    await this.#require(caller, store);
    const wanted = new Set(keys);
    const vars = Object.entries(caller.revision.vars).filter(([key]) => wanted.size === 0 || wanted.has(key));
    return Object.fromEntries(
      vars.map(([key, value]) => [key, { value, version: sha256(value).slice(0, 16) }]),
    );
  }

  /** Resolves with the subscription's id. */
  async subscribe(caller: Caller, store: string): Promise<string> {
    await this.#require(caller, store);
    return randomUUID();
  }

  /** For a subscription that is a stream: yields its id, and lasts until `unsubscribe` or the signal. */
  async *stream(caller: Caller, store: string, signal: AbortSignal): AsyncGenerator<string> {
    const { org, id: revision } = caller.revision;
    const id = await this.subscribe(caller, store);
    if (!this.#room.take(org))
      throw new LoamsError(
        "RATE_LIMITED",
        "The org has all the subscriptions that this node can hold for it",
      );
    const stop = new AbortController();
    this.#streams.set(`${revision}/${id}`, stop);
    try {
      yield id;
      if (!stop.signal.aborted) await once(stop.signal, "abort", { signal });
    } finally {
      this.#streams.delete(`${revision}/${id}`);
      this.#room.give(org);
    }
  }

  /** Resolves with whether a stream had that id. */
  async unsubscribe(caller: Caller, store: string, id: string): Promise<boolean> {
    await this.#require(caller, store);
    const stop = this.#streams.get(`${caller.revision.id}/${id}`);
    stop?.abort();
    return stop !== undefined;
  }

  async #require(caller: Caller, store: string): Promise<void> {
    await this.#guard.require(caller, "configuration.read", parseAs(ResourceName, store, "The store's name"));
  }
}
