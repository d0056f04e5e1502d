import { z } from "zod";
import { Environment, EnvName } from "../../model/names.ts";
import { table } from "../../model/problems.ts";
import { KeyRotated, SecretChange, SecretChanged, SecretInfo } from "../../model/secrets.ts";
import type { Changed } from "../secret-setup.ts";
import { visibleOrg, visibleProject, visibleProjects } from "./access.ts";
import { gives, needs, OR_AN_ERROR, OrgQuery, ProjectParam, takes } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";

const ONE = "/v1/projects/{project}/secrets/{name}";
const params = ProjectParam.extend({ name: EnvName });
const query = OrgQuery.extend({ environment: Environment.default("development") });

/** No route gives a value back. */
export function secretRoutes(api: Api, { store, secretSetup }: ApiParts): void {
  const answerOf = ({ row, warnings }: Changed): z.infer<typeof SecretChanged> =>
    SecretChanged.parse({ ...row, warnings });

  api.openapi(
    {
      method: "get",
      path: "/v1/projects/{project}/secrets",
      ...needs("viewer", "List a project's secrets, without their values"),
      request: { params: ProjectParam, query: OrgQuery.extend({ environment: Environment.optional() }) },
      responses: { 200: gives(z.array(SecretInfo)), ...OR_AN_ERROR },
    },
    async (c) => {
      const { org: asked, environment } = c.req.valid("query");
      const { org, name } = await visibleProject(store, c.var.token, c.req.valid("param").project, asked);
      const rows = await store.secrets.list({ org, project: name, environment });
      return c.json(z.array(SecretInfo).parse(rows), 200);
    },
  );

  api.openapi(
    {
      method: "post",
      path: ONE,
      ...needs("developer", "Set a secret's value, or link it to a key in a store"),
      request: { params, query, body: takes(SecretChange) },
      responses: { 200: gives(SecretChanged), ...OR_AN_ERROR },
    },
    async (c) => {
      const { project, name } = c.req.valid("param");
      const { org: asked, environment } = c.req.valid("query");
      const [known] = await visibleProjects(store, c.var.token, { name: project, org: asked });
      const org = known?.org ?? visibleOrg(store, c.var.token, asked).name;
      const changed = await secretSetup.set({ org, project, environment }, name, c.req.valid("json"));
      return c.json(answerOf(changed), 200);
    },
  );

  api.openapi(
    {
      method: "delete",
      path: ONE,
      ...needs("developer", "Delete a secret; with force, even one that a served function declares"),
      request: { params, query: query.extend({ force: z.stringbool().default(false) }) },
      responses: { 200: gives(SecretChanged), ...OR_AN_ERROR },
    },
    async (c) => {
      const { project, name } = c.req.valid("param");
      const { org: asked, environment, force } = c.req.valid("query");
      const { org } = await visibleProject(store, c.var.token, project, asked);
      return c.json(answerOf(await secretSetup.delete({ org, project, environment }, name, force)), 200);
    },
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/secrets-key/rotation",
      ...needs("operator", "Replace the key that stored secrets are encrypted with"),
      request: {
        body: takes(table({ lost: z.boolean().default(false).describe("Go on without the former key") })),
      },
      responses: { 200: gives(KeyRotated), ...OR_AN_ERROR },
    },
    async (c) => {
      const unreadable = await secretSetup.rotateKey(c.req.valid("json").lost);
      return c.json({ file: store.sealer.file, unreadable }, 200);
    },
  );
}
