/** A call's `ctx`. Most calls use little of it, so each part is made when it is asked for. */
import { masking } from "../../model/typed/masking.ts";
import { CAPABILITY_PATH, type Capability, type TypedRequest } from "../../model/typed/protocol.ts";
import type { Storage } from "../../sdk/context.ts";
import type { Context } from "../../sdk/index.ts";
import { askOf } from "../env/ask.ts";
import type { Compiled } from "./checks.ts";
import { collectionOf, type Use } from "./collection.ts";

export class CallContext implements Context {
  readonly caller: Context["caller"];
  readonly tenant: Context["tenant"];
  readonly execution: Context["execution"];
  readonly #request: Request;
  readonly #env: Context["env"];
  readonly #validators: ReadonlyMap<string, Compiled>;
  #signal: AbortSignal | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    { id, source, correlationId, environment, caller, remainingMs }: TypedRequest,
    request: Request,
    env: Context["env"],
    validators: ReadonlyMap<string, Compiled>,
  ) {
    this.caller = caller;
    this.tenant = caller.tenant;
    this.execution = { id, source, correlationId, environment, deadline: Date.now() + remainingMs };
    this.#request = request;
    this.#env = env;
    this.#validators = validators;
  }

  close(): void {
    clearTimeout(this.#timer);
  }

  get env(): Context["env"] {
    return this.#env;
  }

  get secrets(): Context["secrets"] {
    return this.#env.SECRETS;
  }

  /** On Lambda nothing tells a call that its time is up. */
  get signal(): AbortSignal {
    if (this.#signal) return this.#signal;
    const late = new AbortController();
    const expire = (): void => late.abort(new DOMException("The call's time is up", "TimeoutError"));
    this.#timer = setTimeout(expire, this.execution.deadline - Date.now());
    this.#signal = AbortSignal.any([this.#request.signal, late.signal]);
    return this.#signal;
  }

  get http(): Context["http"] {
    return {
      fetch: (input, init) => {
        const own = init?.signal ?? (input instanceof Request ? input.signal : undefined);
        return fetch(input, { ...init, signal: own ? AbortSignal.any([own, this.signal]) : this.signal });
      },
    };
  }

  get logger(): Context["logger"] {
    const at = (level: keyof Context["logger"]) => (message: string, fields?: object) =>
      console[level](fields === undefined ? message : `${message} ${forLog(fields)}`);
    return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
  }

  get storage(): Storage {
    return {
      ...this.#keyValues("storage"),
      list: (pattern, options) => this.#use("storage.list", { ...options, pattern }),
      deleteMany: (pattern, options) => this.#use("storage.deleteMany", { ...options, pattern }),
    };
  }

  get cache(): Context["cache"] {
    return this.#keyValues("cache");
  }

  get audit(): Context["audit"] {
    return { write: (action, details) => this.#use("audit.write", { action, details }) };
  }

  get functions(): Context["functions"] {
    return { call: (name, input) => this.#use("functions.call", { name, input }) };
  }

  get db(): Context["db"] {
    return { query: (name, params) => this.#use("db.query", { name, params }) };
  }

  get collection(): Context["collection"] {
    return (name) => collectionOf(name, this.#use, this.#validators.get(name));
  }

  #keyValues(kind: "storage" | "cache"): Context["cache"] {
    return {
      get: (key) => this.#use(`${kind}.get`, { key }),
      set: (key, value, options) => this.#use(`${kind}.set`, { ...options, key, value }),
      delete: (key) => this.#use(`${kind}.delete`, { key }),
    };
  }

  /** The id is this call's own, and not that of whichever call the thread is in: promises get shared. */
  readonly #use: Use = async (capability: Capability, body) => {
    const path = `${CAPABILITY_PATH}/${this.execution.id}/${capability}`;
    const response = await askOf(this.#env)(path, { method: "POST", body: JSON.stringify(body) });
    const text = await response.text();
    return text === "" ? undefined : JSON.parse(text);
  };
}

function forLog(fields: object): string {
  try {
    return JSON.stringify(fields, (key, value) => {
      if (value instanceof Error) return masking(key, String(value));
      return masking(key, typeof value === "bigint" ? String(value) : value);
    });
  } catch {
    return "(fields that are not JSON)";
  }
}
