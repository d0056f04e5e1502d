import type { Kysely } from "kysely";
import { key, partOf, required, unique } from "./columns.ts";

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  const statements = [
    schema
      .createTable("orgs")
      .addColumn("name", "text", key)
      .addColumn("suspended", "integer", required)
      .addColumn("policy", "text", required)
      .addColumn("created_at", "text", required),
    schema
      .createTable("tokens")
      .addColumn("id", "text", key)
      .addColumn("org", "text", partOf("orgs.name"))
      .addColumn("role", "text", required)
      .addColumn("label", "text", required)
      .addColumn("hash", "text", unique)
      .addColumn("created_at", "text", required)
      .addColumn("revoked_at", "text"),
    schema
      .createTable("projects")
      .addColumn("name", "text", key)
      .addColumn("host_name", "text", unique)
      .addColumn("org", "text", partOf("orgs.name")),
    schema
      .createTable("artifacts")
      .addColumn("org", "text", partOf("orgs.name"))
      .addColumn("digest", "text", required)
      .addColumn("bytes", "integer", required)
      .addColumn("wanted_at", "text", required)
      .addPrimaryKeyConstraint("artifacts_key", ["org", "digest"]),
    schema
      .createTable("deployments")
      .addColumn("id", "text", key)
      .addColumn("project", "text", partOf("projects.name"))
      .addColumn("number", "integer", required)
      .addColumn("status", "text", required)
      .addColumn("snapshot", "text")
      .addColumn("build_log", "text", required)
      .addColumn("created_at", "text", required)
      .addColumn("created_by", "text", required)
      .addUniqueConstraint("deployments_order", ["project", "number"]),
    schema
      .createTable("deployment_artifacts")
      .addColumn("deployment", "text", partOf("deployments.id"))
      .addColumn("org", "text", required)
      .addColumn("digest", "text", required)
      .addPrimaryKeyConstraint("deployment_artifacts_key", ["deployment", "digest"])
      .addForeignKeyConstraint("deployment_artifacts_artifact", ["org", "digest"], "artifacts", [
        "org",
        "digest",
      ]),
    schema.createIndex("deployment_artifacts_use").on("deployment_artifacts").columns(["org", "digest"]),
    schema
      .createTable("activations")
      .addColumn("project", "text", partOf("projects.name"))
      .addColumn("environment", "text", required)
      .addColumn("position", "integer", required)
      .addColumn("deployment", "text", partOf("deployments.id"))
      .addPrimaryKeyConstraint("activations_key", ["project", "environment", "position"]),
    schema
      .createTable("logs")
      .addColumn("id", "integer", (column) => column.primaryKey().autoIncrement())
      .addColumn("org", "text", required)
      .addColumn("project", "text", required)
      .addColumn("time", "text", required)
      .addColumn("environment", "text", required)
      .addColumn("function", "text", required)
      .addColumn("version", "text", required)
      .addColumn("invocation_id", "text")
      .addColumn("level", "text", required)
      .addColumn("message", "text", required),
    schema.createIndex("logs_order").on("logs").columns(["org", "project", "id"]),
  ];
  for (const statement of statements) await statement.execute();
}
