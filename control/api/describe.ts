/** The parts that route descriptions share. */
import type { MiddlewareHandler } from "hono";
import { z } from "zod";
import { ErrorBody } from "../../model/api.ts";
import { Name } from "../../model/names.ts";
import type { Role } from "../../model/org.ts";
import { type ApiEnv, requireRole } from "./access.ts";

type Json<Schema> = { content: { "application/json": { schema: Schema } } };

export const OrgParam = z.object({ org: Name });
export const ProjectParam = z.object({ project: Name });
export const OrgQuery = z.object({
  org: Name.optional().describe("The org to act in; by default the token's own"),
});

/** Documents the role that a route needs, and enforces it before the request is read. */
export function needs(
  role: Role,
  summary: string,
): { summary: string; description: string; middleware: MiddlewareHandler<ApiEnv> } {
  return {
    summary,
    description: `Needs the role \`${role}\`.`,
    middleware: (c, next) => {
      requireRole(c.var.token, role);
      return next();
    },
  };
}

export function takes<Schema extends z.ZodType>(schema: Schema): Json<Schema> & { required: true } {
  return { required: true, content: { "application/json": { schema } } };
}

export function gives<Schema extends z.ZodType>(schema: Schema): Json<Schema> & { description: string } {
  return { description: "Success", content: { "application/json": { schema } } };
}

export const OR_AN_ERROR = { default: { ...gives(ErrorBody), description: "An error" } };
