/** Dapr's state API over HTTP. */
import { Hono } from "hono";
import { z } from "zod";
import { LoamsError } from "../../model/errors.ts";
import { jsonOf } from "../../model/json.ts";
import { LIMITS } from "../../model/limits.ts";
import { parseJsonAs } from "../../model/problems.ts";
import type { StateChange, StateEntry } from "../../model/state.ts";
import { countedAs, type ServiceContext, type ServiceRoutes, type ServicesEnv } from "../context.ts";
import { changeOf, malformed, type State, TOO_MANY_KEYS } from "./state.ts";

const Metadata = z
  .object({ ttlInSeconds: z.union([z.string(), z.number().transform(String)]).optional() })
  .nullish();
const Item = z.object({
  key: z.string(),
  value: z.unknown().default(null),
  etag: z.string().nullish(),
  metadata: Metadata,
  options: z.object({ concurrency: z.enum(["first-write", "last-write", ""]).nullish() }).nullish(),
});
/** The length is looked at first, so that a long list costs no more than its refusal. */
const listOf = <Entry extends z.ZodType>(entry: Entry) =>
  z
    .custom((list) => !Array.isArray(list) || list.length <= LIMITS.stateKeysAtOnce, TOO_MANY_KEYS)
    .pipe(z.array(entry));

const Save = listOf(Item);
const Bulk = z.object({ keys: listOf(z.string()) });
const Transaction = z.object({
  operations: listOf(z.object({ operation: z.enum(["upsert", "delete"]), request: Item })),
  metadata: Metadata,
});

export function stateRoutes(state: State): ServiceRoutes {
  const routes = new Hono<ServicesEnv>().basePath("/v1.0/state/:store");
  const counted = countedAs("state");

  routes.on(["POST", "PUT"], "/", counted, async (c) => {
    const shared = { ttlInSeconds: c.req.query("metadata.ttlInSeconds") };
    const changes = (await bodyAs(Save, c)).map((item) => changeFor("upsert", item, shared));
    await state.apply(c.var.caller, c.req.param("store"), changes, "ERR_STATE_SAVE");
    return c.body(null, 204);
  });

  routes.on(["POST", "PUT"], "/transaction", counted, async (c) => {
    const { operations, metadata } = await bodyAs(Transaction, c);
    const changes = operations.map(({ operation, request }) => changeFor(operation, request, metadata));
    await state.apply(c.var.caller, c.req.param("store"), changes);
    return c.body(null, 204);
  });

  routes.on(["POST", "PUT"], "/bulk", counted, async (c) => {
    const keys = [...new Set((await bodyAs(Bulk, c)).keys)];
    const entries = await state.get(c.var.caller, c.req.param("store"), keys);
    const items = keys.map((key) => bulkItemOf(key, entries.get(key)));
    return c.body(`[${items.join()}]`, 200, { "content-type": "application/json" });
  });

  routes.get("/:key{.+}", counted, async (c) => {
    const { store, key } = c.req.param();
    const entry = (await state.get(c.var.caller, store, [key])).get(key);
    if (!entry) return c.body(null, 204);
    const { value, etag, expiresAt } = entry;
    const expiry = expiresAt === null ? undefined : { "metadata.ttlexpiretime": expiresAt };
    return new Response(value, { headers: { "content-type": "application/json", etag, ...expiry } });
  });

  routes.delete("/:key{.+}", counted, async (c) => {
    const { store, key } = c.req.param();
    const change = { key, value: null, etag: c.req.header("if-match") || undefined };
    await state.apply(c.var.caller, store, [change], "ERR_STATE_DELETE");
    return c.body(null, 204);
  });
  return routes;
}

function changeFor(
  operation: "upsert" | "delete",
  { key, value, etag, metadata, options }: z.infer<typeof Item>,
  shared: z.infer<typeof Metadata>,
): StateChange {
  return changeOf({
    key,
    etag,
    value: operation === "delete" ? null : Buffer.from(jsonOf(value)),
    isFirstWrite: options?.concurrency === "first-write",
    metadata: { ...shared, ...metadata },
  });
}

async function bodyAs<Schema extends z.ZodType>(
  schema: Schema,
  c: ServiceContext,
): Promise<z.output<Schema>> {
  const text = new TextDecoder().decode(await c.var.body(LIMITS.stateRequestBytes));
  try {
    return parseJsonAs(schema, text, "The body");
  } catch (error) {
    throw error instanceof LoamsError ? malformed(error.message) : error;
  }
}

/** The stored text goes in as it is. What was saved by gRPC may be any bytes, which this answer has no room for. */
function bulkItemOf(key: string, entry: StateEntry | undefined): string {
  if (!entry) return JSON.stringify({ key });
  const { value, etag, expiresAt } = entry;
  const fields = { key, etag, ...(expiresAt !== null && { metadata: { ttlExpireTime: expiresAt } }) };
  const text = new TextDecoder().decode(value);
  try {
    JSON.parse(text);
    return `{"data":${text},${JSON.stringify(fields).slice(1)}`;
  } catch {
    return JSON.stringify({ ...fields, error: "The value is not JSON; read it by itself" });
  }
}
