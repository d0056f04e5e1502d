import type { Kysely } from "kysely";
import { partOf, required } from "./columns.ts";

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  const inSpace = (name: string) =>
    schema
      .createTable(name)
      .addColumn("project", "text", partOf("projects.name"))
      .addColumn("environment", "text", required)
      .addColumn("id", "text", required)
      .addColumn("name", "text")
      .addColumn("state", "text", required)
      .addColumn("created_at", "bigint", required)
      .addPrimaryKeyConstraint(`${name}_key`, ["project", "environment", "id"]);
  const index = (table: string, name: string, ...columns: string[]) =>
    schema.createIndex(`${table}_${name}`).on(table).columns(columns);

  const statements = [
    inSpace("runs")
      .addColumn("ends_at", "bigint", required)
      .addColumn("deployment", "text")
      .addColumn("replays", "integer", required)
      .addColumn("cpu_usec", "bigint", required)
      .addColumn("failure", "text")
      .addColumn("step_cpu", "text", required),
    index("runs", "newest", "project", "environment", "created_at", "id"),
    index("runs", "deployment", "deployment", "ends_at"),
    index("runs", "end", "ends_at"),
    inSpace("promises")
      .addColumn("run", "text", required)
      .addColumn("timeout_at", "bigint", required)
      .addColumn("settled_at", "bigint")
      .addColumn("wake_at", "bigint")
      .addColumn("ready_at", "bigint")
      .addColumn("holder", "text")
      .addColumn("bytes", "integer", required)
      .addColumn("progress", "text", required)
      .addColumn("tags", "text", required)
      .addColumn("value", "text", required)
      .addColumn("param", "text", required),
    index("promises", "run", "project", "environment", "run", "settled_at"),
    index("promises", "wake", "wake_at").where("wake_at", "is not", null),
    index("promises", "ready", "project", "environment", "ready_at").where("ready_at", "is not", null),
    index("promises", "holder", "holder").where("holder", "is not", null),
  ];
  for (const statement of statements) await statement.execute();
}
