import { z } from "zod";
import { CreatedToken } from "../../model/api.ts";
import { LoamsError } from "../../model/errors.ts";
import { hasRole, Role, Token } from "../../model/org.ts";
import { table } from "../../model/problems.ts";
import { requireRole, sees, visibleOrg } from "./access.ts";
import { gives, needs, OR_AN_ERROR, OrgQuery, takes } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";

/** The operator's tokens lie in an org, but that org's admins neither see nor revoke them. */
function manages(token: Token, other: Token): boolean {
  return sees(token, other.org) && hasRole(token.role, other.role);
}

export function tokenRoutes(api: Api, { store }: ApiParts): void {
  api.openapi(
    {
      method: "get",
      path: "/v1/whoami",
      ...needs("viewer", "Describe the token in use"),
      responses: { 200: gives(Token), ...OR_AN_ERROR },
    },
    (c) => c.json(c.var.token, 200),
  );

  api.openapi(
    {
      method: "get",
      path: "/v1/tokens",
      ...needs("admin", "List an org's tokens"),
      request: { query: OrgQuery },
      responses: { 200: gives(z.array(Token)), ...OR_AN_ERROR },
    },
    async (c) => {
      const tokens = await store.tokens.list(visibleOrg(store, c.var.token, c.req.valid("query").org).name);
      return c.json(
        tokens.filter((other) => manages(c.var.token, other)),
        200,
      );
    },
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/tokens",
      ...needs("admin", "Create a token with a role no higher than one's own"),
      request: {
        query: OrgQuery,
        body: takes(table({ role: Role, label: z.string().max(200).default("") })),
      },
      responses: { 201: gives(CreatedToken), ...OR_AN_ERROR },
    },
    async (c) => {
      const { role, label } = c.req.valid("json");
      const org = visibleOrg(store, c.var.token, c.req.valid("query").org);
      requireRole(c.var.token, role);
      return c.json(await store.tokens.create(org.name, role, label), 201);
    },
  );

  api.openapi(
    {
      method: "delete",
      path: "/v1/tokens/{id}",
      ...needs("admin", "Revoke a token"),
      request: { params: z.object({ id: z.string().max(100) }) },
      responses: { 200: gives(Token), ...OR_AN_ERROR },
    },
    async (c) => {
      const found = await store.tokens.find(c.req.valid("param").id);
      // The id is not repeated: a token itself is easily given here by mistake.
      if (!found || !manages(c.var.token, found)) {
        throw new LoamsError("NOT_FOUND", "No token has that id; `loams token list` shows the ids");
      }
      return c.json(await store.tokens.revoke(found), 200);
    },
  );
}
