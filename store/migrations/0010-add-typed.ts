import type { CreateTableBuilder, Kysely } from "kysely";
import { key, partOf, required } from "./columns.ts";

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  const table = (name: string, ...texts: string[]) =>
    texts.reduce<CreateTableBuilder<string, string>>(
      (it, column) => it.addColumn(column, "text", required),
      schema.createTable(name),
    );
  const ofProject = (name: string, ...texts: string[]) =>
    table(name, ...texts).addColumn("project", "text", partOf("projects.name"));
  const index = (table: string, name: string, ...columns: string[]) =>
    schema.createIndex(`${table}_${name}`).on(table).columns(columns);

  const statements = [
    ofProject("drafts", "snapshot").addPrimaryKeyConstraint("drafts_key", ["project"]),
    ofProject("function_versions", "function", "org", "digest", "definition", "created_at", "created_by")
      .addColumn("number", "integer", required)
      .addPrimaryKeyConstraint("function_versions_key", ["project", "function", "number"]),
    index("function_versions", "artifact", "org", "digest"),
    ofProject(
      "query_approvals",
      "digest",
      "name",
      "query",
      "approved_by",
      "approved_at",
    ).addPrimaryKeyConstraint("query_approvals_key", ["project", "digest"]),

    ofProject("schedules", "environment", "name", "rule")
      .addColumn("next_at", "bigint", required)
      .addPrimaryKeyConstraint("schedules_key", ["project", "environment", "name"]),
    ofProject("ticks", "environment", "schedule", "state", "deployment")
      .addColumn("id", "text", key)
      .addColumn("due_at", "bigint", required)
      .addColumn("is_manual", "integer", required)
      .addColumn("count", "integer", required)
      .addColumn("held_until", "bigint")
      .addColumn("error", "text"),
    index("ticks", "schedule", "project", "environment", "schedule", "id"),
    table("webhook_receipts").addColumn("digest", "text", key).addColumn("expires_at", "bigint", required),
    index("webhook_receipts", "expiry", "expires_at"),

    ofProject(
      "records",
      "environment",
      "collection",
      "tenant",
      "id",
      "schema_version",
      "created_at",
      "updated_at",
    )
      .addColumn("revision", "integer", required)
      .addColumn("bytes", "integer", required)
      .addColumn("data", "text", required)
      .addPrimaryKeyConstraint("records_key", ["project", "environment", "collection", "tenant", "id"]),
    ofProject("record_indexes", "environment", "collection", "fields")
      .addColumn("id", "text", key)
      .addColumn("is_ready", "integer", required)
      .addColumn("dropped_at", "bigint"),
    index("record_indexes", "collection", "project", "environment", "collection"),
    ofProject("record_keys", "index_id", "tenant", "id")
      .addColumn("key", "blob", required)
      .addColumn("bytes", "integer", required)
      .addPrimaryKeyConstraint("record_keys_key", ["project", "index_id", "tenant", "key"]),

    table("executions", "org", "project", "environment", "function", "source", "status", "correlation_id")
      .addColumn("id", "text", key)
      .addColumn("root_id", "text")
      .addColumn("endpoint", "text")
      .addColumn("schedule", "text")
      .addColumn("tenant", "text")
      .addColumn("details", "text", required),
    index("executions", "org", "org", "id"),
    index("executions", "project", "org", "project", "id"),
    index("executions", "root", "root_id").where("root_id", "is not", null),
    table("audit", "org", "kind", "actor", "action")
      .addColumn("id", "text", key)
      .addColumn("project", "text")
      .addColumn("bytes", "integer", required)
      .addColumn("details", "text", required),
    index("audit", "org", "org", "id"),
    index("audit", "kind", "org", "kind", "id"),
  ];
  for (const statement of statements) await statement.execute();
}
