import * as fc from "fast-check";
import { sql } from "kysely";
import { beforeAll, expect, test } from "vitest";
import { holdFor } from "../../model/body.ts";
import { FairShare } from "../../model/fair-share.ts";
import { LIMITS, MIB } from "../../model/limits.ts";
import { Serial } from "../../model/serial.ts";
import { fieldsOf, orderOf } from "../../model/typed/collection.ts";
import { filterOf } from "../../model/typed/filter.ts";
import { Searches } from "../../store/collections/search.ts";
import { Orgs } from "../../store/orgs.ts";
import { Projects } from "../../store/projects.ts";
import { isPostgres } from "../../store/transactions.ts";
import { atEnd } from "../support/cleanup.ts";
import { emptyDatabase, newStore, runsOf } from "../support/store.ts";

const fields = { s: "string", n: "number", b: "boolean", "o.n": "number", tags: "array" };
const VALUES = {
  s: ["", "a", "ab", "b", "a\u0001", "\u0002", "B", "é", "\uffff", "😀", "'; --"],
  n: [-1e21, -1.5, -0, 0, 1e-7, 0.1 + 0.2, 0.3, 2, 2 ** 60, 1.7e308],
  b: [false, true],
  "o.n": [1, 2],
  $id: ["r0", "r1", "r10", "r5"],
};
const SORTABLE = Object.keys(VALUES);

let store;
let count = 0;

beforeAll(async () => {
  store = await newStore();
});

async function newCollection(policy) {
  const name = `n${count++}`;
  const org = await store.orgs.create(name, policy);
  await store.projects.claim(name, name);
  const space = { org: name, project: name, environment: "production", collection: "c", tenant: "t" };
  const siteWith = (indexes) => ({ ...space, collections: new Map([["c", { fields, indexes }]]) });
  const search = (where) => ({
    space,
    collection: { fields },
    filter: filterOf({ fields }, where),
    deadline: Infinity,
  });
  return {
    org,
    space,
    siteWith,
    search,
    index: (indexes) => store.indexes.build(org, siteWith(indexes)),
    write: (id, data, revision = 0, tenant = "t") =>
      store.records.write(
        org,
        { ...space, tenant },
        { id, data: JSON.stringify(data), schemaVersion: "v", revision },
        new Date(),
      ),
    async pages(where, orderBy, limit) {
      const ids = [];
      for (let cursor; cursor !== null; ) {
        const page = await store.searches.query(search(where), {
          order: orderOf({ fields }, orderBy),
          limit,
          cursor,
        });
        expect(page.records.length === limit || page.cursor === null).toBe(true);
        ids.push(...page.records.map((it) => it.id));
        ({ cursor } = page);
      }
      return ids;
    },
  };
}

const valueIn = (field) => fc.constantFrom(...VALUES[field]);
/** Also what an earlier schema may have left: a value of another type. */
const stored = (field) =>
  fc.oneof({ weight: 6, arbitrary: valueIn(field) }, fc.constantFrom(null, undefined, [1], "1", 1));
const data = fc.record({
  s: stored("s"),
  n: stored("n"),
  b: stored("b"),
  o: fc.option(fc.record({ n: stored("o.n") })),
  tags: fc.oneof(fc.array(fc.constantFrom("a", 1, true), { maxLength: 2 }), fc.constant("a")),
});
const ordering = fc
  .uniqueArray(fc.constantFrom(...SORTABLE), { maxLength: 3 })
  .chain((names) => fc.tuple(...names.map((name) => fc.constantFrom(name, `-${name}`))));

function comparison(field) {
  const value = valueIn(field);
  const orNull = fc.option(value);
  const texts = typeof VALUES[field][0] === "string" ? ["startsWith", "contains"] : [];
  const byOperator = [
    ...["lt", "lte", "gt", "gte", ...texts].map((operator) => fc.record({ [operator]: value })),
    ...["in", "notIn"].map((operator) => fc.record({ [operator]: fc.array(orNull, { maxLength: 3 }) })),
    fc.record({ ne: orNull }),
    fc.record({ gte: value, lt: value }),
  ];
  return fc.record({ [field]: fc.oneof(orNull, fc.oneof(...byOperator)) });
}

const { where } = fc.letrec((tie) => ({
  where: fc.array(tie("part"), { maxLength: 2 }).map((parts) => Object.assign({}, ...parts)),
  part: fc.oneof(
    { maxDepth: 2 },
    { weight: 8, arbitrary: fc.constantFrom(...SORTABLE).chain(comparison) },
    fc.record({ tags: fc.record({ contains: fc.constantFrom("a", 1, true) }) }),
    fc.record({ $or: fc.array(tie("where"), { maxLength: 2 }) }),
    fc.record({ $not: tie("where") }),
  ),
}));

function fieldIn([id, record], field) {
  const value = field === "$id" ? id : field === "o.n" ? record.o?.n : record[field];
  const type = Array.isArray(value) ? "array" : typeof value;
  return type === (fields[field] ?? "string") ? value : null;
}

