/** CloudEvents 1.0 as JSON, which is structured mode, and as HTTP headers and a body, which is binary mode. */
import { isUtf8 } from "node:buffer";
import { z } from "zod";
import { tooLarge } from "../../model/body.ts";
import { Attributes, type CloudEvent } from "../../model/cloud-event.ts";
import { type HeaderLines, pairsOf } from "../../model/headers.ts";
import { LIMITS } from "../../model/limits.ts";
import { invalid, parseAs } from "../../model/problems.ts";
import { elementsOf, jsonIn, membersOf, requireJson } from "./json-parts.ts";

export const STRUCTURED_TYPE = "application/cloudevents+json";
export const BATCH_TYPE = "application/cloudevents-batch+json";

const SUBJECT = "The event";
const Base64 = z.base64("must be base64");

/** The attributes that an event gets if it lacks them. */
export type Defaults = () => Record<string, unknown>;

export interface Message {
  contentType: string | undefined;
  /** Those that start with `ce-` are attributes. */
  headers: HeaderLines;
  body: Uint8Array;
}

export function mediaTypeOf(contentType = ""): string {
  return contentType.replace(/;.*/s, "").trim().toLowerCase();
}

export function isJsonType(contentType: string | undefined): boolean {
  return /[/+]json$/.test(mediaTypeOf(contentType));
}

function isTextType(contentType = ""): boolean {
  return /^text\/|[/+](?:xml|yaml|x-www-form-urlencoded)$/.test(mediaTypeOf(contentType));
}

export function eventOf(attributes: object, data: Uint8Array | undefined, subject = SUBJECT): CloudEvent {
  if (data && data.length > LIMITS.eventBytes) throw tooLarge("An event's data", LIMITS.eventBytes);
  const present = Object.entries(attributes).filter(([, value]) => value !== undefined && value !== null);
  return { attributes: parseAs(Attributes, Object.fromEntries(present), subject), data };
}

/** In whichever mode the message is. */
export function eventsIn(message: Message, defaults: Defaults = () => ({})): CloudEvent[] {
  const type = mediaTypeOf(message.contentType);
  if (type === STRUCTURED_TYPE) return [fromStructured(requireJson(message.body, SUBJECT), defaults)];
  if (type === BATCH_TYPE) {
    const elements = elementsOf(requireJson(message.body, "The batch"), "The batch", LIMITS.eventsPerBatch);
    return elements.map((json, i) => fromStructured(json, defaults, `Event ${i + 1} of the batch`));
  }
  if (type.startsWith("application/cloudevents"))
    throw invalid(SUBJECT, [{ path: [], cause: `must be sent as ${STRUCTURED_TYPE}, or in binary mode` }]);
  return [fromBinary(message, defaults)];
}

function fromStructured(json: string, defaults: Defaults, subject = SUBJECT): CloudEvent {
  const members = [...membersOf(json, subject, 2 * LIMITS.eventAttributes)];
  const { data, data_base64, ...rest } = Object.fromEntries(
    members.filter(([name, value]) => name === "data" || value !== "null"),
  );
  const given = Object.entries(rest).map(([name, value]) => [name, JSON.parse(value)]);
  const attributes = { ...defaults(), ...Object.fromEntries(given) };
  if (data_base64 !== undefined) {
    if (data !== undefined && data !== "null")
      throw invalid(subject, [{ path: ["data_base64"], cause: "can't stand beside data; keep one" }]);
    const base64 = parseAs(Base64, JSON.parse(data_base64), `${subject}: data_base64`);
    return eventOf(attributes, Buffer.from(base64, "base64"), subject);
  }
  if (data === undefined) return eventOf(attributes, undefined, subject);
  // The JSON format implies this type, and binary mode has to state it.
  attributes.datacontenttype ??= "application/json";
  const type: unknown = attributes.datacontenttype;
  if (typeof type === "string" && isJsonType(type)) return eventOf(attributes, Buffer.from(data), subject);
  const text = data.startsWith('"') ? JSON.parse(data) : data;
  return eventOf(attributes, data === "null" ? undefined : Buffer.from(text), subject);
}

function fromBinary({ contentType, headers, body }: Message, defaults: Defaults): CloudEvent {
  const given = pairsOf(headers)
    .filter(([name]) => /^ce-/i.test(name))
    .map(([name, value]) => [name.slice(3).toLowerCase(), decodeHeader(name, value)]);
  const attributes = {
    ...defaults(),
    ...Object.fromEntries(given),
    datacontenttype: contentType || undefined,
  };
  return eventOf(attributes, body.length > 0 ? body : undefined);
}

/** Some senders encode nothing, so UTF-8 as it is, and a "%" that starts no escape, are taken too. */
function decodeHeader(name: string, value: string): string {
  const unquoted = /^"((?:[^"\\]|\\.)*)"$/.exec(value)?.[1]?.replace(/\\(.)/g, "$1") ?? value;
  const bytes = Buffer.from(
    unquoted.replace(/%([0-9a-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16))),
    "latin1",
  );
  if (!isUtf8(bytes)) throw invalid(SUBJECT, [{ path: [name], cause: "must be percent-encoded UTF-8" }]);
  return bytes.toString();
}

export function toStructured({ attributes, data }: CloudEvent): string {
  const head = JSON.stringify(attributes);
  return data ? `${head.slice(0, -1)},${dataMember(data, attributes.datacontenttype)}}` : head;
}

function dataMember(data: Uint8Array, contentType: string | undefined): string {
  const json = isJsonType(contentType) ? jsonIn(data) : undefined;
  if (json !== undefined) return `"data":${json}`;
  const bytes = Buffer.from(data);
  return isTextType(contentType) && !isJsonType(contentType) && isUtf8(bytes)
    ? `"data":${JSON.stringify(bytes.toString())}`
    : `"data_base64":"${bytes.toString("base64")}"`;
}

export function toBinary({ attributes, data }: CloudEvent): Message {
  const { datacontenttype, ...rest } = attributes;
  const headers = Object.entries(rest).flatMap(([name, value]) => [
    `ce-${name}`,
    String(value).replace(/^ | $|["%]|[^ -~]/gu, encodeURIComponent),
  ]);
  return { contentType: datacontenttype, headers, body: data ?? new Uint8Array() };
}
