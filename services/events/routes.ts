/** Dapr's publish API. */
import { Hono } from "hono";
import { z } from "zod";
import { LIMITS } from "../../model/limits.ts";
import { parseAs, TextsByName } from "../../model/problems.ts";
import { countedAs, type ServiceContext, type ServiceRoutes, type ServicesEnv } from "../context.ts";
import type { BulkPublication, Events } from "./events.ts";
import { isJsonType, mediaTypeOf } from "./formats.ts";
import { elementsOf, membersOf, requireJson } from "./json-parts.ts";
import type { Metadata } from "./publication.ts";

const METADATA_PREFIX = "metadata.";
const METHODS = ["POST", "PUT"];
const MOST_MEMBERS = 16;

/** Dapr reads these names in any letter case, and its clients differ in theirs. */
const Entry = z.object({
  entryid: z.string(),
  contenttype: z.string(),
  metadata: TextsByName.nullish(),
});

export function eventRoutes(events: Events): ServiceRoutes {
  const routes = new Hono<ServicesEnv>();
  routes.on(
    METHODS,
    "/:version{v1\\.0(?:-alpha1)?}/publish/bulk/:pubsub/:topic{.+}",
    countedAs("publish"),
    async (c) => {
      const json = requireJson(await c.var.body(LIMITS.eventRequestBytes), "The body");
      const entries = elementsOf(json, "The body", LIMITS.eventsPerBatch).map(entryOf);
      const headers = c.env.incoming.rawHeaders;
      await events.publishBulk(c.var.caller, { ...c.req.param(), entries, headers, metadata: metadataOf(c) });
      return c.body(null, 204);
    },
  );
  routes.on(METHODS, "/v1.0/publish/:pubsub/:topic{.+}", countedAs("publish"), async (c) => {
    await events.publish(c.var.caller, {
      ...c.req.param(),
      contentType: c.req.header("content-type"),
      headers: c.env.incoming.rawHeaders,
      body: await c.var.body(LIMITS.eventRequestBytes),
      metadata: metadataOf(c),
    });
    return c.body(null, 204);
  });
  return routes;
}

function metadataOf(c: ServiceContext): Metadata {
  const entries = Object.entries(c.req.query()).filter(([name]) => name.startsWith(METADATA_PREFIX));
  return Object.fromEntries(entries.map(([name, value = ""]) => [name.slice(METADATA_PREFIX.length), value]));
}

function entryOf(json: string, index: number): BulkPublication["entries"][number] {
  const subject = `Entry ${index + 1}`;
  const members = [...membersOf(json, subject, MOST_MEMBERS)].map(([name, it]) => [name.toLowerCase(), it]);
  const { event = "null", ...rest }: Record<string, string> = Object.fromEntries(members);
  const fields = Object.fromEntries(Object.entries(rest).map(([name, it]) => [name, JSON.parse(it)]));
  const { entryid, contenttype, metadata } = parseAs(Entry, fields, subject);
  const entry = { entryId: entryid, contentType: contenttype, metadata: metadata ?? {} };
  if (isJsonType(contenttype)) return { ...entry, body: Buffer.from(event) };
  const isBytes = mediaTypeOf(contenttype) === "application/octet-stream";
  const text = parseAs(
    isBytes ? z.base64("must be base64") : z.string(),
    JSON.parse(event),
    `${subject}: event`,
  );
  return { ...entry, body: Buffer.from(text, isBytes ? "base64" : "utf8") };
}
