import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import { Digest, ENVIRONMENTS } from "../../model/names.ts";
import { digestOf, type NamedQuery, QueryStatus } from "../../model/typed/query.ts";
import { ownerOf } from "./access.ts";
import { gives, needs, OR_AN_ERROR, OrgQuery, ProjectParam } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";

export function queryRoutes(api: Api, { store, sites }: ApiParts): void {
  async function statusesOf(owner: { org: string; project: string }): Promise<QueryStatus[]> {
    const approvals = await store.approvals.list(owner.project);
    const places: [QueryStatus["in"][number], Iterable<[string, NamedQuery]>][] = [
      ["saved", Object.entries((await store.drafts.find(owner.project))?.queries ?? {})],
    ];
    for (const environment of ENVIRONMENTS)
      places.push([environment, sites.find({ ...owner, environment })?.queries ?? []]);
    const statuses = new Map<string, QueryStatus>();
    for (const [place, queries] of places) {
      for (const [name, query] of queries) {
        const digest = digestOf(query);
        const { approved_by = null, approved_at = null } = approvals.find((it) => it.digest === digest) ?? {};
        const places = [...(statuses.get(name + digest)?.in ?? []), place];
        statuses.set(name + digest, { name, ...query, digest, in: places, approved_by, approved_at });
      }
    }
    // A rollback or a later deploy may bring such a text back, so its approval must stay in sight.
    for (const { name, query, digest, approved_by, approved_at } of approvals)
      if (!statuses.has(name + digest))
        statuses.set(name + digest, { name, ...query, digest, in: [], approved_by, approved_at });
    return [...statuses.values()];
  }

  const approval = {
    path: "/v1/projects/{project}/queries/{digest}/approval",
    request: { params: ProjectParam.extend({ digest: Digest }), query: OrgQuery },
    responses: { 200: gives(z.object({ digest: Digest })), ...OR_AN_ERROR },
  } as const;

  api.openapi(
    {
      method: "get",
      path: "/v1/projects/{project}/queries",
      ...needs("viewer", "List the named queries that are saved, deployed or approved"),
      request: { params: ProjectParam, query: OrgQuery },
      responses: { 200: gives(z.array(QueryStatus)), ...OR_AN_ERROR },
    },
    async (c) => c.json(await statusesOf(await ownerOf(store, c)), 200),
  );

  api.openapi(
    { method: "post", ...needs("admin", "Let this very text of a query run"), ...approval },
    async (c) => {
      const [owner, { digest }] = [await ownerOf(store, c), c.req.valid("param")];
      const query = (await statusesOf(owner)).find((it) => it.digest === digest);
      if (!query) throw new LoamsError("NOT_FOUND", "No query that is saved or deployed has this digest");
      for (const environment of ENVIRONMENTS) {
        const functions = sites.find({ ...owner, environment })?.functions ?? [];
        const reader = functions.find(({ revision }) => revision.secrets?.includes(query.database));
        if (reader)
          throw new LoamsError(
            "CONFLICT",
            `${reader.revision.function} reads ${query.database} in ${environment}, and so needs no review to use that database; take it out of the function's secrets first`,
          );
      }
      const { project } = owner;
      const { name, database, sql, params, writes } = query;
      const approved_at = new Date().toISOString();
      await store.approvals.add({
        project,
        digest,
        name,
        query: { database, sql, params, writes },
        approved_by: c.var.token.id,
        approved_at,
      });
      return c.json({ digest }, 200);
    },
  );

  api.openapi({ method: "delete", ...needs("admin", "Let it run no longer"), ...approval }, async (c) => {
    const { digest } = c.req.valid("param");
    await store.approvals.delete((await ownerOf(store, c)).project, digest);
    return c.json({ digest }, 200);
  });
}
