import { sha256 } from "../../model/digest.ts";
import { type Collection, fieldsOf } from "../../model/typed/collection.ts";
import type { Project } from "../project.ts";
import { loadSchema } from "./schema-file.ts";

/** The manifest's collections, each pinned to its schema as that is now. */
export function collectionsOf({ root, manifest }: Project): Record<string, Collection> {
  const entries = Object.entries(manifest.collections ?? {}).map(([name, { schema: file, indexes }]) => {
    const { schema } = loadSchema(root, file, true);
    return [name, { version: sha256(JSON.stringify(schema)), schema, fields: fieldsOf(schema), indexes }];
  });
  return Object.fromEntries(entries);
}
