import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import { CreatedKey, NewDurableKey, NewPublishKey, ProjectKey } from "../../model/project-key.ts";
import { ownerOf } from "./access.ts";
import { gives, needs, OR_AN_ERROR, OrgQuery, ProjectParam, takes } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";

const KINDS = [
  { purpose: "publish", body: NewPublishKey, use: "post events to", path: "/events", command: "events" },
  {
    purpose: "durable",
    body: NewDurableKey,
    use: "speak Resonate's protocol to",
    path: "",
    command: "durable",
  },
] as const;

export function projectKeyRoutes(api: Api, parts: ApiParts): void {
  for (const kind of KINDS) routesOf(api, parts, kind);
}

function routesOf(api: Api, { store, servicesUrl, durable }: ApiParts, kind: (typeof KINDS)[number]): void {
  const { purpose, body, use, command } = kind;
  const path = `/v1/projects/{project}/${purpose}-keys` as const;

  api.openapi(
    {
      method: "get",
      path,
      ...needs("admin", `List a project's ${purpose} keys`),
      request: { params: ProjectParam, query: OrgQuery },
      responses: { 200: gives(z.array(ProjectKey)), ...OR_AN_ERROR },
    },
    async (c) => c.json(await store.projectKeys.list(purpose, (await ownerOf(store, c)).project), 200),
  );

  api.openapi(
    {
      method: "post",
      path,
      ...needs("admin", `Create a key that can only ${use} the services listener`),
      request: { params: ProjectParam, query: OrgQuery, body: takes(body) },
      responses: { 201: gives(CreatedKey), ...OR_AN_ERROR },
    },
    async (c) => {
      const created = await store.projectKeys.create(
        purpose,
        (await ownerOf(store, c)).project,
        c.req.valid("json"),
      );
      return c.json({ ...created, url: servicesUrl + kind.path }, 201);
    },
  );

  api.openapi(
    {
      method: "delete",
      path: `${path}/{id}`,
      ...needs("admin", `Revoke a ${purpose} key`),
      request: { params: ProjectParam.extend({ id: z.string().max(100) }), query: OrgQuery },
      responses: { 200: gives(ProjectKey), ...OR_AN_ERROR },
    },
    async (c) => {
      const { org, project } = await ownerOf(store, c);
      const revoked = await store.projectKeys.revoke(purpose, project, c.req.valid("param").id);
      // The id is not repeated: a key itself is easily given here by mistake.
      if (!revoked)
        throw new LoamsError(
          "NOT_FOUND",
          `No ${purpose} key has that id; \`loams ${command} key list\` shows the ids`,
        );
      durable.review(org);
      return c.json(revoked, 200);
    },
  );
}
