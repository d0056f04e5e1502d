/** RPC through a service binding. The two Workers are in different sandboxes, so a call is one batch of Cap'n Web each way. */
import { RpcSession, RpcTarget, serialize } from "capnweb";
import { Batch } from "./batch.ts";

type Post = (body: string) => Promise<Response>;

const OF_A_PROMISE = new Set(["then", "catch", "finally"]);

/** What lies at a path of the other Worker's entrypoint. It may be called, awaited, or followed further. */
export function memberOf(post: Post, path: readonly string[]): unknown {
  return new Proxy(() => {}, {
    apply: (_target, _this, args) => ask(post, path, args),
    get(_target, name) {
      if (typeof name === "symbol" || name === "toJSON") return undefined;
      if (!OF_A_PROMISE.has(name)) return memberOf(post, [...path, name]);
      return (...handlers: unknown[]) => {
        const value = ask(post, path);
        return Reflect.apply(Reflect.get(value, name), value, handlers);
      };
    },
  });
}

function ask(post: Post, path: readonly string[], args?: unknown[]): object {
  const batch = new Batch("caller");
  const main = new RpcSession(batch).getRemoteMain();
  const member = path.reduce((parent, name) => Reflect.get(parent, name), Object(main));
  const result = args ? member(...args) : member;
  // Only a result that is asked for before the batch goes comes back, and the caller may await it much later.
  result.then(undefined, () => {});
  const exchange = async (): Promise<string> => {
    // Calls on the result that are made in this turn of the event loop go with the call itself.
    await new Promise((resolve) => setTimeout(resolve, 0));
    const response = await post(await batch.whole());
    if (!response.ok) throw new Error(`The Worker answered an RPC call with status ${response.status}`);
    return response.text();
  };
  exchange().catch(asAbort).then(batch.hear);
  return result;
}

/** `members` are the methods and getters that the caller may reach. */
export async function answerRpc(request: Request, members: PropertyDescriptorMap): Promise<Response> {
  const batch = new Batch("callee");
  batch.hear(await request.text());
  new RpcSession(batch, Object.create(Object.create(RpcTarget.prototype, members)));
  return new Response(await batch.whole().catch(asAbort));
}

function asAbort(error: unknown): string {
  return `["abort",${serialize(error)}]`;
}
