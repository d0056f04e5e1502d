/** Named queries, against a real PostgreSQL. */
import { once } from "node:events";
import { createServer } from "node:net";
import pg from "pg";
import { beforeAll, describe, expect, test } from "vitest";
import { Postgres } from "../../services/typed/postgres.ts";
import { atEnd } from "../support/cleanup.ts";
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
  arrays: { sql: "select array[date '2027-01-31'] as days, array[12345678901234567890.5] as sums" },
  wide: { sql: `select null as ${"n".repeat(60)} from generate_series(1, 100000)` },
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

/** Runs statements as the server does, on a database on loopback. */
function runnerFor(port) {
  const databases = new Postgres(() => ({ mayBePrivate: true, sockets: { take: () => true, give() {} } }));
  atEnd(() => databases.close());
  const usual = { values: [], writes: true, hold: { reserve() {} }, onGone() {} };
  return (sql, more) =>
    databases.run({ org: "o", project: "p", environment: "development" }, `postgres://127.0.0.1:${port}`, {
      ...usual,
      sql,
      deadline: Date.now() + 5000,
      ...more,
    });
}

const READY = "R\0\0\0\x08\0\0\0\0Z\0\0\0\x05I";

test.each([
  ["asks for GSSAPI", "R\0\0\0\x08\0\0\0\x07", "authenticationOk message type 7"],
  ["sends an error with no end", "E\0\0\0\x06Mx", "malformed"],
  ["sends a row that runs backward", `${READY}D\0\0\0\x0a\x7f\xff\xff\xff\xff\xfc`, "not be reached"],
  ["starts a message of 2 GiB", `N\x7f\0\0\0${"x".repeat(100_000)}`, "not asked for"],
])("a database that %s fails only that query", async (_, answer, message) => {
  const database = createServer((socket) =>
    socket.on("error", () => {}).once("data", () => socket.write(answer, "latin1")),
  );
  await once(database.listen(0, "127.0.0.1"), "listening");
  atEnd(() => database.close());
  await expect(runnerFor(database.address().port)("select 1")).rejects.toThrow(message);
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

  test("a review shows hidden characters, and is refused while a function can read the database's URL", async () => {
    await server.deploy(desk({}, { secrets: ["DB"] }));
    await server.cli("save", desk({ orders: { sql: "select 1 -- \u202e" } }));
    const { stdout } = await server.attempt("query", "show", "orders", "--project", "desk");
    expect(stdout).toContain("select 1 -- \\u{202e}");
    const [, digest] = /loams query approve (\w+)/.exec(stdout);
    expect((await server.attempt("query", "approve", digest, "--project", "desk")).stderr).toMatch(
      "probe reads DB in development",
    );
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
    expect(await cli("list")).toMatchObject([
      { writes: true, approved_at: null },
      { writes: false, in: [] },
    ]);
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

  test("arrays keep their dates and their digits", async () => {
    expect((await query("arrays")).rows).toEqual([
      { days: ["2027-01-31"], sums: ["12345678901234567890.5"] },
    ]);
  });

  test("a statement whose call ends while it waits for a connection is not run", async () => {
    const run = runnerFor(port);
    const busy = times(8, () => run("select pg_sleep(0.2)"));
    const late = run("insert into orders values ('late', 'x')", { deadline: Date.now() + 100 });
    await expect(late).rejects.toThrow("before a connection was free");
    await busy;
    expect(await admin("select 1 from orders where tenant = 'late'")).toEqual([]);
  });

  test("a result that is too large, a statement that is too slow and a lost connection harm no later query", async () => {
    expect((await query("huge")).code).toBe("PAYLOAD_TOO_LARGE");
    expect((await query("wide")).code).toBe("PAYLOAD_TOO_LARGE");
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
    await useDatabase(ownUrl().replace("a-password", "100%"));
    expect((await query("orders", { item: "" })).message).toMatch("write that as %25");
    await useDatabase(ownUrl());
    await cli("revoke", (await cli("list")).find((it) => it.name === "orders").digest);
    expect((await query("orders", { item: "" })).message).toMatch("not been approved");
  });
});
