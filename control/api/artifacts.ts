import { z } from "zod";
import { Digests } from "../../model/api.ts";
import { Digest } from "../../model/names.ts";
import { visibleOrg } from "./access.ts";
import { gives, needs, OR_AN_ERROR, OrgQuery, takes } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";
import { Uploads } from "./uploads.ts";

export function artifactRoutes(api: Api, { store, dataFolder }: ApiParts): void {
  const uploads = new Uploads(dataFolder, store.fullDisk);

  api.openapi(
    {
      method: "post",
      path: "/v1/artifacts/missing",
      ...needs("developer", "Ask which artifacts still have to be uploaded"),
      request: { query: OrgQuery, body: takes(Digests) },
      responses: { 200: gives(Digests), ...OR_AN_ERROR },
    },
    async (c) => {
      const org = visibleOrg(store, c.var.token, c.req.valid("query").org);
      return c.json({ digests: await store.artifacts.missing(org.name, c.req.valid("json").digests) }, 200);
    },
  );

  api.openapi(
    {
      method: "put",
      path: "/v1/artifacts/{digest}",
      ...needs("developer", "Upload an artifact"),
      request: {
        params: z.object({ digest: Digest }),
        query: OrgQuery,
        body: { content: { "application/zip": { schema: { type: "string", format: "binary" } } } },
      },
      responses: { 200: gives(z.object({ digest: Digest })), ...OR_AN_ERROR },
    },
    async (c) => {
      const { digest } = c.req.valid("param");
      const org = visibleOrg(store, c.var.token, c.req.valid("query").org);
      await uploads.receive(org.name, c.env.incoming, (bytes) => store.artifacts.put(org, digest, bytes));
      return c.json({ digest }, 200);
    },
  );
}
