import { randomUUID } from "node:crypto";
import { z } from "zod";
import { systemClock } from "../../model/clock.ts";
import { LoamsError } from "../../model/errors.ts";
import {
  Backlog,
  DeadLetter,
  DeadLetterChoice,
  DeadLetterQuery,
  Deleted,
  DeliveryId,
  Published,
  Replayed,
  SubscriptionFilter,
  WholeDeadLetter,
} from "../../model/events-api.ts";
import { ResourceName } from "../../model/grants.ts";
import { Environment } from "../../model/names.ts";
import { noSubscription } from "../../services/events/events.ts";
import { eventsIn, STRUCTURED_TYPE, toStructured } from "../../services/events/formats.ts";
import { backlogsOf, replay } from "../backlogs.ts";
import { ownerOf } from "./access.ts";
import { gives, needs, OR_AN_ERROR, OrgQuery, ProjectParam, takes } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";

export function eventRoutes(api: Api, parts: ApiParts): void {
  const { store, eventing } = parts;

  api.openapi(
    {
      method: "get",
      path: "/v1/projects/{project}/subscriptions",
      ...needs("viewer", "List a project's subscriptions with their backlogs"),
      request: { params: ProjectParam, query: SubscriptionFilter.extend(OrgQuery.shape) },
      responses: { 200: gives(z.array(Backlog)), ...OR_AN_ERROR },
    },
    async (c) =>
      c.json(await backlogsOf(parts, { ...c.req.valid("query"), ...(await ownerOf(store, c)) }), 200),
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/projects/{project}/topics/{topic}",
      ...needs(
        "developer",
        "Publish a CloudEvent in structured mode; its id, source and type may be left out",
      ),
      request: {
        params: ProjectParam.extend({ topic: ResourceName }),
        query: OrgQuery.extend({ environment: Environment.default("development") }),
        body: takes(z.record(z.string(), z.unknown())),
      },
      responses: { 200: gives(Published), ...OR_AN_ERROR },
    },
    async (c) => {
      const { topic } = c.req.valid("param");
      const placement = { ...(await ownerOf(store, c)), environment: c.req.valid("query").environment };
      const events = eventsIn(
        { contentType: STRUCTURED_TYPE, headers: [], body: Buffer.from(await c.req.text()) },
        () => ({
          specversion: "1.0",
          id: randomUUID(),
          source: "loams:control",
          type: "dev.loams.event",
          time: new Date().toISOString(),
        }),
      );
      const { subscriptions, duplicates } = await eventing.events.accept(placement, topic, events, {
        publisher: `token:${c.var.token.id}`,
      });
      if (subscriptions === 0) throw noSubscription(placement, topic);
      return c.json({ id: events[0]?.attributes.id ?? "", subscriptions, duplicate: duplicates > 0 }, 200);
    },
  );

  api.openapi(
    {
      method: "get",
      path: "/v1/projects/{project}/dead-letters",
      ...needs("viewer", "List a page of dead letters, oldest event first"),
      request: { params: ProjectParam, query: DeadLetterQuery.extend(OrgQuery.shape) },
      responses: { 200: gives(z.array(DeadLetter)), ...OR_AN_ERROR },
    },
    async (c) =>
      c.json(await store.deadLetters.list({ ...c.req.valid("query"), ...(await ownerOf(store, c)) }), 200),
  );

  api.openapi(
    {
      method: "get",
      path: "/v1/projects/{project}/dead-letters/{id}",
      ...needs("developer", "Show a dead letter with its event"),
      request: { params: ProjectParam.extend({ id: DeliveryId }), query: OrgQuery },
      responses: { 200: gives(WholeDeadLetter), ...OR_AN_ERROR },
    },
    async (c) => {
      const { id } = c.req.valid("param");
      const found = await store.deadLetters.find({ ...(await ownerOf(store, c)), id });
      if (!found) throw noSuchDeadLetter(id);
      return c.json({ ...found.letter, event: toStructured(found.event) }, 200);
    },
  );

  const choosing = { params: ProjectParam, query: OrgQuery, body: takes(DeadLetterChoice) };

  api.openapi(
    {
      method: "post",
      path: "/v1/projects/{project}/dead-letters/replay",
      ...needs("developer", "Deliver dead letters again"),
      request: choosing,
      responses: { 200: gives(Replayed), ...OR_AN_ERROR },
    },
    async (c) => {
      const choice = c.req.valid("json");
      const result = await replay(parts, { ...choice, ...(await ownerOf(store, c)) }, systemClock.now());
      if (choice.id && result.replayed === 0) throw noSuchDeadLetter(choice.id);
      return c.json(result, 200);
    },
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/projects/{project}/dead-letters/delete",
      ...needs("developer", "Delete dead letters"),
      request: choosing,
      responses: { 200: gives(Deleted), ...OR_AN_ERROR },
    },
    async (c) => {
      const choice = c.req.valid("json");
      const deleted = await store.deadLetters.delete({ ...choice, ...(await ownerOf(store, c)) });
      if (choice.id && deleted === 0) throw noSuchDeadLetter(choice.id);
      return c.json({ deleted }, 200);
    },
  );
}

function noSuchDeadLetter(id: string): LoamsError {
  return new LoamsError(
    "NOT_FOUND",
    `The project has no dead letter ${id}; \`loams events dead\` lists them`,
  );
}
