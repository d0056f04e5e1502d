import { OWN } from "../../model/services-protocol.ts";
import type { State, StateChange } from "../../sdk/loams.ts";
import { type Ask, ServiceError } from "./ask.ts";

/** Keys go in the body, since a URL would not keep one such as "..". */
export function stateOf(ask: Ask): State {
  const post = (action: string, body: object): Promise<Response> =>
    ask(`/v1.0/state/${OWN.state}/${action}`, { method: "POST", body: JSON.stringify(body) });
  const getWithEtag: State["getWithEtag"] = async (key) => {
    const [{ data, etag = null, error }] = JSON.parse(await (await post("bulk", { keys: [key] })).text());
    if (error) throw new ServiceError("VALIDATION_ERROR", error);
    return { value: data, etag };
  };
  const transact: State["transact"] = async (changes) =>
    void (await post("transaction", { operations: changes.flatMap(withAbsenceChecked).map(operationOf) }));
  return {
    getWithEtag,
    transact,
    get: async <Value>(key: string) => (await getWithEtag<Value>(key)).value,
    set: (key, value, options) => transact([{ ...options, set: key, value }]),
    delete: (key, options) => transact([{ ...options, delete: key }]),
  };
}

/** Dapr can't say "delete only if it has no value", but a first write before the delete fails just then. */
function withAbsenceChecked(change: StateChange): StateChange[] {
  if (!("delete" in change) || change.etag !== null) return [change];
  return [{ set: change.delete, value: null, etag: null }, change];
}

function operationOf(change: StateChange): object {
  if ("delete" in change) return { operation: "delete", request: { key: change.delete, etag: change.etag } };
  const { set: key, value, etag, ttlSeconds } = change;
  const request = {
    key,
    value,
    ...(etag === null ? { options: { concurrency: "first-write" } } : { etag }),
    ...(ttlSeconds !== undefined && { metadata: { ttlInSeconds: String(ttlSeconds) } }),
  };
  return { operation: "upsert", request };
}
