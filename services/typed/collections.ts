/** `ctx.collection(name)`, as the execution's own deployment defines that collection. */
import { z } from "zod";
import { tooLarge } from "../../model/body.ts";
import { LoamsError } from "../../model/errors.ts";
import { isObject } from "../../model/json.ts";
import { LIMITS } from "../../model/limits.ts";
import { table } from "../../model/problems.ts";
import { orderOf } from "../../model/typed/collection.ts";
import { newId } from "../../model/typed/execution.ts";
import { filterOf, isStorable } from "../../model/typed/filter.ts";
import type { Capability } from "../../model/typed/protocol.ts";
import type { RecordRow } from "../../store/collections/records.ts";
import type { Store } from "../../store/store.ts";
import { type Serve, taking, type Use } from "./use.ts";

const name = z.string().max(128);
const id = z
  .string()
  .min(1)
  .max(LIMITS.recordIdLength)
  .refine(isStorable, "must be Unicode text with no NUL");
const revision = z.int().min(0);
const where = z.unknown().optional();

const Query = table({
  name,
  where,
  orderBy: z.array(z.string().max(256)).max(LIMITS.orderFields).default([]),
  limit: z.int().min(1).max(LIMITS.recordsPerPage).default(100),
  cursor: z.string().nullish(),
});

export function collectionCapabilities({
  records,
  searches,
}: Pick<Store, "records" | "searches">): Record<Extract<Capability, `collections.${string}`>, Serve> {
  return {
    "collections.get": taking(table({ name, id }), async (use, request) => {
      const record = await records.get((await open(use, request.name, "read")).space, request.id);
      return record && jsonOf(record);
    }),
    "collections.write": taking(
      table({ name, id: id.optional(), data: z.unknown(), revision }),
      async (use, request) => {
        const { org, space, collection } = await open(use, request.name, "write");
        const change = {
          id: request.id ?? newId(),
          revision: request.revision,
          schemaVersion: collection.version,
        };
        return jsonOf(await records.write(org, space, { ...change, data: dataOf(request.data) }, new Date()));
      },
    ),
    "collections.delete": taking(table({ name, id, revision: revision.optional() }), async (use, request) =>
      String(
        await records.delete((await open(use, request.name, "write")).space, request.id, request.revision),
      ),
    ),
    "collections.query": taking(Query, async (use, { name, where, orderBy, limit, cursor }) => {
      const { space, collection } = await open(use, name, "read");
      const order = orderOf(collection, orderBy);
      if (typeof order === "string") throw new LoamsError("VALIDATION_ERROR", `orderBy: ${order}`);
      const search = {
        space,
        collection,
        filter: filterOf(collection, where),
        deadline: use.execution.deadline,
        hold: use.hold,
      };
      const page = await searches.query(search, { order, limit, cursor: cursor ?? undefined });
      return `{"records":[${page.records.map(jsonOf)}],"cursor":${JSON.stringify(page.cursor)}}`;
    }),
    "collections.count": taking(table({ name, where }), async (use, request) => {
      const { space, collection } = await open(use, request.name, "read");
      const filter = filterOf(collection, request.where);
      return String(await searches.count({ space, collection, filter, deadline: use.execution.deadline }));
    }),
  };
}

async function open(use: Use, name: string, access: "read" | "write") {
  const { site, caller } = use.execution;
  const org = await use.require(`collection.${access}`, name);
  const collection = site.collections.get(name);
  if (!collection)
    throw new LoamsError("NOT_FOUND", `The deployment has no collection ${JSON.stringify(name)}`);
  const { project, environment } = site;
  return {
    org,
    collection,
    space: { org: org.name, project, environment, collection: name, tenant: caller.tenant ?? "" },
  };
}

function dataOf(data: unknown): string {
  if (!isObject(data)) throw new LoamsError("VALIDATION_ERROR", "A record's data must be an object");
  const json = JSON.stringify(data, (key, value) => {
    if (isStorable(key) && (typeof value !== "string" || isStorable(value))) return value;
    throw new LoamsError("VALIDATION_ERROR", "A record's texts must be Unicode with no NUL");
  });
  if (Buffer.byteLength(json) > LIMITS.recordBytes) throw tooLarge("The record", LIMITS.recordBytes);
  return json;
}

function jsonOf({ id, revision, schema_version, created_at, updated_at, data }: RecordRow): string {
  const head = { id, revision, schemaVersion: schema_version, createdAt: created_at, updatedAt: updated_at };
  return `${JSON.stringify(head).slice(0, -1)},"data":${data}}`;
}
