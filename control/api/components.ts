import { z } from "zod";
import {
  AddedComponent,
  AttachedDaprd,
  COMPONENT_LIMITS,
  Component,
  ComponentKind,
  ComponentStatus,
  NewComponent,
  NewOwnDaprd,
  OwnDaprd,
  OwnDaprdFiles,
  SecretKey,
} from "../../model/components.ts";
import { Environment, Name } from "../../model/names.ts";
import type { Token } from "../../model/org.ts";
import { table } from "../../model/problems.ts";
import { visibleOrg } from "./access.ts";
import { gives, needs, OR_AN_ERROR, OrgQuery, takes } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";

const Keys = z.array(SecretKey).max(COMPONENT_LIMITS.keysPerStore).default([]);

export function componentRoutes(api: Api, { store, components }: ApiParts): void {
  const orgOf = (token: Token, { org }: { org?: string }): string => visibleOrg(store, token, org).name;

  api.openapi(
    {
      method: "get",
      path: "/v1/components",
      ...needs("viewer", "List the org's secret stores, bindings and brokers, without their metadata"),
      request: { query: OrgQuery },
      responses: { 200: gives(z.array(ComponentStatus)), ...OR_AN_ERROR },
    },
    async (c) => c.json(await components.list(orgOf(c.var.token, c.req.valid("query"))), 200),
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/components",
      ...needs("admin", "Add or replace a secret store, a binding or a broker"),
      request: { query: OrgQuery, body: takes(NewComponent) },
      responses: { 200: gives(AddedComponent), ...OR_AN_ERROR },
    },
    async (c) =>
      c.json(await components.add(orgOf(c.var.token, c.req.valid("query")), c.req.valid("json")), 200),
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/components/secret-store/{name}/keys",
      ...needs("admin", "Change which keys of a secret store may be read"),
      request: {
        params: z.object({ name: Name }),
        query: OrgQuery,
        body: takes(table({ allow: Keys, deny: Keys })),
      },
      responses: { 200: gives(ComponentStatus), ...OR_AN_ERROR },
    },
    async (c) => {
      const org = orgOf(c.var.token, c.req.valid("query"));
      return c.json(await components.allow(org, c.req.valid("param").name, c.req.valid("json")), 200);
    },
  );

  api.openapi(
    {
      method: "delete",
      path: "/v1/components/{kind}/{name}",
      ...needs("admin", "Delete a secret store, a binding or a broker"),
      request: {
        params: z.object({ kind: ComponentKind, name: Name }),
        query: OrgQuery.extend({ environment: Environment.optional() }),
      },
      responses: { 200: gives(Component), ...OR_AN_ERROR },
    },
    async (c) => {
      const query = c.req.valid("query");
      const named = { ...c.req.valid("param"), environment: query.environment };
      return c.json(await components.delete(orgOf(c.var.token, query), named), 200);
    },
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/daprd",
      ...needs("admin", "Name a daprd of the org's own, for the components that it adds from now on"),
      request: { query: OrgQuery, body: takes(NewOwnDaprd) },
      responses: { 200: gives(AttachedDaprd), ...OR_AN_ERROR },
    },
    async (c) =>
      c.json(await components.attach(orgOf(c.var.token, c.req.valid("query")), c.req.valid("json")), 200),
  );

  api.openapi(
    {
      method: "get",
      path: "/v1/daprd",
      ...needs("viewer", "The org's own daprd, with its Configuration and Subscriptions as YAML"),
      request: { query: OrgQuery },
      responses: { 200: gives(OwnDaprdFiles), ...OR_AN_ERROR },
    },
    (c) => c.json(components.filesOf(orgOf(c.var.token, c.req.valid("query"))), 200),
  );

  api.openapi(
    {
      method: "delete",
      path: "/v1/daprd",
      ...needs("admin", "Forget the org's own daprd"),
      request: { query: OrgQuery },
      responses: { 200: gives(OwnDaprd), ...OR_AN_ERROR },
    },
    async (c) => c.json(await components.detach(orgOf(c.var.token, c.req.valid("query"))), 200),
  );
}