function compare(a, b) {
  if (a === null || b === null) return Number(b === null) - Number(a === null);
  return typeof a === "string" ? Buffer.from(a).compare(Buffer.from(b)) : Math.sign(a - b);
}

function passes(entry, filter) {
  return Object.entries(filter).every(([field, given]) => {
    if (field === "$or") return given.some((it) => passes(entry, it));
    if (field === "$not") return !passes(entry, given);
    const value = fieldIn(entry, field);
    return Object.entries(typeof given === "object" && given ? given : { eq: given }).every(
      ([operator, other]) => {
        if (operator === "eq" || operator === "ne") return (value === other) === (operator === "eq");
        if (operator === "in" || operator === "notIn") return other.includes(value) === (operator === "in");
        if (value === null) return false;
        if (operator === "contains") return value.includes(other);
        if (operator === "startsWith") return value.startsWith(other);
        return { lt: [-1], lte: [-1, 0], gt: [1], gte: [0, 1] }[operator].includes(
          compare(value, other) || 0,
        );
      },
    );
  });
}

function sorted(entries, orderBy) {
  const steps = [...orderBy, orderBy.at(-1)?.startsWith("-") ? "-$id" : "$id"];
  const by = (a, b, step) =>
    (step.startsWith("-") ? -1 : 1) * compare(...[a, b].map((it) => fieldIn(it, step.replace(/^-/, ""))));
  return entries.toSorted((a, b) => steps.map((step) => by(a, b, step)).find(Boolean) ?? 0);
}

test("pages and counts agree with a plain list, whatever the indexes and whenever they were built", async () => {
  const scenario = fc.record({
    indexes: fc.array(
      ordering.filter((it) => it.length > 0),
      { maxLength: 4 },
    ),
    changes: fc.array(fc.tuple(fc.nat(15), fc.option(data, { freq: 10 })), { minLength: 15, maxLength: 25 }),
    builtAfter: fc.nat(14),
    queries: fc.array(fc.tuple(where, ordering, fc.integer({ min: 1, max: 6 })), {
      minLength: 8,
      maxLength: 8,
    }),
  });
  const property = fc.asyncProperty(scenario, async ({ indexes, changes, builtAfter, queries }) => {
    const it = await newCollection();
    const [model, revisions] = [new Map(), new Map()];
    await it.write("r0", { s: "a" }, 0, "another tenant");
    const before = await store.dataBytesOf(it.org.name);
    for (const [i, [number, record]] of changes.entries()) {
      const id = `r${number}`;
      if (i === builtAfter) await it.index(indexes);
      if (record) revisions.set(id, (await it.write(id, record, revisions.get(id))).revision);
      else expect(await store.records.delete(it.space, id)).toBe(revisions.delete(id));
      if (record) model.set(id, record);
      else model.delete(id);
    }
    // Each index is also asked for in its own order, and the other way round.
    const flipped = (index) => index.map((name) => (name.startsWith("-") ? name.slice(1) : `-${name}`));
    const suited = indexes.flatMap((index, i) =>
      [index, flipped(index), index.slice(1)].map((order) => [queries[i][0], order, 2]),
    );
    for (const [filter, orderBy, limit] of [...queries, ...suited]) {
      const expected = sorted(
        [...model].filter((entry) => passes(entry, filter)),
        orderBy,
      ).map(([id]) => id);
      const ids = await it.pages(filter, orderBy, limit);
      expect(orderBy.length > 0 ? ids : ids.toSorted()).toEqual(
        orderBy.length > 0 ? expected : expected.toSorted(),
      );
      expect(await store.searches.count(it.search(filter))).toBe(expected.length);
    }
    for (const id of model.keys()) await store.records.delete(it.space, id);
    await store.indexes.keepOnly(it.siteWith([]));
    await store.sweeper.run(new Date(Date.now() + 3_600_000));
    expect(await store.dataBytesOf(it.org.name)).toBe(before);
  });
  await fc.assert(property, { seed: 7, numRuns: runsOf(40) });
});

test("a change under another revision is refused, and changes nothing", async () => {
  const it = await newCollection();
  await it.write("a", { n: 1 });
  const results = await Promise.allSettled([2, 3, 4].map((n) => it.write("a", { n }, 1)));
  expect(results.map((result) => result.reason?.message)).toEqual([
    undefined,
    ...Array(2).fill('The record "a" is at revision 2'),
  ]);
  await expect(it.write("a", {})).rejects.toThrow("already exists");
  await expect(store.records.delete(it.space, "a", 1)).rejects.toThrow("is at revision 2");
  expect(await store.records.get(it.space, "a")).toMatchObject({ data: '{"n":2}', revision: 2 });
});

