import type { ColumnDefinitionBuilder } from "kysely";

export type Rule = (column: ColumnDefinitionBuilder) => ColumnDefinitionBuilder;

export const required: Rule = (column) => column.notNull();
export const key: Rule = (column) => column.notNull().primaryKey();
export const unique: Rule = (column) => column.notNull().unique();
export const partOf =
  (owner: string): Rule =>
  (column) =>
    column.notNull().references(owner).onDelete("cascade");
