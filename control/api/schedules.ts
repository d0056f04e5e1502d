import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import { ENVIRONMENTS, Environment, Name } from "../../model/names.ts";
import { unknown } from "../../model/problems.ts";
import { Execution } from "../../model/typed/execution.ts";
import { ScheduleStatus } from "../../model/typed/schedule.ts";
import { ownerOf } from "./access.ts";
import { gives, needs, OR_AN_ERROR, OrgQuery, ProjectParam } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";

export function scheduleRoutes(api: Api, { store, sites, scheduler }: ApiParts): void {
  api.openapi(
    {
      method: "get",
      path: "/v1/projects/{project}/schedules",
      ...needs("viewer", "List the active deployments' schedules, with their next and their latest ticks"),
      request: { params: ProjectParam, query: OrgQuery.extend({ environment: Environment.optional() }) },
      responses: { 200: gives(z.array(ScheduleStatus)), ...OR_AN_ERROR },
    },
    async (c) => {
      const owner = await ownerOf(store, c);
      const only = c.req.valid("query").environment;
      const statuses: ScheduleStatus[] = [];
      for (const environment of only ? [only] : ENVIRONMENTS) {
        const site = sites.find({ ...owner, environment });
        if (!site) continue;
        for (const [name, { function: fn, cron, timezone }] of site.schedules) {
          const ticks = await store.schedules.ticksOf(site, name, Date.now());
          const at = await store.schedules.nextOf(site, name);
          const failed = ticks.filter(({ state }) => state === "failed" || state === "interrupted").length;
          const next_at = at === undefined ? null : new Date(at).toISOString();
          statuses.push({ name, environment, function: fn, cron, timezone, next_at, failed, ticks });
        }
      }
      return c.json(statuses, 200);
    },
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/projects/{project}/schedules/{schedule}/ticks",
      ...needs("developer", "Run a schedule now, and wait for its end"),
      request: {
        params: ProjectParam.extend({ schedule: Name }),
        query: OrgQuery.extend({ environment: Environment.default("development") }),
      },
      responses: { 200: gives(Execution), ...OR_AN_ERROR },
    },
    async (c) => {
      const [{ schedule }, { environment }] = [c.req.valid("param"), c.req.valid("query")];
      const site = sites.find({ ...(await ownerOf(store, c)), environment });
      if (site?.schedules.has(schedule)) return c.json(await scheduler.runNow(site, schedule), 200);
      const known = [...(site?.schedules.keys() ?? [])];
      throw new LoamsError(
        "NOT_FOUND",
        `${schedule}, in ${environment}: ${unknown("schedule", schedule, known)}`,
      );
    },
  );
}
