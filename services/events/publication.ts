/** Makes CloudEvents of what a function publishes, as Dapr does. */
import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { CloudEvent } from "../../model/cloud-event.ts";
import { type HeaderLines, headerValue } from "../../model/headers.ts";
import { parseAs } from "../../model/problems.ts";
import { eventOf, eventsIn } from "./formats.ts";

const DEFAULT_TYPE = "com.dapr.event.sent";
const OVERRIDABLE = ["id", "source", "type", "subject", "traceid", "traceparent", "tracestate"];

const Ttl = z
  .string()
  .regex(/^[1-9]\d{0,8}$/, "must be a whole number of seconds, from 1 to 999999999")
  .transform(Number)
  .optional();
const Flag = z.stringbool({ truthy: ["true", "t", "1"], falsy: ["false", "f", "0", ""] }).default(false);

export type Metadata = Record<string, string>;

export interface Payload {
  contentType: string | undefined;
  body: Uint8Array;
  /** Dapr's: `cloudevent.id` and the like, `rawPayload` and `ttlInSeconds`. */
  metadata: Metadata;
  /** The request's, for its trace and for attributes in binary mode. */
  headers?: HeaderLines | undefined;
}

export function eventsOf(payload: Payload, source: string, now: number): CloudEvent[] {
  const { body, headers = [] } = payload;
  const metadata = new Map(Object.entries(payload.metadata).map(([key, it]) => [key.toLowerCase(), it]));
  const ttl = parseAs(Ttl, metadata.get("ttlinseconds") || undefined, "metadata.ttlInSeconds");
  const overrides = Object.fromEntries(
    OVERRIDABLE.map((name) => [name, metadata.get(`cloudevent.${name}`)]).filter(([, value]) => value),
  );
  const traceparent = overrides.traceparent ?? overrides.traceid ?? headerValue(headers, "traceparent");
  const defaults = (): Record<string, unknown> => ({
    specversion: "1.0",
    id: randomUUID(),
    source,
    type: DEFAULT_TYPE,
    time: new Date(now).toISOString(),
    expiration: ttl && new Date(now + ttl * 1000).toISOString(),
    tracestate: headerValue(headers, "tracestate"),
    ...overrides,
    traceparent,
    traceid: traceparent,
  });
  if (parseAs(Flag, metadata.get("rawpayload"), "metadata.rawPayload"))
    return [eventOf({ ...defaults(), datacontenttype: "application/octet-stream" }, body)];
  return eventsIn({ contentType: payload.contentType || "text/plain", headers, body }, defaults);
}
