/** Named queries, against a real PostgreSQL. */
import pg from "pg";
import { beforeAll, describe, expect, test } from "vitest";
import { letReach } from "../support/durable.ts";
import { freePort, times } from "../support/http.ts";
import { serve } from "../support/loams.ts";
import { lacks } from "../support/machine.ts";
import { POSTGRES, postgres } from "../support/postgres.ts";
import { setSecret } from "../support/secrets.ts";
import { PROBE, post, posting, typedProject } from "../support/typed.ts";

const QUERIES = {
  orders: {
    sql: "select item, day from orders where tenant = $1 and item like $2 order by item",
    params: ["$tenant", "item"],
  },
  add: { sql: "insert into orders values ($1, $2, '2027-01-31')", params: ["$tenant", "item"], writes: true },
  sneaky: { sql: "delete from orders" },
  two: { sql: "commit; delete from orders" },
  huge: { sql: "select repeat('x', 1000000) from generate_series(1, 1000)" },
  slow: { sql: "select pg_sleep(60)" },
  ungranted: { sql: "select 1" },
};

function desk(queries = QUERIES, probe = {}) {
  const granted = Object.keys(queries).filter((name) => name !== "ungranted");
  const fn = { source: PROBE, queries: granted, limits: { wall_ms: 3000 }, ...probe };
  return typedProject(
    "desk",
    { probe: fn },
    {
      queries: Object.fromEntries(
        Object.entries(queries).map(([name, it]) => [name, { database: "DB", ...it }]),
      ),
      endpoints: Object.fromEntries(
        ["acme", "rival", undefined].map((tenant) => [
          tenant ?? "none",
          posting(["probe"], [{ type: "public", tenant }]),
        ]),
      ),
    },
  );
}

test("a server that has not switched them on refuses the deploy", async () => {
  const server = await serve();
  expect((await server.attempt("deploy", desk())).stderr).toMatch(
    "the operator sets reviewed_queries = true",
  );
});

describe.skipIf(lacks(POSTGRES))("with reviewed_queries", () => {
  let server;
  let port;
  let admin;
  const query = async (name, params = {}, tenant = "acme") => {
    const { json } = await post(`${server.url}/http-dev/desk/${tenant}/probe`, {
      steps: [["db.query", name, params]],
    });
    return json[0] ?? json.error;
  };
  const cli = (...words) => server.cli("query", ...words, "--project", "desk");
  const useDatabase = (url) => setSecret(server, "desk", "DB", url);
  const ownUrl = () => `postgres://postgres:a-password@127.0.0.1:${port}/postgres?sslrootcert=/nonexistent`;

  beforeAll(async () => {
    [server, port] = await Promise.all([
      serve({ env: { LOAMS_REVIEWED_QUERIES: "true", PGDATABASE: "the-servers-own" } }),
      postgres(),
    ]);
    admin = async (sql) => {
      const client = new pg.Client({ host: "127.0.0.1", port, user: "postgres" });
      await client.connect();
      return (await client.query(sql).finally(() => client.end())).rows;
    };
    await admin("create table orders (tenant text, item text, day date, unique (tenant, item))");
    await Promise.all([useDatabase(ownUrl()), letReach(server, { host: `127.0.0.1:${port}` })]);
  });

  test("a query runs only once an admin has approved its very text", async () => {
    expect((await server.attempt("deploy", desk())).stderr).toMatch(
      "the query orders will not run until an admin approves it",
    );
    expect(await query("orders", { item: "%" })).toMatchObject({
      code: "FORBIDDEN",
      message: expect.stringMatching("not been approved"),
    });
    const { stdout } = await server.attempt("query", "show", "orders", "--project", "desk");
    expect(stdout).toContain(QUERIES.orders.sql);
    const [, digest] = /loams query approve (\w+)/.exec(stdout);
    const developer = server.as((await server.cli("token", "create", "--role", "developer")).token);
    expect((await developer.attempt("query", "approve", digest, "--project", "desk")).stderr).toMatch(
      "needs the role admin",
    );
    await cli("approve", digest);
    expect(await query("orders", { item: "%" })).toEqual({ rows: [], rowCount: 0 });

    await server.deploy(desk({ orders: { ...QUERIES.orders, writes: true } }));
    expect((await query("orders", { item: "%" })).code).toBe("FORBIDDEN");
    expect((await server.attempt("deploy", desk({}, { secrets: ["DB"] }))).stderr).toMatch(
      "database of an approved query",
    );
    await server.deploy(desk());
    for (const it of await cli("list"))
      await server.api("POST", `/v1/projects/desk/queries/${it.digest}/approval`);
  });

  test("parameters stay values, and the tenant is the credential's", async () => {
    const item = "'); drop table orders; --";
    expect(await query("add", { item })).toEqual({ rows: [], rowCount: 1 });
    expect(await times(12, () => query("orders", { item: "%" }))).toEqual(
      Array(12).fill({ rows: [{ item, day: "2027-01-31" }], rowCount: 1 }),
    );
    expect((await query("orders", { item: "%" }, "rival")).rows).toEqual([]);
    expect((await query("orders", { item: "%", $tenant: "acme" }, "rival")).message).toMatch(
      "unknown parameter",
    );
    expect((await query("orders", { item: "%" }, "none")).message).toMatch("the caller has none");
    expect((await query("orders", {})).message).toMatch("item is required");
    expect(await query("add", { item })).toMatchObject({
      code: "CONFLICT",
      message: expect.stringMatching("23505"),
    });
  });

  test("one that is not marked as writing can't, by one statement or by two", async () => {
    expect((await query("sneaky")).message).toMatch("read-only transaction");
    expect((await query("two")).message).toMatch("multiple commands");
    expect((await query("ungranted")).message).toMatch("not in the function's `queries`");
    expect(await admin("select count(*)::int from orders")).toEqual([{ count: 1 }]);
  });

  test("a result that is too large, a statement that is too slow and a lost connection harm no later query", async () => {
    expect((await query("huge")).code).toBe("PAYLOAD_TOO_LARGE");
    expect((await query("slow")).code).toBe("TIMEOUT");
    await expect.poll(() => admin("select 1 from pg_stat_activity where wait_event = 'PgSleep'")).toEqual([]);
    await admin(
      "select pg_terminate_backend(pid, 5000) from pg_stat_activity where application_name = 'loams'",
    );
    expect((await query("orders", { item: "%" })).rowCount).toBe(1);
  });

  test("its database must be in the org's egress policy, and its URL is in no message", async () => {
    await useDatabase(`postgres://u:a-password@127.0.0.1:${await freePort()}/db`);
    expect(await query("orders", { item: "" })).toMatchObject({
      code: "FORBIDDEN",
      message: expect.stringMatching("egress policy"),
    });
    await useDatabase("postgres://u:a-password@/db?host=/var/run/postgresql");
    const refused = await query("orders", { item: "" });
    expect([refused.code, refused.message.includes("a-password")]).toEqual(["CONFIGURATION_ERROR", false]);
    await useDatabase(ownUrl());
    await cli("revoke", (await cli("list")).find((it) => it.name === "orders").digest);
    expect((await query("orders", { item: "" })).message).toMatch("not been approved");
  });
});
