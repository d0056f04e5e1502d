/** The responses that the functions of a project and environment keep, in their org's cache. */
import { randomUUID } from "node:crypto";
import { sha256 } from "../../model/digest.ts";
import type { Store } from "../../store/store.ts";
import type { Caller } from "../identity/caller.ts";
import type { Guard } from "../identity/guard.ts";
import { keepingOf, type RequestHeaders, varyingOf } from "./freshness.ts";
import { type Message, messageBytes, parseMessage } from "./message.ts";

/** What an `Authorizer` knows all of them by. */
const RESPONSES = "responses";

/** In a kept response: when its `Age` would have been 0, in ms since the epoch. */
const BORN_HEADER = "x-loams-born";

/**
 * A URL whose responses vary holds this, a random name for them, and the headers that they vary by.
 * Each is under a key made from all that, so none can be found once the URL's own entry is gone.
 */
const VARIES = "varies ";

export interface Lookup {
  /** Undefined for `caches.default`. */
  cache: string | undefined;
  url: string;
  headers: RequestHeaders;
}

export class Responses {
  readonly #store: Pick<Store, "cache" | "projects">;
  readonly #guard: Guard;

  constructor(store: Pick<Store, "cache" | "projects">, guard: Guard) {
    this.#store = store;
    this.#guard = guard;
  }

  async match(caller: Caller, lookup: Lookup): Promise<Message | undefined> {
    const { cache } = this.#store;
    const [org, key] = await this.#placeOf(caller, "read", lookup);
    const first = await cache.get(org, key);
    const variants = variantsIn(first);
    const bytes = variants ? await cache.get(org, variantKey(variants, lookup)) : first;
    if (!bytes) return undefined;
    const message = parseMessage(bytes);
    const ageMs = Date.now() - Number(message.headers.get(BORN_HEADER));
    message.headers.set("age", String(Math.max(0, Math.floor(ageMs / 1000))));
    message.headers.delete(BORN_HEADER);
    return message;
  }

  /** Resolves with whether it is kept. */
  async put(caller: Caller, lookup: Lookup, message: Message): Promise<boolean> {
    const { cache } = this.#store;
    const [org, key] = await this.#placeOf(caller, "write", lookup);
    const keeping = keepingOf(message, lookup.headers);
    if (!keeping) return false;
    const { headers, seconds } = keeping;
    const ageMs = 1000 * (Number.parseInt(headers.get("age") ?? "", 10) || 0);
    headers.set(BORN_HEADER, String(Date.now() - ageMs));
    if (!headers.has("date")) headers.set("date", new Date().toUTCString());
    const names = varyingOf(headers).join();
    const ownKey = names ? variantKey(await this.#variantsAt(org, key, names), lookup) : key;
    await cache.set(org, ownKey, messageBytes({ ...message, headers }), seconds);
    return true;
  }

  async delete(caller: Caller, lookup: Lookup): Promise<boolean> {
    return this.#store.cache.delete(...(await this.#placeOf(caller, "write", lookup)));
  }

  async #variantsAt(org: string, key: string, names: string): Promise<Variants> {
    const { cache } = this.#store;
    const earlier = variantsIn(await cache.get(org, key));
    if (earlier?.names === names) return earlier;
    const id = randomUUID();
    await cache.set(org, key, Buffer.from(`${VARIES}${id} ${names}`), undefined);
    return { id, names };
  }

  /** With the project's id, so that a later one of its name starts empty. */
  async #placeOf(
    caller: Caller,
    access: "read" | "write",
    { cache, url }: Lookup,
  ): Promise<[org: string, key: string]> {
    const { org, project, environment } = caller.revision;
    await this.#guard.require(caller, `cache.${access}`, RESPONSES);
    const claim = await this.#store.projects.claimOn(project);
    return [org, sha256(JSON.stringify([claim?.id, environment, cache, url]))];
  }
}

interface Variants {
  id: string;
  /** With commas between. */
  names: string;
}

function variantsIn(bytes: Buffer | undefined): Variants | undefined {
  if (bytes?.toString("latin1", 0, VARIES.length) !== VARIES) return undefined;
  const [, id = "", names = ""] = bytes.toString().split(" ");
  return { id, names };
}

function variantKey({ id, names }: Variants, { headers }: Lookup): string {
  return sha256(JSON.stringify([id, ...names.split(",").map((name) => headers[name])]));
}
