/**
 * The runs of a project and environment's durable functions, which are the exports of its `durable` modules.
 *
 * @example
 * await env.LOAMS.durable.start("review", ticket.id, ticket.text);
 * const { state, value } = await env.LOAMS.durable.get(ticket.id);
 */
export interface Durable {
  /** Resolves once the start is stored. An id that is taken starts nothing, and gives that run as it stands. */
  start<Value = unknown>(name: string, id: string, ...args: unknown[]): Promise<Outcome<Value>>;
  /** Of a run, or of any promise in one. */
  get<Value = unknown>(id: string): Promise<Outcome<Value>>;
  /** Settles what a run waits for, by the id of its `ctx.promise()`. It is a `CONFLICT` if that has ended otherwise. */
  resolve(id: string, value?: unknown): Promise<void>;
  reject(id: string, reason?: unknown): Promise<void>;
  /** Ends a run. A step that is under way goes on, but its result is not kept. */
  cancel(id: string, reason?: string): Promise<void>;
}

/** What is canceled or has timed out is rejected. An error is given as its `name` and `message`. */
export type Outcome<Value = unknown> =
  | { state: "pending"; value: undefined }
  | { state: "resolved"; value: Value }
  | { state: "rejected"; value: unknown };
