/** A typed function's storage, cache, collections and named queries, through its `ctx`. */
import { beforeAll } from "vitest";
import { postgresServer } from "../../support/postgres.ts";
import { typedProject } from "../../support/typed.ts";
import { insideTyped } from "../inside.ts";
import { inTurn, KIB, list, MIB, named, text } from "../requests.ts";

const QUERIES = {
  sized: {
    database: "DB",
    sql: "select repeat('x', 1000) from generate_series(1, $1::int)",
    params: ["rows"],
  },
  sleep: { database: "DB", sql: "select pg_sleep($1::float)::text", params: ["seconds"] },
  longest: { database: "DB", sql: "select 1 --".padEnd(65_536, "x") },
};

export function data(rig) {
  const inside = insideTyped(rig, "data", async () => {
    const { port, url } = await postgresServer();
    await rig.allow({ egress: [`127.0.0.1:${port}`] });
    await rig.api("POST", "/v1/projects/data/secrets/DB", { value: `${url}/postgres` });
    const schema = {
      type: "object",
      properties: { tag: { type: "string" }, ...named(8, () => ({ type: "number" })) },
    };
    return {
      settings: { collections: { notes: "write" }, queries: Object.keys(QUERIES) },
      collections: { notes: { schema, indexes: [["tag"]] } },
      queries: QUERIES,
    };
  });
  beforeAll(async () => {
    for (const { digest } of (await rig.api("GET", "/v1/projects/data/queries")).json)
      await rig.server.cli("query", "approve", digest, "--project", "data");
  });
  const row = (name, bounds, attempt) => rig.limit(name, bounds, inside(attempt));
  const cut = (name, bounds, keep) => rig.cut(name, bounds, inside(keep));

  for (const [where, set] of [
    ["storage", ({ storage }, [key, value]) => storage.set(text(key), text(value - 2))],
    ["the cache", ({ cache }, [key, value]) => cache.set(text(key), text(value - 2))],
  ]) {
    row(`a key in ${where}`, { under: [KIB, 2], over: [4e6, 2], refusal: "at most 1024 bytes" }, set);
    row(`a value in ${where}`, { under: [1, MIB], over: [1, 4e6], refusal: "limit of 1 MiB" }, set);
  }
  row(
    "values in a request of ctx",
    { under: 199_990, over: 2e6, refusal: "200000 JSON values" },
    ({ storage }, n) => storage.set("a", Array(n).fill(0)),
  );
  cut("an org's cache, in values of 1 MB", { under: 60, over: 200, most: 67 }, async ({ cache }, n) => {
    await inTurn(n, (i) => cache.set(`k${i}`, text(1e6)));
    let kept = 0;
    await inTurn(n, async (i) => {
      if (await cache.get(`k${i}`)) kept += 1;
    });
    return kept;
  });

  const PAGED = { under: 1000, over: 1e9, refusal: "at most 1000" };
  row(
    "the limit of list",
    PAGED,
    async ({ storage }, limit) => void (await storage.list("none*", { limit })),
  );
  row("the limit of deleteMany", PAGED, ({ storage }, limit) => storage.deleteMany("none*", { limit }));
  row("the limit of query", PAGED, (ctx, limit) => ctx.collection("notes").query({ limit }));
  row(
    "a page of list, in values of 1 MiB",
    { under: 16, over: 100, refusal: "16 MiB", cpuSeconds: 30 },
    async ({ storage }, n) => {
      await inTurn(n, (i) => storage.set(`page${i}`, text((1 << 20) - 100)));
      await storage.list("page*", { limit: 1000 });
    },
  );
  cut("a page of a collection, in records of 250 KB", { under: 60, over: 300, most: 68 }, async (ctx, n) => {
    const notes = ctx.collection("notes");
    await inTurn(n, () => notes.create({ tag: `page${n}`, body: text(250_000) }));
    return (await notes.query({ where: { tag: `page${n}` }, limit: 1000 })).records.length;
  });

  row("a record", { under: 256 * KIB, over: 4e6, refusal: "limit of 256 KiB" }, async (ctx, n) => {
    await ctx.collection("notes").create({ a: text(n - '{"a":""}'.length) });
  });
  row("its id", { under: 256, over: 4e6, refusal: "at most 256" }, (ctx, n) =>
    ctx.collection("notes").create({}, { id: text(n) }),
  );
  row("its values in one index", { under: 1900, over: 250_000, refusal: "2 KiB" }, (ctx, n) =>
    ctx.collection("notes").create({ tag: text(n) }),
  );
  row("fields in an order", { under: 8, over: 100_000, refusal: "at most 8" }, async (ctx, n) => {
    await ctx.collection("notes").query({ orderBy: list(n, (i) => `n${i}`), limit: 1 });
  });
  row(
    "conditions in a filter",
    { under: 100, over: 100_000, refusal: "more than 100 conditions" },
    (ctx, n) => ctx.collection("notes").count({ where: { $or: list(n / 2, (i) => ({ n0: i })) } }),
  );
  row("values in a list", { under: 100, over: 100_000, refusal: "at most 100 values" }, (ctx, n) =>
    ctx.collection("notes").count({ where: { n0: { in: list(n, Number) } } }),
  );

  const longest = inside(({ db }) => db.query("longest"));
  rig.limit(
    "a named query's text",
    { under: 65_536, over: 1e6, refusal: "at most 65536 characters" },
    (length) =>
      length === QUERIES.longest.sql.length
        ? longest()
        : rig.deploy(
            typedProject("data", { app: {} }, { queries: { long: { database: "DB", sql: text(length) } } }),
          ),
  );
  row(
    "its result, in rows of 1 KB",
    { under: 4000, over: 2e6, refusal: "limit of 4 MiB" },
    async ({ db }, rows) => void (await db.query("sized", { rows })),
  );
  row("its time", { under: 27, over: 3600, refusal: /TIMEOUT/ }, ({ db }, seconds) =>
    db.query("sleep", { seconds }),
  );
  row(
    "queries that wait for one of 8 connections",
    { under: 8, over: 100, refusal: /RATE_LIMITED|UNAVAILABLE|TIMEOUT/ },
    ({ db }, n) => Promise.all(list(n, () => db.query("sleep", { seconds: 11 }))),
  );
}
