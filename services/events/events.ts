import type { Clock } from "../../model/clock.ts";
import { type CloudEvent, PUBLISHER_ATTRIBUTE } from "../../model/cloud-event.ts";
import { LoamsError } from "../../model/errors.ts";
import { FairShare } from "../../model/fair-share.ts";
import { ResourceName } from "../../model/grants.ts";
import type { HeaderLines } from "../../model/headers.ts";
import { LIMITS } from "../../model/limits.ts";
import type { Org } from "../../model/org.ts";
import { parseAs } from "../../model/problems.ts";
import type { Placement } from "../../model/revision.ts";
import type { SubscriptionName } from "../../model/subscription.ts";
import type { EventQueue } from "../../store/events/queue.ts";
import type { Caller } from "../identity/caller.ts";
import type { Guard } from "../identity/guard.ts";
import type { FunctionNotes } from "../notes.ts";
import { eventsOf, type Metadata, type Payload } from "./publication.ts";
import type { Subscribers } from "./subscribers.ts";

/** Deliveries that wait to be written, of all orgs together. */
const MOST_UNWRITTEN = 2 * LIMITS.deliveriesPerPublish;

interface Destination {
  pubsub: string;
  topic: string;
}

export interface BulkPublication extends Destination {
  entries: readonly (Omit<Payload, "headers"> & { entryId: string })[];
  /** For each entry that does not have its own of that name. */
  metadata: Metadata;
  headers?: HeaderLines;
}

/** Sends an event out to one of an org's brokers. */
type Broker = (topic: string, event: CloudEvent, metadata: Metadata) => Promise<void>;

/** The broker of that name, if the caller's org has one. It then takes the events in place of the queue. */
export type BrokerOf = (caller: Caller, pubsub: string) => Promise<Broker | undefined>;

export interface Origin {
  /** Told to subscribers: a function's name, or such as `broker:nats`. */
  publisher: string;
  /** Only the subscriptions that have this as their `pubsub` get the events. */
  broker?: string;
}

export interface Receipt {
  /** With none, nothing was stored. */
  subscriptions: number;
  duplicates: number;
}

interface EventsParts {
  guard: Guard;
  queue: EventQueue;
  subscribers: Subscribers;
  orgOf(name: string): Org;
  brokerOf?: BrokerOf;
  onStored(name: SubscriptionName): void;
  notes: FunctionNotes;
  clock: Clock;
}

/** Takes events in. Each method resolves only when they are stored. */
export class Events {
  readonly #parts: EventsParts;
  readonly #unwritten = new FairShare(MOST_UNWRITTEN);

  constructor(parts: EventsParts) {
    this.#parts = parts;
  }

  publish(caller: Caller, publication: Destination & Payload): Promise<void> {
    return this.#publish(caller, publication, [publication]);
  }

  /** Stores all of the entries or none. */
  async publishBulk(caller: Caller, bulk: BulkPublication): Promise<void> {
    const { entries, metadata, headers } = bulk;
    const ids = new Set(entries.map((it) => it.entryId).filter(Boolean));
    if (ids.size < entries.length)
      throw new LoamsError("VALIDATION_ERROR", "Each entry needs an entryId of its own");
    if (entries.length > 1 && Object.keys(metadata).some((key) => key.toLowerCase() === "cloudevent.id"))
      throw new LoamsError(
        "VALIDATION_ERROR",
        "One cloudevent.id for all entries would make them duplicates; give each its own in its metadata",
      );
    const payloads = entries.map((it) => ({ ...it, headers, metadata: { ...metadata, ...it.metadata } }));
    return this.#publish(caller, bulk, payloads);
  }

  /** For events from outside, whose sender has been checked. It stores all of them or none. */
  async accept(
    { org: orgName, project, environment }: Placement,
    topic: string,
    events: CloudEvent | readonly CloudEvent[],
    { publisher, broker }: Origin,
  ): Promise<Receipt> {
    const { queue, subscribers, orgOf, onStored, clock } = this.#parts;
    const org = orgOf(orgName);
    if (org.suspended) throw new LoamsError("FORBIDDEN", "The project's org is suspended");
    const placement = { org: orgName, project, environment };
    const names = subscribers
      .of(placement, topic)
      .filter((it) => broker === undefined || it.subscription.pubsub === broker)
      .map((it) => it.name);
    const signed = [events].flat().map(({ attributes, data }) => ({
      attributes: { ...attributes, [PUBLISHER_ATTRIBUTE]: publisher },
      data,
    }));
    const count = names.length * signed.length;
    if (count === 0) return { subscriptions: names.length, duplicates: 0 };
    if (count > LIMITS.deliveriesPerPublish) {
      const limit = `One request may make ${LIMITS.deliveriesPerPublish} deliveries`;
      throw new LoamsError("PAYLOAD_TOO_LARGE", `${limit}, and this would make ${count}; send fewer events`);
    }
    if (!this.#unwritten.take(org.name, count))
      throw new LoamsError("RATE_LIMITED", "The org publishes faster than its events can be stored");
    const arrival = {
      ...placement,
      topic,
      broker,
      functions: names.map((it) => it.function),
      events: signed,
    };
    const stored = await queue
      .add(org, arrival, clock.now())
      .finally(() => this.#unwritten.give(org.name, count));
    if (stored > 0) names.forEach(onStored);
    return { subscriptions: names.length, duplicates: signed.length - stored };
  }

  async #publish(caller: Caller, { pubsub, topic }: Destination, payloads: Payload[]): Promise<void> {
    const { guard, brokerOf, notes, clock } = this.#parts;
    const { revision } = caller;
    parseAs(ResourceName, pubsub, "The pubsub's name");
    await guard.require(caller, "topic.publish", parseAs(ResourceName, topic, "The topic"));
    const made: { event: CloudEvent; metadata: Metadata }[] = [];
    for (const payload of payloads) {
      for (const event of eventsOf(payload, revision.function, clock.now()))
        made.push({ event, metadata: payload.metadata });
      if (made.length > LIMITS.eventsPerBatch)
        throw new LoamsError("PAYLOAD_TOO_LARGE", `One request may hold ${LIMITS.eventsPerBatch} events`);
    }

    const broker = await brokerOf?.(caller, pubsub);
    if (broker) {
      for (const { event, metadata } of made) await broker(topic, event, metadata);
      return;
    }
    const events = made.map((it) => it.event);
    const receipt = await this.accept(revision, topic, events, { publisher: revision.function });
    if (receipt.subscriptions === 0)
      notes.write(revision, {
        level: "warn",
        message: `No function subscribes to ${topic}, so what was published to it is discarded`,
      });
  }
}

export function noSubscription({ project, environment }: Placement, topic: string): LoamsError {
  return new LoamsError(
    "NOT_FOUND",
    `No function of ${project} subscribes to ${topic} in ${environment}, so the event was not stored`,
  );
}
