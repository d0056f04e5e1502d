import type { Kysely } from "kysely";
import { key, partOf, required } from "./columns.ts";

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable("data_keys")
    .addColumn("number", "integer", key)
    .addColumn("wrapped", "text", required)
    .addColumn("is_used", "integer", required)
    .execute();
  await schema
    .createTable("secrets")
    .addColumn("project", "text", partOf("projects.name"))
    .addColumn("environment", "text", required)
    .addColumn("name", "text", required)
    .addColumn("org", "text", required)
    .addColumn("store", "text", required)
    .addColumn("key", "text", required)
    .addColumn("is_link", "integer", required)
    .addColumn("sealed", "text")
    .addColumn("stamp", "text", required)
    .addColumn("updated_at", "text", required)
    .addPrimaryKeyConstraint("secrets_key", ["project", "environment", "name"])
    .execute();
}
