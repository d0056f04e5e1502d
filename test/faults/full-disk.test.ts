/** Each part that writes, on a disk that is really full. */
import { randomBytes } from "node:crypto";
import { appendFileSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { zipSync } from "fflate";
import { sql } from "kysely";
import { describe, expect, test } from "vitest";
import { Provisioner } from "../../control/provisioner.ts";
import { consume } from "../../meter-sock/consumer.ts";
import { Reporter } from "../../meter-sock/reporter.ts";
import { Packages } from "../../runners/lambda/local/packages.ts";
import { openBackends } from "../../store/backends.ts";
import { FullDisk } from "../../store/full-disk.ts";
import { GroupCommit } from "../../store/group-commit.ts";
import { built } from "../conformance/contract.ts";
import { atEnd, scratch } from "../support/cleanup.ts";
import { get } from "../support/http.ts";
import { lacks } from "../support/machine.ts";
import { lacksDisks, mountDisk } from "./disk.ts";
import { Member } from "./member.ts";

const REFUSAL = { code: "UNAVAILABLE", started: false, message: expect.stringContaining("disk is full") };

function recordingLogger() {
  const errors = [];
  return { errors, info() {}, warn() {}, error: (_fields, message) => errors.push(message) };
}

test("a runner that has no room for a revision's code is unavailable, and says why", async () => {
  const [revision, artifact] = await built();
  const runner = { capabilities: { contracts: ["fetch"] }, deploy: () => writeFile("/dev/full", "code") };
  const logger = recordingLogger();
  const store = { artifacts: { get: async () => artifact }, fullDisk: new FullDisk("data", logger) };
  const provisioner = new Provisioner(
    new Map([["supervisor", runner]]),
    store,
    { redact: (_, text) => text },
    logger,
  );
  await expect(provisioner.ready([revision])).rejects.toMatchObject({ ...REFUSAL, retryAfterSeconds: 5 });
  expect(logger.errors).toEqual([
    "A revision could not be deployed",
    expect.stringContaining("disk is full"),
  ]);
});

describe.skipIf(lacksDisks())("the store", () => {
  async function onFullDisk() {
    const [disk, logger] = [mountDisk(), recordingLogger()];
    const backends = await openBackends({ data: join(disk.path, "data") }, logger);
    atEnd(backends.close);
    await sql`create table notes (name text, body blob)`.execute(backends.database);
    await add(backends.database, "earlier", 1);
    disk.fill();
    const names = async () =>
      (await sql`select name from notes`.execute(backends.database)).rows.map((it) => it.name);
    return { ...backends, disk, logger, names };
  }
  const add = (to, name, bytes) => sql`insert into notes values (${name}, zeroblob(${bytes}))`.execute(to);
  /** More than SQLite keeps in memory, so the statement fails, and not only its commit. */
  const SPILLING_BYTES = 8_000_000;

  test("refuses writes as an outage, tells the operator once, reads on, and writes again when there is room", async () => {
    const { database, objects, disk, logger, names } = await onFullDisk();
    await expect(add(database, "alone", 1)).rejects.toMatchObject(REFUSAL);
    await expect(database.transaction().execute((it) => add(it, "within", 1))).rejects.toMatchObject(REFUSAL);
    await expect(objects.put("blobs/a", randomBytes(10))).rejects.toMatchObject(REFUSAL);
    expect(readdirSync(join(disk.path, "data/objects/unfinished"))).toEqual([]);
    expect(await names()).toEqual(["earlier"]);
    expect(logger.errors).toEqual([expect.stringContaining("disk is full")]);

    disk.free();
    await database.transaction().execute((it) => add(it, "later", 1));
    expect(await names()).toEqual(["earlier", "later"]);
  });

  test("spills to the data folder's own disk, and names that as full when it has no more files", async () => {
    const { database, disk } = await onFullDisk();
    const sorting = sql`with recursive n(i) as (select 1 union all select i + 1 from n where i < 200)
      select length(body) from (select randomblob(100000) as body from n order by 1 limit 1000)`;
    disk.free();
    expect((await sorting.execute(database)).rows).toHaveLength(200);
    disk.fill({ ofInodes: true });
    await expect(sorting.execute(database)).rejects.toMatchObject(REFUSAL);
  });

  test("commits no part of a transaction that goes on after SQLite has rolled it back", async () => {
    const { database, disk, names } = await onFullDisk();
    const goingOn = database.transaction().execute(async (transaction) => {
      await add(transaction, "first", SPILLING_BYTES).catch(disk.free);
      await add(transaction, "second", 1);
    });
    await expect(goingOn).rejects.toMatchObject(REFUSAL);
    expect(await names()).toEqual(["earlier"]);
  });

  test("gives each task of a shared transaction the true cause", async () => {
    const { database, names } = await onFullDisk();
    const commits = new GroupCommit(database);
    const tasks = [1, SPILLING_BYTES, 1].map((bytes) => commits.run("org", (it) => add(it, "task", bytes)));
    expect(await Promise.all(tasks.map((task) => task.catch((error) => error)))).toMatchObject([
      REFUSAL,
      REFUSAL,
      REFUSAL,
    ]);
    expect(await names()).toEqual(["earlier"]);
  });
});

describe.skipIf(lacksDisks())("the meter, with no consumer", () => {
  async function refusedByDisk() {
    const [disk, logger] = [mountDisk(), recordingLogger()];
    const options = {
      socketPath: join(scratch(), "m.sock"),
      spoolFolder: join(disk.path, "spool"),
      spoolBytes: 1e6,
      logger,
    };
    const reporter = await Reporter.open(options);
    disk.fill();
    const revision = { org: "o", project: "p", function: "f", version: "v", runner: "supervisor" };
    // A full batch is sealed at once, and nothing else will ever write it.
    for (let i = 0; i < 1000; i++)
      reporter.record({
        revision,
        invocationId: `${i}`,
        startedAt: 0,
        endedAt: 0,
        usage: { cpuEstimated: false },
      });
    await expect.poll(() => logger.errors).toEqual(["the meter's spool can't be written"]);
    return { disk, logger, options, reporter };
  }

  test("spools what it has held in memory as soon as there is room, for a later server to send", async () => {
    const { disk, options, reporter } = await refusedByDisk();
    disk.free();
    await expect.poll(() => readdirSync(options.spoolFolder)).toEqual([expect.stringMatching(/\.report$/)]);
    await reporter.close();

    const received = [];
    const store = async ({ invocations }) => void received.push(...invocations);
    atEnd(await consume({ socketPath: options.socketPath, store, onError() {} }));
    const next = await Reporter.open(options);
    atEnd(() => next.close());
    await expect.poll(() => received.length).toBe(1000);
  });

  test("says what is lost if it must close before that, and leaves no part of a file", async () => {
    const { logger, options, reporter } = await refusedByDisk();
    await reporter.close();
    expect(logger.errors.at(-1)).toContain("is lost");
    expect(readdirSync(options.spoolFolder)).toEqual([]);
  });
});

test.skipIf(lacksDisks())("the local Lambda blames its disk, and not the zip", async () => {
  const disk = mountDisk();
  disk.fill();
  const ZipFile = Buffer.from(zipSync({ "index.js": randomBytes(10) })).toString("base64");
  await expect(new Packages(join(disk.path, "packages")).unpack({ ZipFile })).rejects.toThrow("disk is full");
  expect(readdirSync(join(disk.path, "packages"))).toEqual([]);
});

test.skipIf(lacksDisks() || lacks("bubblewrap"))(
  "a server goes on when its log can't be written, and one that can't announce itself ends",
  async () => {
    const member = new Member("server", { args: [] });
    await member.startServer();
    await expect.poll(() => member.log).toContain("Listening");
    // The rest of a file's last page would still take a line or two.
    appendFileSync(member.logFile, "\n".repeat(65_536 - statSync(member.logFile).size));
    for (const disk of Object.values(member.disks)) disk.fill();
    const refused = await member.api(member.token, "POST", "/v1/orgs", { name: "acme" });
    expect(refused.json.error).toMatchObject({ code: "UNAVAILABLE", retryable: true });
    const headers = { authorization: `Bearer ${member.token}`, "transfer-encoding": "chunked" };
    const upload = { method: "PUT", headers, body: randomBytes(10_000) };
    const { json } = await get(`${member.address.admin_url}/v1/artifacts/${"0".repeat(64)}`, upload);
    expect(json.error).toMatchObject({ code: "UNAVAILABLE", retryable: true });
    expect((await member.api(member.token, "GET", "/v1/orgs")).status).toBe(200);

    for (const disk of Object.values(member.disks)) disk.free();
    expect((await member.endServer("SIGTERM")).status).toBe(0);
    // On a full disk a start may fail at any of several writes. This makes it the last.
    symlinkSync("/dev/full", join(member.data, "server.json.new"));
    expect(await member.startServer()).toBe(false);
    expect(member.log).toMatch(/error: .*no space left/);
    expect(readdirSync(member.data).filter((name) => name.startsWith("server.json"))).toEqual([]);
  },
);
