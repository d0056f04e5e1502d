import type { Kysely } from "kysely";
import { partOf, required } from "./columns.ts";

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  const statements = [
    schema
      .createTable("data_usage")
      .addColumn("project", "text", (column) => partOf("projects.name")(column.primaryKey()))
      .addColumn("org", "text", required)
      .addColumn("bytes", "bigint", required),
    schema.createIndex("data_usage_org").on("data_usage").column("org"),
    schema
      .createTable("state")
      .addColumn("project", "text", partOf("projects.name"))
      .addColumn("environment", "text", required)
      .addColumn("function", "text", required)
      .addColumn("store", "text", required)
      .addColumn("key", "text", required)
      .addColumn("etag", "text", required)
      .addColumn("bytes", "integer", required)
      .addColumn("expires_at", "text")
      .addColumn("value", "blob", required)
      .addPrimaryKeyConstraint("state_key", ["project", "environment", "function", "store", "key"]),
    schema.createIndex("state_expiry").on("state").column("expires_at").where("expires_at", "is not", null),
  ];
  for (const statement of statements) await statement.execute();
}
