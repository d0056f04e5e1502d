import type { Kysely } from "kysely";
import { partOf, required, unique } from "./columns.ts";

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable("components")
    .addColumn("org", "text", partOf("orgs.name"))
    .addColumn("slot", "text", required)
    .addColumn("document", "text", required)
    .addColumn("metadata", "text", required)
    .addPrimaryKeyConstraint("components_key", ["org", "slot"])
    .execute();
  await schema
    .createTable("own_daprds")
    .addColumn("org", "text", (column) => partOf("orgs.name")(column.primaryKey()))
    .addColumn("url", "text", required)
    .addColumn("app_id", "text", required)
    .addColumn("api_token", "text", required)
    .addColumn("app_token_hash", "text", unique)
    .execute();
}
