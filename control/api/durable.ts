import type { Context } from "hono";
import { z } from "zod";
import {
  NewRun,
  Run,
  RunQuery,
  Settlement,
  SHOWN_STATE,
  Standing,
  WholeRun,
} from "../../model/durable-api.ts";
import { Environment } from "../../model/names.ts";
import { PromiseId } from "../../model/resonate.ts";
import type { Placement } from "../../model/revision.ts";
import { type ApiEnv, ownerOf } from "./access.ts";
import { gives, needs, OR_AN_ERROR, OrgQuery, ProjectParam, takes } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";

const InEnvironment = OrgQuery.extend({ environment: Environment.default("development") });

/** An id is any text, such as "..", so it is never a segment of a path. */
export function durableRoutes(api: Api, { store, durable: { runs } }: ApiParts): void {
  const placementOf = async (
    c: Context<ApiEnv>,
    { environment }: z.infer<typeof InEnvironment>,
  ): Promise<Placement> => ({
    ...(await ownerOf(store, c)),
    environment,
  });

  api.openapi(
    {
      method: "get",
      path: "/v1/projects/{project}/durable/runs",
      ...needs("viewer", "List a page of durable runs, newest first"),
      request: { params: ProjectParam, query: RunQuery.extend(InEnvironment.shape) },
      responses: { 200: gives(z.array(Run)), ...OR_AN_ERROR },
    },
    async (c) => {
      const query = c.req.valid("query");
      return c.json(await runs.list(await placementOf(c, query), query), 200);
    },
  );

  api.openapi(
    {
      method: "get",
      path: "/v1/projects/{project}/durable/run",
      ...needs("viewer", "Show a durable run with its steps. Their values need the role `developer`"),
      request: { params: ProjectParam, query: InEnvironment.extend({ id: PromiseId }) },
      responses: { 200: gives(WholeRun), ...OR_AN_ERROR },
    },
    async (c) => {
      const query = c.req.valid("query");
      const run = await runs.show(await placementOf(c, query), query.id);
      if (c.var.token.role === "viewer") for (const step of run.steps) delete step.value;
      return c.json(run, 200);
    },
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/projects/{project}/durable/runs",
      ...needs("developer", "Start a durable run, unless its id is taken"),
      request: { params: ProjectParam, query: InEnvironment, body: takes(NewRun) },
      responses: { 200: gives(Standing), ...OR_AN_ERROR },
    },
    async (c) => {
      const { id, state } = await runs.start(await placementOf(c, c.req.valid("query")), c.req.valid("json"));
      return c.json({ id, state: SHOWN_STATE[state] }, 200);
    },
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/projects/{project}/durable/settlements",
      ...needs("developer", "Resolve or reject a promise that a run waits for, or cancel a run"),
      request: { params: ProjectParam, query: InEnvironment, body: takes(Settlement) },
      responses: { 200: gives(Standing), ...OR_AN_ERROR },
    },
    async (c) => {
      const { id, state } = await runs.settle(
        await placementOf(c, c.req.valid("query")),
        c.req.valid("json"),
      );
      return c.json({ id, state: SHOWN_STATE[state] }, 200);
    },
  );
}
