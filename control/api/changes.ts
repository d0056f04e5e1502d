import { z } from "zod";
import { Change } from "../../model/changes.ts";
import { LoamsError } from "../../model/errors.ts";
import { hasRole } from "../../model/org.ts";
import type { Snapshot } from "../../model/snapshot.ts";
import { snapshotOf } from "../../store/deployments.ts";
import { changesBetween } from "../changes.ts";
import { noSuchDeployment } from "../not-found.ts";
import { projectIn } from "./access.ts";
import { gives, needs, OR_AN_ERROR, OrgQuery, ProjectParam } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";

const DeploymentId = z.string().max(100);

export function changeRoutes(api: Api, { store }: ApiParts): void {
  async function snapshotIn(project: string, id: string): Promise<Snapshot> {
    const row = await store.deployments.find(project, id);
    if (!row) throw noSuchDeployment(project, id);
    if (row.status === "failed")
      throw new LoamsError("CONFLICT", `Deployment ${id} failed, so it holds nothing to compare`);
    return snapshotOf(row);
  }

  api.openapi(
    {
      method: "get",
      path: "/v1/projects/{project}/deployments/{id}/changes",
      ...needs(
        "viewer",
        "How a deployment differs from another. Vars, schedules' inputs and SQL need the role `developer`",
      ),
      request: {
        params: ProjectParam.extend({ id: DeploymentId }),
        query: OrgQuery.extend({
          from: DeploymentId.optional().describe("The deployment to compare with; without it, all is new"),
        }),
      },
      responses: { 200: gives(z.object({ changes: z.array(Change) })), ...OR_AN_ERROR },
    },
    async (c) => {
      const { name } = await projectIn(store, c);
      const { from } = c.req.valid("query");
      const after = await snapshotIn(name, c.req.valid("param").id);
      const before = from === undefined ? undefined : await snapshotIn(name, from);
      const showsPrivate = hasRole(c.var.token.role, "developer");
      return c.json({ changes: changesBetween(before, after, { showsPrivate }) }, 200);
    },
  );
}
