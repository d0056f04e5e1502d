import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import { CreatedPublishKey, NewPublishKey, PublishKey } from "../../model/events-api.ts";
import { ownerOf } from "./access.ts";
import { gives, needs, OR_AN_ERROR, OrgQuery, ProjectParam, takes } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";

export function publishKeyRoutes(api: Api, { store, servicesUrl }: ApiParts): void {
  api.openapi(
    {
      method: "get",
      path: "/v1/projects/{project}/publish-keys",
      ...needs("admin", "List a project's publish keys"),
      request: { params: ProjectParam, query: OrgQuery },
      responses: { 200: gives(z.array(PublishKey)), ...OR_AN_ERROR },
    },
    async (c) => c.json(await store.publishKeys.list((await ownerOf(store, c)).project), 200),
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/projects/{project}/publish-keys",
      ...needs("admin", "Create a key that can only post events to the services listener"),
      request: { params: ProjectParam, query: OrgQuery, body: takes(NewPublishKey) },
      responses: { 201: gives(CreatedPublishKey), ...OR_AN_ERROR },
    },
    async (c) => {
      const created = await store.publishKeys.create((await ownerOf(store, c)).project, c.req.valid("json"));
      return c.json({ ...created, url: `${servicesUrl}/events` }, 201);
    },
  );

  api.openapi(
    {
      method: "delete",
      path: "/v1/projects/{project}/publish-keys/{id}",
      ...needs("admin", "Revoke a publish key"),
      request: { params: ProjectParam.extend({ id: z.string().max(100) }), query: OrgQuery },
      responses: { 200: gives(PublishKey), ...OR_AN_ERROR },
    },
    async (c) => {
      const revoked = await store.publishKeys.revoke(
        (await ownerOf(store, c)).project,
        c.req.valid("param").id,
      );
      // The id is not repeated: a key itself is easily given here by mistake.
      if (!revoked)
        throw new LoamsError(
          "NOT_FOUND",
          "No publish key has that id; `loams events key list` shows the ids",
        );
      return c.json(revoked, 200);
    },
  );
}
