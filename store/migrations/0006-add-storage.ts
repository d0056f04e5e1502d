import type { Kysely } from "kysely";
import { key, partOf, required } from "./columns.ts";

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  const statements = [
    schema
      .createTable("entries")
      .addColumn("project", "text", partOf("projects.name"))
      .addColumn("org", "text", required)
      .addColumn("environment", "text", required)
      .addColumn("kind", "text", required)
      .addColumn("store", "text", required)
      .addColumn("key", "blob", required)
      .addColumn("id", "text", required)
      .addColumn("size", "bigint", required)
      .addColumn("bytes", "integer", required)
      .addColumn("expires_at", "text")
      .addColumn("details", "text", required)
      .addColumn("value", "blob")
      .addPrimaryKeyConstraint("entries_key", ["project", "org", "environment", "kind", "store", "key"]),
    schema
      .createIndex("entries_expiry")
      .on("entries")
      .column("expires_at")
      .where("expires_at", "is not", null),
    schema
      .createTable("blobs")
      .addColumn("id", "text", key)
      .addColumn("project", "text", (column) => column.references("projects.name").onDelete("set null"))
      .addColumn("entry", "text")
      .addColumn("position", "integer", required)
      .addColumn("size", "bigint", required)
      .addColumn("etag", "text", required),
    schema.createIndex("blobs_entry").on("blobs").columns(["entry", "position"]),
    schema.createIndex("blobs_project").on("blobs").column("project"),
  ];
  for (const statement of statements) await statement.execute();
}
