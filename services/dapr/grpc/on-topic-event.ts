/** Delivers events to an app's `OnTopicEvent`. */
import { LRUCache } from "lru-cache";
import type { CloudEvent } from "../../../model/cloud-event.ts";
import { GRPC_STATUS } from "../../../model/grpc.ts";
import { traceOf } from "../../events/courier.ts";
import type { Verdict } from "../../events/fate.ts";
import type { Subscriber } from "../../events/subscribers.ts";
import { callBack, type Way } from "./callback.ts";
import { AppCallback } from "./generated/dapr_pb.ts";

const MOST_PATH_LENGTH = 1024;
/** Numbered from 0. */
const STATUSES = ["SUCCESS", "RETRY", "DROP"];

/** An app's SDK finds a handler by these, and acknowledges unread an event that has others. */
interface Address {
  pubsub: string;
  path: string;
}

export class TopicEvents {
  /** By revision and subscription. */
  readonly #addresses = new LRUCache<string, Address>({ max: 10_000 });

  async deliver(way: Way, to: Subscriber, event: CloudEvent): Promise<Verdict> {
    const { topic } = to.subscription;
    const address = await this.#addressOf(way, to);
    if (!address) return { status: "RETRY", cause: `The app lists no subscription to ${topic}` };
    const { id, source, type, specversion, datacontenttype, ...extensions } = event.attributes;
    const request = {
      id,
      source,
      type,
      topic,
      data: event.data,
      ...address,

      specVersion: specversion,
      contentType: datacontenttype,
      extensions: Object.fromEntries(
        Object.entries(extensions).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]])),
      ),
    };
    const rpc = AppCallback.method.onTopicEvent;
    const { status, message, invocationId } = await callBack(way, rpc, request, traceOf(event));
    const said = message ? (STATUSES[message.status] ?? "an unknown status") : `the gRPC status ${status}`;
    if (said === "SUCCESS") return { status: said };
    const failure = { cause: `The function answered ${said}`, invocationId };
    if (status === GRPC_STATUS.UNIMPLEMENTED) return { status: "UNHANDLED", ...failure };
    return { status: said === "DROP" ? said : "RETRY", ...failure };
  }

  async #addressOf(way: Way, { fn, subscription }: Subscriber): Promise<Address | undefined> {
    const { pubsub, topic, route } = subscription;
    if (route !== undefined) return { pubsub, path: route };
    const key = `${fn.revision.id}/${pubsub}/${topic}`;
    const known = this.#addresses.get(key);
    if (known) return known;
    const { message } = await callBack(way, AppCallback.method.listTopicSubscriptions, {});
    const matching = message?.subscriptions.filter((it) => it.topic === topic) ?? [];
    const found = matching.find((it) => it.pubsub === pubsub) ?? matching[0];
    const address = found && { pubsub: found.pubsub, path: found.routes?.default ?? "" };
    if (!address || address.pubsub.length + address.path.length > MOST_PATH_LENGTH) return undefined;
    this.#addresses.set(key, address);
    return address;
  }
}
