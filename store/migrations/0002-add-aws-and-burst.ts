import type { Kysely } from "kysely";
import { partOf, type Rule, required, unique } from "./columns.ts";

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  const ofOrg: Rule = (column) => partOf("orgs.name")(column.primaryKey());
  await schema
    .createTable("aws_accounts")
    .addColumn("org", "text", ofOrg)
    .addColumn("prefix", "text", unique)
    .addColumn("external_id", "text", unique)
    .addColumn("attachment", "text")
    .execute();
  await schema
    .createTable("burst_spending")
    .addColumn("org", "text", ofOrg)
    .addColumn("day", "text", required)
    .addColumn("mb_ms", "double precision", required)
    .execute();
}
