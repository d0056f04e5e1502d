import { z } from "zod";
import { Activation, Deployment, FailedBuild, type Project } from "../../model/api.ts";
import { LoamsError } from "../../model/errors.ts";
import { ENVIRONMENTS, Environment } from "../../model/names.ts";
import { table } from "../../model/problems.ts";
import { NewDeployment } from "../../model/workspace.ts";
import type { DeploymentRow } from "../../store/deployments.ts";
import type { Activated } from "../activator.ts";
import { noSuchDeployment } from "../not-found.ts";
import { activationOf } from "../served.ts";
import { functionsIn } from "../sites.ts";
import { orgToDeployIn, projectIn } from "./access.ts";
import { gives, needs, OR_AN_ERROR, OrgQuery, ProjectParam, takes } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";

const DeploymentId = z.string().max(100);
const Expected = DeploymentId.optional().describe("Gives 409 unless development still points at it");
const inProject = { params: ProjectParam, query: OrgQuery };

export function deploymentRoutes(api: Api, parts: ApiParts): void {
  const { store, rollout } = parts;
  const described = (activated: Activated): Activation => activationOf(activated, parts);

  api.openapi(
    {
      method: "post",
      path: "/v1/projects/{project}/deployments",
      ...needs("developer", "Deploy a snapshot to development"),
      request: { ...inProject, body: takes(NewDeployment) },
      responses: { 201: gives(Activation), ...OR_AN_ERROR },
    },
    async (c) => {
      const { project } = c.req.valid("param");
      const { snapshot, build_log: buildLog, ...origin } = c.req.valid("json");
      if (snapshot.project !== project)
        throw new LoamsError("VALIDATION_ERROR", "The snapshot is of another project");
      const org = await orgToDeployIn(store, c.var.token, project, c.req.valid("query").org);
      const deployment = { org, project, buildLog, createdBy: c.var.token.id };
      return c.json(described(await rollout.deploy(deployment, snapshot, origin)), 201);
    },
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/projects/{project}/failed-builds",
      ...needs("developer", "Record a build that failed, with its log"),
      request: { ...inProject, body: takes(FailedBuild) },
      responses: { 201: gives(z.object({ id: z.string() })), ...OR_AN_ERROR },
    },
    async (c) => {
      const { project } = c.req.valid("param");
      const org = await orgToDeployIn(store, c.var.token, project, c.req.valid("query").org);
      const buildLog = c.req.valid("json").build_log;
      return c.json(
        { id: await rollout.recordFailure({ org, project, buildLog, createdBy: c.var.token.id }) },
        201,
      );
    },
  );

  api.openapi(
    {
      method: "get",
      path: "/v1/projects/{project}/deployments",
      ...needs("viewer", "List the kept deployments, newest first"),
      request: inProject,
      responses: { 200: gives(z.array(Deployment)), ...OR_AN_ERROR },
    },
    async (c) => {
      const project = await projectIn(store, c);
      const rows = await store.deployments.list(project.name);
      const releases = await store.deployments.history(project.name, "production");
      return c.json(
        rows.map((row) => deploymentOf(project, row, releases)),
        200,
      );
    },
  );

  api.openapi(
    {
      method: "get",
      path: "/v1/projects/{project}/deployments/{id}",
      ...needs("viewer", "Read a deployment"),
      request: { params: ProjectParam.extend({ id: DeploymentId }), query: OrgQuery },
      responses: { 200: gives(Deployment), ...OR_AN_ERROR },
    },
    async (c) => {
      const { project: name, id } = c.req.valid("param");
      const project = await projectIn(store, c);
      const row = await store.deployments.find(name, id);
      if (!row) throw noSuchDeployment(name, id);
      return c.json(deploymentOf(project, row, await store.deployments.history(name, "production")), 200);
    },
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/projects/{project}/release",
      ...needs("developer", "Point production at development's deployment"),
      request: { ...inProject, query: OrgQuery.extend({ deployment: Expected }) },
      responses: { 200: gives(Activation), ...OR_AN_ERROR },
    },
    async (c) => {
      const project = await projectIn(store, c);
      return c.json(described(await rollout.release(project, c.req.valid("query").deployment)), 200);
    },
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/projects/{project}/rollback",
      ...needs("developer", "Point an environment at an earlier deployment"),
      request: {
        ...inProject,
        body: takes(table({ environment: Environment.default("production"), to: DeploymentId.optional() })),
      },
      responses: { 200: gives(Activation), ...OR_AN_ERROR },
    },
    async (c) => {
      const project = await projectIn(store, c);
      const { environment, to } = c.req.valid("json");
      return c.json(described(await rollout.rollback(project, environment, to)), 200);
    },
  );
}

function deploymentOf(project: Project, row: DeploymentRow, releases: string[]): Deployment {
  const { id, number, status, created_at, created_by, build_log } = row;
  const active_in = ENVIRONMENTS.filter((environment) => project[environment] === id);
  const functions = functionsIn(row).map(({ name, version }) => ({ name, version }));
  return {
    id,
    number,
    project: project.name,
    status,
    active_in,
    released: releases.includes(id),
    functions,
    created_at,
    created_by,
    build_log,
  };
}
