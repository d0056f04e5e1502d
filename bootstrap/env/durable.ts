import { DURABLE_PATHS } from "../../model/replay-protocol.ts";
import type { Durable, Outcome } from "../../sdk/durable.ts";
import type { Ask } from "./ask.ts";

const TIMED_OUT = { name: "TimedOut", message: "It timed out" };

export function durableOf(ask: Ask): Durable {
  async function post<Value>(path: string, body: object): Promise<Outcome<Value>> {
    const response = await ask(path, { method: "POST", body: JSON.stringify(body) });
    const { state, data }: { state: string; data?: string } = JSON.parse(await response.text());
    if (state === "pending") return { state, value: undefined };
    const value = data ? JSON.parse(Buffer.from(data, "base64").toString(), plain) : undefined;
    return state === "resolved"
      ? { state, value }
      : { state: "rejected", value: state === "rejected_timedout" ? TIMED_OUT : value };
  }
  const settle = async (id: string, state: string, value: unknown): Promise<void> => {
    await post(DURABLE_PATHS.settle, { id, state, value: value instanceof Error ? value.message : value });
  };
  return {
    start: (name, id, ...args) => post(DURABLE_PATHS.start, { name, id, args }),
    get: (id) => post(DURABLE_PATHS.get, { id }),
    resolve: (id, value) => settle(id, "resolved", value),
    reject: (id, reason) => settle(id, "rejected", reason),
    cancel: (id, reason) => settle(id, "canceled", reason),
  };
}

/** Undoes what the SDK's encoding adds to JSON. An error stays plain data, with no stack, so that it can be answered with. */
function plain(_key: string, value: unknown): unknown {
  if (value === "__INF__") return Number.POSITIVE_INFINITY;
  if (value === "__NEG_INF__") return Number.NEGATIVE_INFINITY;
  const { __type: type, name, message } = Object(value);
  return type === "error" || type === "aggregate_error" ? { name, message } : value;
}
