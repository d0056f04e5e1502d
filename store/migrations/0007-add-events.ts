import type { Kysely } from "kysely";
import { key, partOf, required, unique } from "./columns.ts";

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  const statements = [
    schema
      .createTable("events")
      .addColumn("id", "text", key)
      .addColumn("project", "text", partOf("projects.name"))
      .addColumn("bytes", "integer", required)
      .addColumn("attributes", "text", required)
      .addColumn("data", "blob"),
    schema.createIndex("events_project").on("events").column("project"),
    schema
      .createTable("deliveries")
      .addColumn("id", "text", key)
      .addColumn("event", "text", partOf("events.id"))
      .addColumn("org", "text", required)
      .addColumn("project", "text", required)
      .addColumn("environment", "text", required)
      .addColumn("function", "text", required)
      .addColumn("topic", "text", required)
      .addColumn("state", "text", required)
      .addColumn("due_at", "text", required)
      .addColumn("attempts", "integer", required)
      .addColumn("error", "text")
      .addColumn("invocation_id", "text"),
    schema.createIndex("deliveries_event").on("deliveries").column("event"),
    schema
      .createIndex("deliveries_due")
      .on("deliveries")
      .columns(["org", "project", "environment", "function", "topic", "state", "due_at", "id"]),
    schema.createIndex("deliveries_state").on("deliveries").columns(["state", "due_at"]),
    schema.createIndex("deliveries_project").on("deliveries").columns(["project", "state", "id"]),
    schema
      .createTable("seen_events")
      .addColumn("hash", "text", key)
      .addColumn("project", "text", partOf("projects.name"))
      .addColumn("expires_at", "text", required),
    schema.createIndex("seen_events_project").on("seen_events").column("project"),
    schema.createIndex("seen_events_expiry").on("seen_events").column("expires_at"),
    schema
      .createTable("project_keys")
      .addColumn("id", "text", key)
      .addColumn("project", "text", partOf("projects.name"))
      .addColumn("purpose", "text", required)
      .addColumn("environment", "text", required)
      .addColumn("topics", "text")
      .addColumn("label", "text", required)
      .addColumn("hash", "text", unique)
      .addColumn("created_at", "text", required),
    schema.createIndex("project_keys_project").on("project_keys").column("project"),
  ];
  for (const statement of statements) await statement.execute();
}
