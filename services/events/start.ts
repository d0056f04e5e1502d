/** Joins what takes events in to what delivers them. */

import type { Clock } from "../../model/clock.ts";
import type { LogEntry, Logger } from "../../model/log.ts";
import { ALONE, type Peers } from "../../model/peers.ts";
import type { LogSource } from "../../model/revision.ts";
import type { SiteChange } from "../../model/site.ts";
import { SubscriptionName } from "../../model/subscription.ts";
import type { Store } from "../../store/store.ts";
import type { Guard } from "../identity/guard.ts";
import { FunctionNotes } from "../notes.ts";
import type { Courier } from "./courier.ts";
import { Dispatcher } from "./dispatcher.ts";
import { type BrokerOf, Events } from "./events.ts";
import { Subscribers } from "./subscribers.ts";

interface EventingParts {
  store: Store;
  guard: Guard;
  courier: Courier;
  brokerOf?: BrokerOf;
  log(source: LogSource, entry: LogEntry): void;
  peers?: Peers;
  clock: Clock;
  logger: Logger;
}

export interface Eventing {
  events: Events;
  subscribers: Subscribers;
  dispatcher: Dispatcher;
  /** The subscription has something that is due now. */
  wake(name: SubscriptionName): void;
  /** Nothing is delivered before the first call, since until then each subscription would seem removed. */
  serve(change: SiteChange): void;
}

/** Closing the dispatcher stops it. */
export async function startEventing(parts: EventingParts): Promise<Eventing> {
  const { store, peers = ALONE, clock } = parts;
  const queue = store.eventQueue;
  // Alone, any claim is a dead server's. In a cluster, so is one that no member made.
  await queue.release(clock.now(), peers.self === undefined ? {} : { holder: null });
  const backlogs = peers.self === undefined ? await queue.backlogs() : [];
  const subscribers = new Subscribers();
  const shared = {
    ...parts,
    queue,
    subscribers,
    notes: new FunctionNotes(parts.log),
    orgOf: (name: string) => store.orgs.get(name),
  };
  const dispatcher = new Dispatcher({ ...shared, holder: peers.self });
  const wake = peers.waker("worker", "events", SubscriptionName, (name) => dispatcher.wake(name));
  peers.onLapse((holder) => queue.release(clock.now(), { holder }));
  peers.patrol("worker", async () => {
    const due = await queue.backlogs(clock.now());
    if (due.length > 0) await peers.catchUp();
    for (const name of due) dispatcher.wake(name);
  });
  return {
    subscribers,
    dispatcher,
    wake,
    events: new Events({ ...shared, onStored: wake }),
    serve(change) {
      subscribers.serve(change);
      dispatcher.review();
      for (const name of backlogs.splice(0)) dispatcher.wake(name);
    },
  };
}
