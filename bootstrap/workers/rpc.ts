/** RPC through a service binding. The two Workers are in different sandboxes, so a call is one batch of Cap'n Web. */
import { newHttpBatchRpcResponse, RpcSession, type RpcTransport } from "capnweb";

const OVER =
  "What a call through a service binding returns can't be used once it has been awaited, unless it is data";

export function callRpc(post: (body: string) => Promise<Response>, method: string, args: unknown[]): unknown {
  const remote: object = new RpcSession(batchOver(post)).getRemoteMain();
  const result = Reflect.get(remote, method)(...args);
  // Only a result that is asked for before the batch goes comes back, and the caller may await it much later.
  result.then(undefined, () => {});
  return result;
}

export function answerRpc(request: Request, methods: object): Promise<Response> {
  return newHttpBatchRpcResponse(request, methods);
}

/** Sends all that is said in this turn of the event loop, so that calls on a result go with the call itself. */
function batchOver(post: (body: string) => Promise<Response>): RpcTransport {
  const said: string[] = [];
  const heard = new Promise((resolve) => setTimeout(resolve, 0)).then(async () => {
    const response = await post(said.join("\n"));
    return (await response.text()).split("\n").values();
  });
  return {
    send: async (message) => void said.push(message),
    async receive() {
      const { value } = (await heard).next();
      if (!value) throw new Error(OVER);
      return value;
    },
  };
}
