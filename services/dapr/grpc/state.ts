import type { StateChange, StateEntry } from "../../../model/state.ts";
import { changeOf, type State } from "../../state/state.ts";
import { DaprError } from "../errors.ts";
import { type Method, unary } from "./call.ts";
import { Dapr, type StateItem } from "./generated/dapr_pb.ts";

const FIRST_WRITE = 1;

export function stateMethods(state: State): Method[] {
  const rpc = Dapr.method;
  return [
    unary(rpc.getState, async ({ store, key }, { caller }) =>
      fieldsOf((await state.get(caller, store, [key])).get(key)),
    ),
    unary(rpc.getBulkState, async ({ store, keys }, { caller }) => {
      const unique = [...new Set(keys)];
      const found = await state.get(caller, store, unique);
      return { entries: unique.map((key) => ({ key, ...fieldsOf(found.get(key)) })) };
    }),
    unary(rpc.saveState, async ({ store, items }, { caller }) => {
      const changes = items.map((item) => changeFor("upsert", item));
      await state.apply(caller, store, changes, "ERR_STATE_SAVE");
      return {};
    }),
    unary(rpc.deleteState, async ({ store, key, etag }, { caller }) => {
      const change = { key, value: null, etag: etag?.value || undefined };
      await state.apply(caller, store, [change], "ERR_STATE_DELETE");
      return {};
    }),
    unary(rpc.deleteBulkState, async ({ store, items }, { caller }) => {
      const changes = items.map((item) => changeFor("delete", item));
      await state.apply(caller, store, changes, "ERR_STATE_BULK_DELETE");
      return {};
    }),
    unary(rpc.executeStateTransaction, async ({ store, operations, metadata }, { caller }) => {
      const changes = operations.map(({ type, item }) => changeFor(type, item, metadata));
      await state.apply(caller, store, changes);
      return {};
    }),
  ];
}

function changeFor(type: string, item: StateItem | undefined, shared = {}): StateChange {
  if (!item || (type !== "upsert" && type !== "delete")) {
    const message = 'An operation must be an "upsert" or a "delete", with a request';
    throw new DaprError("VALIDATION_ERROR", "ERR_NOT_SUPPORTED_STATE_OPERATION", message);
  }
  return changeOf({
    key: item.key,
    // A copy, since a view would take the whole request with it to the store's thread.
    value: type === "delete" ? null : new Uint8Array(item.value),
    etag: item.etag?.value,
    isFirstWrite: item.options?.concurrency === FIRST_WRITE,
    metadata: { ...shared, ...item.metadata },
  });
}

function fieldsOf(entry: StateEntry | undefined) {
  if (!entry) return {};
  const { value, etag, expiresAt } = entry;
  return { data: value, etag, ...(expiresAt !== null && { metadata: { ttlExpireTime: expiresAt } }) };
}
