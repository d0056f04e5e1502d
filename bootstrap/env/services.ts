/** `env.SECRETS` and `env.LOAMS`, which are clients of the same Dapr API that apps use. */
import { OWN } from "../../model/services-protocol.ts";
import type { Loams, PublishOptions } from "../../sdk/loams.ts";
import type { Secrets } from "../../sdk/secrets.ts";
import { ASK, type Ask, DOOR_ORIGIN } from "./ask.ts";
import { durableOf } from "./durable.ts";
import { stateOf } from "./state.ts";

/** They are not enumerable, so code that lists `env` finds only what its manifest declares. */
export function addServices<Env extends object>(env: Env, ask: Ask): Env {
  for (const [name, value] of Object.entries(servicesOf(ask)))
    Object.defineProperty(env, name, { value, enumerable: false, configurable: true, writable: true });
  return Object.defineProperty(env, ASK, { value: ask, configurable: true });
}

function servicesOf(ask: Ask): { SECRETS: Secrets; LOAMS: Loams } {
  return {
    SECRETS: {
      async get(name) {
        const response = await ask(`/v1.0/secrets/${OWN.secrets}/${encodeURIComponent(name)}`);
        return JSON.parse(await response.text())[name];
      },
    },
    LOAMS: {
      state: stateOf(ask),
      durable: durableOf(ask),
      publish: (topic, data, options = {}) => publish(ask, topic, data, options),
      async call(name, input = "/", init) {
        const request = new Request(typeof input === "string" ? new URL(input, DOOR_ORIGIN) : input, init);
        const { url, method, headers, body, signal } = request;
        const { pathname, search } = new URL(url);
        const path = `/v1.0/invoke/${encodeURIComponent(name)}/method${pathname}${search}`;
        // A body that is given whole keeps its length, which buckets and WSGI apps need.
        const given = init?.body ?? undefined;
        const isWhole = given !== undefined && !(given instanceof ReadableStream);
        return ask(path, { method, headers, body: isWhole ? await request.arrayBuffer() : body, signal });
      },
    },
  };
}

/** A CloudEvent in binary mode. */
async function publish(
  ask: Ask,
  topic: string,
  data: unknown,
  options: PublishOptions,
): Promise<{ id: string }> {
  const isBytes = data instanceof Uint8Array || data instanceof ArrayBuffer;
  const { id = crypto.randomUUID(), type, subject } = options;
  const { contentType = isBytes ? "application/octet-stream" : "application/json" } = options;
  const headers = new Headers({ "content-type": contentType });
  for (const [name, value] of Object.entries({ specversion: "1.0", id, type, subject }))
    if (value !== undefined) headers.set(`ce-${name}`, encodeURIComponent(value));
  const isText = typeof data === "string" && !/[/+]json\b/i.test(contentType);
  const body = isBytes ? new Uint8Array(data) : isText ? data : JSON.stringify(data);
  await ask(`/v1.0/publish/${OWN.pubsub}/${encodeURIComponent(topic)}`, { method: "POST", headers, body });
  return { id };
}
