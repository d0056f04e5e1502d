import {
  AtRevision,
  Workspace,
  WorkspaceDeploy,
  WorkspacePatch,
  WorkspaceSave,
} from "../../model/workspace.ts";
import { activationOf } from "../served.ts";
import { orgToDeployIn, ownerOf } from "./access.ts";
import { gives, needs, OR_AN_ERROR, OrgQuery, ProjectParam, takes } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";

const inProject = { params: ProjectParam, query: OrgQuery };

export function workspaceRoutes(api: Api, parts: ApiParts): void {
  const { store, editor } = parts;

  api.openapi(
    {
      method: "get",
      path: "/v1/projects/{project}/workspace",
      ...needs("developer", "Read the project's files, with the console's edits"),
      request: inProject,
      responses: { 200: gives(Workspace), ...OR_AN_ERROR },
    },
    async (c) => c.json(await editor.read(await ownerOf(store, c)), 200),
  );

  api.openapi(
    {
      method: "patch",
      path: "/v1/projects/{project}/workspace",
      ...needs("developer", "Write or delete files, all or none"),
      request: { ...inProject, body: takes(WorkspacePatch) },
      responses: { 200: gives(Workspace), ...OR_AN_ERROR },
    },
    async (c) => {
      const { project } = c.req.valid("param");
      const org = await orgToDeployIn(store, c.var.token, project, c.req.valid("query").org);
      const saver = { org, project, createdBy: c.var.token.id };
      return c.json(await editor.edit(saver, c.req.valid("json").files), 200);
    },
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/projects/{project}/workspace/versions",
      ...needs("developer", "Build the workspace and save its typed functions"),
      request: { ...inProject, body: takes(AtRevision) },
      responses: { 200: gives(WorkspaceSave), ...OR_AN_ERROR },
    },
    async (c) => {
      const saver = { ...(await ownerOf(store, c)), createdBy: c.var.token.id };
      return c.json(await editor.save(saver, c.req.valid("json").revision, c.req.raw.signal), 200);
    },
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/projects/{project}/workspace/deployments",
      ...needs("developer", "Build the workspace and deploy it to development"),
      request: { ...inProject, body: takes(AtRevision) },
      responses: { 200: gives(WorkspaceDeploy), ...OR_AN_ERROR },
    },
    async (c) => {
      const saver = { ...(await ownerOf(store, c)), createdBy: c.var.token.id };
      const { log, activated } = await editor.deploy(saver, c.req.valid("json").revision, c.req.raw.signal);
      return c.json({ log, activation: activated ? activationOf(activated, parts) : null }, 200);
    },
  );
}
