/** What a daprd delivers. The route and the token say whose it is; nothing in a message does. */
import { isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import { Hono } from "hono";
import { z } from "zod";
import { readWhole } from "../../model/body.ts";
import type { CloudEvent } from "../../model/cloud-event.ts";
import { sha256 } from "../../model/digest.ts";
import { LoamsError } from "../../model/errors.ts";
import { FairShare } from "../../model/fair-share.ts";
import { LIMITS, MIB } from "../../model/limits.ts";
import { fromJson } from "../../model/problems.ts";
import { TOKEN_HEADER } from "../../model/services-protocol.ts";
import type { OwnDaprds } from "../../store/own-daprds.ts";
import type { ServiceContext, ServiceRoutes, ServicesEnv } from "../context.ts";
import type { Events } from "../events/events.ts";
import { eventOf, eventsIn, STRUCTURED_TYPE } from "../events/formats.ts";
import { jsonIn } from "../events/json-parts.ts";
import type { FunctionNotes } from "../notes.ts";
import type { Feed } from "./feeds.ts";
import { INBOUND_PATH } from "./resources.ts";
import type { Roster } from "./roster.ts";

/** Binary data is in base64 twice: in its own event, and in daprd's. */
const BODY_BYTES = 2 * LIMITS.eventBytes;

/** Its connections carry all orgs' messages, so they have a share of their own. No org can have this name. */
const SHARED_DAPRD = "_daprd";

const Wrapped = z.object({ data_base64: z.string() });

interface InboundParts {
  roster: Pick<Roster, "feed">;
  /** Of the shared daprd. */
  appToken: string | undefined;
  ownDaprds: Pick<OwnDaprds, "orgWith">;
  events: Pick<Events, "accept">;
  notes: FunctionNotes;
}

export function inboundRoutes({ roster, appToken, ownDaprds, events, notes }: InboundParts): ServiceRoutes {
  const memory = new FairShare(256 * MIB);

  /** daprd takes a 404 for "drop it", so a feed that nobody reads now is a 503, and its broker keeps the message. */
  function feedFor(c: ServiceContext): Feed {
    const token = c.req.header(TOKEN_HEADER) ?? "";
    const isShared = appToken !== undefined && sha256(token) === sha256(appToken);
    const org = isShared ? undefined : ownDaprds.orgWith(token);
    if (!isShared && !org) throw new LoamsError("UNAUTHENTICATED", "Send daprd's APP_API_TOKEN");
    const feed = roster.feed(c.req.param("consumer") ?? "");
    const isItsOwn = feed?.component.runs_in === "own" ? feed.component.org === org : isShared;
    if (!feed || !isItsOwn) throw new LoamsError("UNAVAILABLE", "No function subscribes to this");
    c.env.claim?.(org ?? SHARED_DAPRD);
    return feed;
  }

  async function store(feed: Feed, event: CloudEvent): Promise<void> {
    const { kind, name } = feed.component;
    const places = new Map(feed.readers.map((it) => [`${it.revision.project}/${it.topic}`, it]));
    for (const { revision, topic } of places.values()) {
      const receipt = await events.accept(revision, topic, event, {
        publisher: `${kind}:${name}`,
        broker: name,
      });
      if (receipt.subscriptions === 0) throw new LoamsError("UNAVAILABLE", "No function subscribes to this");
    }
  }

  return (
    new Hono<ServicesEnv>()
      // daprd asks for these as it starts.
      .get("/dapr/config", (c) => c.json({}))
      .get("/dapr/subscribe", (c) => c.json([]))
      .options(`${INBOUND_PATH}/:consumer`, (c) => c.json({ topic: feedFor(c).topic }))
      // Any error's status means RETRY to daprd, from a broker and from a binding alike.
      .post(`${INBOUND_PATH}/:consumer`, async (c) => {
        const feed = feedFor(c);
        const { org, name } = feed.component;
        let heldBytes = 0;
        try {
          const body = await readWhole(c.env.incoming, BODY_BYTES, (bytes) => {
            const hasRoom = memory.take(org, bytes);
            if (hasRoom) heldBytes += bytes;
            return hasRoom;
          });
          await store(feed, eventFrom(feed, body));
          return c.json({ status: "SUCCESS" });
        } catch (error) {
          if (!(error instanceof LoamsError && error.code === "PAYLOAD_TOO_LARGE")) throw error;
          const message = `A message from ${name} was dropped. ${error.message}`;
          for (const { revision } of feed.readers) notes.write(revision, { level: "warn", message });
          return c.json({ status: "DROP" });
        } finally {
          memory.give(org, heldBytes);
        }
      })
  );
}

/** A CloudEvent keeps its id, so a second delivery of it is known. Anything else becomes the data of a new one. */
function eventFrom({ component, topic }: Feed, body: Buffer): CloudEvent {
  const wrapped = topic === null ? undefined : fromJson(Wrapped, body.toString());
  const message = wrapped ? Buffer.from(wrapped.data_base64, "base64") : body;
  try {
    const [event] = eventsIn({ contentType: STRUCTURED_TYPE, headers: [], body: message });
    if (event) return event;
  } catch (error) {
    if (!(error instanceof LoamsError)) throw error;
  }
  const textType = jsonIn(message) === undefined ? "text/plain" : "application/json";
  const data = message.length > 0 ? message : undefined;
  const attributes = {
    specversion: "1.0",
    id: randomUUID(),
    source: component.name,
    time: new Date().toISOString(),
    type: `dev.loams.${component.kind}.message`,
    datacontenttype: data && (isUtf8(data) ? textType : "application/octet-stream"),
  };
  return eventOf(attributes, data);
}
