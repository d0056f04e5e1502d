import type { Durable } from "./durable.ts";

/** The platform's services, within the function's own project and environment. */
export interface Loams {
  readonly state: State;
  readonly durable: Durable;

  /**
   * Resolves once the event is stored. Its data is JSON, unless it is bytes or `contentType` says otherwise.
   *
   * @example
   * await env.LOAMS.publish("orders", { total: 12 }, { id: order.id, type: "order.placed" });
   */
  publish(topic: string, data: unknown, options?: PublishOptions): Promise<{ id: string }>;

  /**
   * Calls another function, public or not. It resolves with whatever that answers, and follows no redirect.
   *
   * @example
   * const response = await env.LOAMS.call("billing", "/invoices", { method: "POST", body });
   */
  call(name: string, request?: string | URL | Request, init?: RequestInit): Promise<Response>;
}

export interface PublishOptions {
  /** A second event with the same source and id is dropped. By default it is random. */
  id?: string;
  type?: string;
  subject?: string;
  contentType?: string;
}

/**
 * JSON values that belong to this function alone. A read sees every write that has resolved.
 *
 * @example
 * const { value = 0, etag } = await env.LOAMS.state.getWithEtag<number>("visits");
 * await env.LOAMS.state.set("visits", value + 1, { etag });
 */
export interface State {
  get<Value = unknown>(key: string): Promise<Value | undefined>;
  getWithEtag<Value = unknown>(key: string): Promise<{ value: Value | undefined; etag: string | null }>;
  set(key: string, value: unknown, options?: StateOptions): Promise<void>;
  delete(key: string, options?: Pick<StateOptions, "etag">): Promise<void>;
  /** Makes all of the changes or none. */
  transact(changes: readonly StateChange[]): Promise<void>;
}

interface StateOptions {
  /** The write fails with `CONFLICT` unless the key still has this ETag, or with null, still has no value. */
  etag?: string | null;
  /** Whole seconds. Without it, or with 0, the value does not expire. */
  ttlSeconds?: number;
}

export type StateChange =
  ({ set: string; value: unknown } & StateOptions) | ({ delete: string } & Pick<StateOptions, "etag">);

/** What `SECRETS`, `LOAMS` and a typed function's capabilities reject with. */
export interface ServiceError extends Error {
  readonly name: "ServiceError";
  /** One of the gateway's codes, such as `FORBIDDEN`, `CONFLICT` or `RATE_LIMITED`. */
  readonly code: string;
  /** Whether it surely had no effect. */
  readonly retryable: boolean;
}
