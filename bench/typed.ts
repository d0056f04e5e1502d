/** A typed call against a `fetch` call, and a page of a collection at two sizes. */
import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import { figure, progress } from "../cli/terminal.ts";
import { FunctionActivity } from "../model/api.ts";
import { newId } from "../model/typed/execution.ts";
import { keysOf } from "../store/collections/indexes.ts";
import { total } from "../store/collections/keys.ts";
import { type Loams, serve } from "./contenders.ts";
import { median, printResults, type Result } from "./results.ts";
import { interleavedRates } from "./throughput.ts";

const [FEW, MANY] = [10_000, 1_000_000];
const PAGE = 50;
const PAGES = 1000;

const objectOf = (properties: object): string =>
  JSON.stringify({ type: "object", properties, required: Object.keys(properties) });

const FILES = {
  "loams.toml": `project = "bench"
    collections.tickets = { schema = "ticket.json", indexes = [["status", "-score"]] }
    functions.f0 = { entry = ${JSON.stringify(fileURLToPath(new URL("app.ts", import.meta.url)))} }
    functions.user = { contract = "typed", entry = "user.js", input = "id.json", output = "user.json", risk = "read" }
    functions.page = { contract = "typed", entry = "page.js", collections = { tickets = "read" }, risk = "read" }
    [endpoints.api]
    kind = "http"
    auth = [{ type = "public" }]
    routes = [{ method = "GET", path = "/users/:id", function = "user" }, { method = "POST", path = "/page", function = "page" }]`,
  "id.json": objectOf({ id: { type: "integer" } }),
  "user.json": objectOf({ id: { type: "integer" }, name: { type: "string" }, admin: { type: "boolean" } }),
  "ticket.json": objectOf({
    status: { type: "string" },
    score: { type: "number" },
    subject: { type: "string" },
  }),
  "user.js": 'export default (ctx, { id }) => ({ id, name: "Ada", admin: false });',
  "page.js": 'export default (ctx, query) => ctx.collection("tickets").query(query);',
};

function projectIn(folder: string): string {
  for (const [name, text] of Object.entries(FILES)) writeFileSync(join(folder, name), text);
  return folder;
}

const apiOf = ({ url }: Loams, path: string): string => new URL(`/http-dev/bench/api${path}`, url).href;
const databaseOf = ({ data }: Loams): DatabaseSync =>
  new DatabaseSync(join(data, "loams.sqlite"), { timeout: 10_000 });

async function throughput(): Promise<Result[]> {
  using folder = mkdtempDisposableSync(join(tmpdir(), "loams-bench-"));
  await using ours = await serve(projectIn(folder.path));
  progress("Throughput");
  const [plain = 0, typed = 0] = await interleavedRates([ours, { ...ours, url: apiOf(ours, "/users/7") }]);

  const activity = z.array(FunctionActivity).parse(await ours.ask("/v1/activity"));
  const calls = activity.find((it) => it.function === "user")?.calls ?? 0;
  await ours.ask("/v1/projects/bench/executions?limit=1");
  using database = databaseOf(ours);
  const recorded = Number(database.prepare("select count(*) as count from executions").get()?.count);
  return [
    [
      "Requests a second: fetch, typed",
      [figure(plain), figure(typed)],
      `${figure(typed / plain, 2)}×`,
      "≥ 0.5×",
      typed >= plain / 2,
    ],
    ["Typed calls: made, recorded", [figure(calls), figure(recorded)], "", "all", recorded >= calls],
  ];
}

/** Straight into the tables, with the store's own keys. A million calls would take most of an hour. */
function fill(ours: Loams, count: number): void {
  using database = databaseOf(ours);
  const declared = database.prepare("select id, fields from record_indexes").all();
  const indexes = [
    { id: "development/tickets", order: total([]) },
    ...declared.map(({ id, fields }) => ({ id: String(id), order: JSON.parse(String(fields)) })),
  ];
  const statements = new Map<string, ReturnType<DatabaseSync["prepare"]>>();
  const insert = (table: string, row: Record<string, string | number | Uint8Array>): void => {
    const columns = Object.keys(row);
    const statement =
      statements.get(table) ??
      database.prepare(`insert into ${table} (${columns}) values (${columns.map((it) => `:${it}`)})`);
    statements.set(table, statement);
    statement.run(row);
  };
  database.exec("pragma cache_size = -1000000; begin");
  for (let i = 0; i < count; i++) {
    const data = JSON.stringify({
      status: i % 4 ? "open" : "closed",
      score: Math.random(),
      subject: "x".repeat(100),
    });
    const now = new Date().toISOString();
    const record = {
      project: "bench",
      environment: "development" as const,
      collection: "tickets",
      tenant: "",
      id: newId(),
      revision: 1,
      schema_version: "",
      created_at: now,
      updated_at: now,
      bytes: data.length,
      data,
    };
    insert("records", record);
    for (const key of keysOf(record, indexes)) insert("record_keys", key);
    if (i % 10_000 === 0) database.exec("commit; begin");
  }
  database.exec("commit; pragma wal_checkpoint(truncate)");
}

const Page = z.object({ records: z.array(z.unknown()).length(PAGE), cursor: z.string() });

/** The second page from a random place, so that both a range and a cursor are in it. */
async function pageMs(ours: Loams): Promise<number> {
  const query = {
    where: { status: "open", score: { lt: 0.1 + 0.9 * Math.random() } },
    orderBy: ["-score"],
    limit: PAGE,
  };
  const ask = async (cursor?: string): Promise<string> => {
    const init = {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ ...query, cursor }),
    };
    return Page.parse(await (await fetch(apiOf(ours, "/page"), init)).json()).cursor;
  };
  const cursor = await ask();
  const from = performance.now();
  await ask(cursor);
  return performance.now() - from;
}

async function paging(): Promise<Result> {
  using smallFolder = mkdtempDisposableSync(join(tmpdir(), "loams-bench-"));
  using largeFolder = mkdtempDisposableSync(join(tmpdir(), "loams-bench-"));
  await using small = await serve(projectIn(smallFolder.path));
  await using large = await serve(projectIn(largeFolder.path));
  progress("Filling the collections");
  fill(small, FEW);
  fill(large, MANY);
  const series: Record<"few" | "many", number[]> = { few: [], many: [] };
  for (let i = 0; i < PAGES; i++) {
    series.few.push(await pageMs(small));
    series.many.push(await pageMs(large));
  }
  const [few, many] = [median(series.few), median(series.many)];
  return [
    `A page, ms: of ${figure(FEW)}, of ${figure(MANY)}`,
    [figure(few, 2), figure(many, 2)],
    `${figure(many / few, 2)}×`,
    "≤ 2×",
    many <= 2 * few,
  ];
}

printResults(["", ""], [...(await throughput()), await paging()]);
