import { z } from "zod";
import { SandboxKeyInfo } from "../../model/api.ts";
import { table } from "../../model/problems.ts";
import { gives, needs, OR_AN_ERROR, takes } from "./describe.ts";
import type { Api, ApiParts } from "./parts.ts";

const Rotation = table({
  drop_old: z.boolean().default(false).describe("Refuses every token so far, at once"),
});

export function sandboxKeyRoutes(api: Api, { store, rotateSandboxKeys }: ApiParts): void {
  const responses = { 200: gives(z.array(SandboxKeyInfo)), ...OR_AN_ERROR };
  const listed = (): SandboxKeyInfo[] =>
    store.sandboxKeys.list().map(({ id, createdAt, verifiesUntil }) => ({
      id,
      created_at: new Date(createdAt).toISOString(),
      verifies_until: verifiesUntil === undefined ? null : new Date(verifiesUntil).toISOString(),
    }));

  api.openapi(
    {
      method: "get",
      path: "/v1/sandbox-keys",
      ...needs("operator", "List the keys of sandbox tokens, oldest first"),
      responses,
    },
    (c) => c.json(listed(), 200),
  );

  api.openapi(
    {
      method: "post",
      path: "/v1/sandbox-keys/rotate",
      ...needs("operator", "Sign sandbox tokens with a new key"),
      request: { body: takes(Rotation) },
      responses,
    },
    async (c) => {
      await rotateSandboxKeys(c.req.valid("json").drop_old);
      return c.json(listed(), 200);
    },
  );
}
