import type { Kysely } from "kysely";
import { key, required } from "./columns.ts";

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .alterTable("projects")
    .addColumn("id", "text", (column) => required(column).defaultTo(""))
    .execute();
  await schema
    .createTable("sandbox_keys")
    .addColumn("id", "integer", key)
    .addColumn("sealed", "text", required)
    .addColumn("created_at", "text", required)
    .execute();
}