test("a scan goes on over many windows, and past its limit names the index that it lacks", async () => {
  const it = await newCollection();
  await Promise.all(Array.from({ length: 400 }, (_, n) => it.write(`r${n}`, { n, b: n % 2 === 0, s: "x" })));
  // So many conditions make a window of about a hundred records.
  const heavy = { b: true, $or: Array.from({ length: 45 }, () => ({ s: "x" })) };
  const evens = Array.from({ length: 200 }, (_, i) => `r${398 - 2 * i}`);
  expect(await it.pages(heavy, ["-n"], 70)).toEqual(evens);
  expect(await it.pages(heavy, ["$id"], 70)).toEqual(evens.toSorted());
  expect(await store.searches.count(it.search(heavy))).toBe(200);

  const { recordsScanned } = LIMITS;
  atEnd(() => Object.assign(LIMITS, { recordsScanned }));
  LIMITS.recordsScanned = 250;
  await expect(it.pages(heavy, ["-n"], 70)).rejects.toThrow('add ["b","-n"] to its indexes');
  await it.index([["b", "-n"]]);
  expect(await it.pages(heavy, ["-n"], 70)).toEqual(evens);
  expect(await it.pages({ $and: [{ b: true }, heavy] }, ["-n"], 70)).toEqual(evens);
});

test("large records are indexed in several turns, and a query's page counts in its org's memory", async () => {
  const it = await newCollection();
  const text = "x".repeat(250_000);
  await Promise.all(Array.from({ length: 20 }, (_, n) => it.write(`r${n}`, { n, text })));
  await it.index([["n"]]);
  expect(await store.searches.count(it.search({ n: { gte: 0 } }))).toBe(20);
  const hold = holdFor(new FairShare(2 * MIB), "org");
  const pageOf = (limit) => store.searches.query({ ...it.search({}), hold }, { order: [], limit });
  expect((await pageOf(2)).records).toHaveLength(2);
  await expect(pageOf(20)).rejects.toMatchObject({ code: "RATE_LIMITED" });
});

test("a count by an index alone goes on over many statements", async () => {
  const database = await emptyDatabase();
  await (await Orgs.load(database)).create("p");
  await new Projects(database).claim("p", "p");
  const key = isPostgres(database)
    ? sql`('\\002' || i || '\\001')::bytea`
    : sql`cast(char(2) || i || char(1) as blob)`;
  await sql`with recursive n(i) as (select 1 union all select i + 1 from n where i < 20001)
    insert into record_keys (project, index_id, tenant, id, bytes, key)
    select 'p', 'production/c', '', i, 0, ${key} from n`.execute(database);
  const space = { org: "p", project: "p", environment: "production", collection: "c", tenant: "" };
  const search = { space, collection: { fields }, filter: filterOf({ fields }), deadline: Infinity };
  expect(await new Searches(database, new Serial()).count(search)).toBe(20_001);
});

test("an index that a record is too long for is not built, and the org's quota counts keys", async () => {
  const it = await newCollection({ data_mb: 1 });
  await it.write("long", { s: "x".repeat(3000) });
  await expect(it.index([["s"]])).rejects.toThrow(
    'An index of c can\'t be built. The record "long" has over 2 KiB',
  );
  await store.indexes.keepOnly(it.siteWith([]));
  const large = { s: "x".repeat(250_000) };
  for (const id of ["a", "b", "c", "d"]) await it.write(id, large);
  await expect(it.write("e", large)).rejects.toThrow("would pass its 1 MB");
});

test("a cursor from another order, or from nowhere, is refused", async () => {
  const it = await newCollection();
  for (const id of ["a", "b"]) await it.write(id, { n: 1 });
  const query = (orderBy, cursor) =>
    store.searches.query(it.search({}), { order: orderOf({ fields }, orderBy), limit: 1, cursor });
  const { cursor } = await query(["n"]);
  for (const given of [cursor, "", "%%%", btoa("[1]")])
    await expect(query(["-n"], given)).rejects.toThrow("cursor:");
});

test.each([
  [{ nn: 1 }, 'nn: unknown field; did you mean "n"?'],
  [{ n: "1" }, "n: must be compared with a number"],
  [{ n: { gte_: 1 } }, 'did you mean "gte"?'],
  [{ n: { lt: null } }, "must be compared with a number"],
  [{ tags: "a" }, "takes only contains"],
  [{ s: "a\0" }, "with no NUL"],
  [{ constructor: 1 }, "unknown field"],
  [{ $or: Array(101).fill({}) }, "more than 100 conditions"],
])("the filter %j is refused", (filter, message) => {
  expect(() => filterOf({ fields }, filter)).toThrow(message);
});

test("a schema's fields are those of one type, through references and nullability, and a loop ends", () => {
  const schema = {
    $defs: { name: { type: ["string", "null"] } },
    properties: {
      a: { $ref: "#/$defs/name" },
      b: { enum: [1, 2] },
      c: { anyOf: [{ type: "integer" }, { type: "null" }] },
      either: { type: ["string", "number"] },
      "not.plain": { type: "string" },
      self: { $ref: "#" },
    },
  };
  const found = fieldsOf(schema);
  expect(found).toMatchObject({ a: "string", b: "number", c: "number", "self.self.self.a": "string" });
  expect(Object.keys(found)).toHaveLength(12);
});
