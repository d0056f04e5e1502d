import { currentCall, notify, ran, woken } from "../progress.ts";

const STORE_CLASSES = ["KvNamespace", "R2Bucket"];
const WAITING_METHODS = ["get", "getWithMetadata", "head", "put", "delete", "list", "createMultipartUpload"];

/** Makes the calls of workerd's own KV and R2 bindings points of progress, as `fetch` is. */
export function watchStores(env: object): void {
  const stores = Object.values(env).filter((binding) => STORE_CLASSES.includes(binding?.constructor?.name));
  for (const prototype of new Set(stores.map(Object.getPrototypeOf))) {
    for (const name of WAITING_METHODS.filter((it) => it in prototype)) {
      const original = prototype[name];
      prototype[name] = function (this: unknown, ...args: unknown[]): Promise<unknown> {
        return waitingFor(() => original.apply(this, args));
      };
    }
  }
}

export async function waitingFor<Result>(ask: () => Promise<Result>): Promise<Result> {
  const call = currentCall.getStore();
  ran(call);
  const result = await ask().finally(woken);
  if (call) notify(["ran", call.id, 0]);
  return result;
}
