/** Delivers one event to one subscription, and reads the answer as Dapr does. */
import { Readable } from "node:stream";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { type CloudEvent, PUBLISHER_ATTRIBUTE } from "../../model/cloud-event.ts";
import type { Gateway, InternalCause, InternalResponse } from "../../model/internal-call.ts";
import { KIB } from "../../model/limits.ts";
import { fromJson } from "../../model/problems.ts";
import type { Verdict } from "./fate.ts";
import { type Message, STRUCTURED_TYPE, toBinary, toStructured } from "./formats.ts";
import type { Subscriber } from "./subscribers.ts";

const MOST_ANSWER_BYTES = 64 * KIB;
const TRACE_HEADERS = ["traceparent", "tracestate"];

const Answer = z.object({ status: z.string().optional(), Status: z.string().optional() });
const Route = z.string().regex(/^[!-~]{1,1024}$/);
const DaprSubscriptions = z.array(
  z.object({
    pubsubname: z.string().optional(),
    topic: z.string(),
    route: Route.optional().catch(undefined),
    routes: z.object({ default: Route }).optional().catch(undefined),
  }),
);

/** It may reject as `Gateway.call` does. */
export type Courier = (to: Subscriber, event: CloudEvent, signal: AbortSignal) => Promise<Verdict>;

export function causeOf({ attributes }: CloudEvent, signal: AbortSignal): InternalCause {
  return { trigger: "event", subject: String(attributes[PUBLISHER_ATTRIBUTE]), parent: undefined, signal };
}

export function httpCourier(gateway: Gateway): Courier {
  /** By revision and subscription. */
  const askedRoutes = new LRUCache<string, Promise<string | undefined>>({ max: 10_000 });

  /** An app that uses one of Dapr's SDKs has routes of the SDK's choosing, and lists them. */
  async function askRoute(
    { fn, subscription }: Subscriber,
    cause: InternalCause,
  ): Promise<string | undefined> {
    const request = { method: "GET", target: "/dapr/subscribe", headers: [], body: null };
    const response = await gateway.call(fn, { ...cause, subject: null }, request);
    const listed = fromJson(DaprSubscriptions, await textOf(response)) ?? [];
    const matching = listed.filter((it) => it.topic === subscription.topic);
    const found = matching.find((it) => it.pubsubname === subscription.pubsub) ?? matching[0];
    return (found?.route ?? found?.routes?.default)?.replace(/^\/?/, "/");
  }

  return async (to, event, signal) => {
    const { fn, subscription } = to;
    const cause = causeOf(event, signal);
    const key = `${fn.revision.id}/${subscription.pubsub}/${subscription.topic}`;
    const mustAsk = subscription.route === undefined && fn.revision.contract === "http-port";
    const asked = mustAsk ? (askedRoutes.get(key) ?? askRoute(to, cause)) : undefined;
    if (asked) askedRoutes.set(key, asked);
    try {
      const target = subscription.route ?? (await asked) ?? `/${subscription.topic}`;
      const { contentType, headers, body } = messageOf(event, subscription.mode);
      const response = await gateway.call(fn, cause, {
        method: "POST",
        target,
        headers: [
          ...(contentType ? ["content-type", contentType] : []),
          ...["content-length", String(body.length), ...headers, ...traceOf(event)],
        ],
        body: body.length > 0 ? Readable.from([Buffer.from(body)], { objectMode: false }) : null,
      });
      // The app may have been asked before it had all its routes.
      if (response.status === 404) askedRoutes.delete(key);
      return verdictOf(response, await textOf(response));
    } catch (error) {
      askedRoutes.delete(key);
      throw error;
    }
  };
}

function messageOf(event: CloudEvent, mode: string): Message {
  if (mode === "binary") return toBinary(event);
  return { contentType: STRUCTURED_TYPE, headers: [], body: Buffer.from(toStructured(event)) };
}

export function traceOf({ attributes }: CloudEvent): string[] {
  return TRACE_HEADERS.flatMap((name) => {
    const value = attributes[name];
    return typeof value === "string" && /^[ -~]+$/.test(value) ? [name, value] : [];
  });
}

/** Its first part. The rest is waited for, since to hang up could stop the function halfway. */
async function textOf({ body }: InternalResponse): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of body) {
    if (bytes < MOST_ANSWER_BYTES) chunks.push(chunk);
    bytes += chunk.length;
  }
  return Buffer.concat(chunks).toString();
}

function verdictOf({ status: code, invocationId }: InternalResponse, text: string): Verdict {
  if (code === 404)
    return {
      status: "UNHANDLED",
      cause: "The function answered 404; check the subscription's route",
      invocationId,
    };
  if (code < 200 || code > 299)
    return { status: "RETRY", cause: `The function answered ${code}`, invocationId };
  const answer = fromJson(Answer, text);
  const status = answer?.status || answer?.Status || "SUCCESS";
  if (status === "SUCCESS") return { status };
  if (status === "RETRY" || status === "DROP")
    return { status, cause: `The function answered ${status}`, invocationId };
  return {
    status: "RETRY",
    cause: 'The "status" in the function\'s answer is not SUCCESS, RETRY or DROP',
    invocationId,
  };
}
