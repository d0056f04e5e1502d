import { join } from "node:path";
import { PassThrough } from "node:stream";
import * as fc from "fast-check";
import { beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { buildProject } from "../../builder/build.ts";
import { packOutput, unpackOutput } from "../../builder/confined/output.ts";
import { toolkit } from "../../builder/confined/toolkit.ts";
import { loadProject } from "../../builder/project.ts";
import { LIMITS } from "../../model/limits.ts";
import { Builder } from "../../server/builds.ts";
import { openBackends } from "../../store/backends.ts";
import { BUILD_LEASE_MS, Builds } from "../../store/builds.ts";
import { storeOn } from "../../store/store.ts";
import { scratch } from "../support/cleanup.ts";
import { answering, project } from "../support/loams.ts";
import { lacks } from "../support/machine.ts";
import { POSTGRES, postgresServer } from "../support/postgres.ts";

const ORGS = ["a", "b", "c"];
const SOURCES = { files: [{ path: "loams.toml", content: "\0" }] };

let database;
let store;
let builds;
let now;

async function open(url) {
  const settings = { data: scratch(), database: url };
  const backends = await openBackends(settings, console);
  store = await storeOn(backends, settings, console);
  database = backends.database;
  builds = new Builds(database);
  for (const org of ORGS) await store.orgs.create(org);
  return store.close;
}

async function reset() {
  await database.deleteFrom("builds").execute();
  for (const org of ORGS) await store.projects.claim(org, org);
  now = Date.UTC(2027, 0);
}

const add = async (org) => ({
  org,
  project: org,
  ...(await builds.add({ org, project: org }, SOURCES, ++now)),
});
const find = (build) => builds.find(build, build.id, now);

for (const isPostgres of [false, true]) {
  describe.skipIf(isPostgres && lacks(POSTGRES))(`on ${isPostgres ? "PostgreSQL" : "SQLite"}`, () => {
    beforeAll(async () => open(isPostgres ? await (await postgresServer()).fresh() : undefined));
    beforeEach(reset);

    test("builders that race never share a build, an org's run in order, and every one ends", async () => {
      const steps = fc.array(
        fc.tuple(fc.constantFrom("add", "claim", "renew", "release", "finish", "wait"), fc.nat(8)),
        { minLength: 20, maxLength: 40 },
      );
      const property = fc.asyncProperty(steps, async (chosen) => {
        await reset();
        const [all, claims] = [[], []];
        const headOf = (org) => all.find((it) => it.org === org && !it.end);
        const claimAll = async () => {
          now += 1;
          const due = ORGS.flatMap((org) => headOf(org) ?? []).filter((it) => it.until <= now);
          const won = (await Promise.all([1, 2, 3, 4].map(() => builds.claim(now)))).filter(Boolean);
          for (const build of due)
            if (build.attempts === LIMITS.buildAttempts) build.end = "began this build 3 times";
          expect(won.map(({ id }) => id)).toEqual(
            expect.arrayContaining(due.flatMap((it) => (it.end ? [] : it.id))),
          );
          for (const claim of won) {
            const build = headOf(claim.org);
            expect([claim.id, build.until <= now]).toEqual([build.id, true]);
            Object.assign(build, { claim, attempts: build.attempts + 1, until: now + BUILD_LEASE_MS });
            claims.unshift(claim);
          }
        };
        for (const [step, n] of chosen) {
          const claim = claims[n % claims.length];
          const held = all.find((it) => claim && it.claim === claim && !it.end);
          if (step === "add") all.push({ ...(await add(ORGS[n % 3])), attempts: 0, until: 0 });
          else if (step === "claim") await claimAll();
          else if (step === "wait") now += (n * BUILD_LEASE_MS) / 4;
          else if (!claim) continue;
          else if (step === "renew") {
            expect(await builds.renew(claim, now)).toBe(held !== undefined);
            if (held) held.until = now + BUILD_LEASE_MS;
          } else if (step === "release") {
            await builds.release(claim);
            if (held) Object.assign(held, { claim: undefined, attempts: held.attempts - 1, until: 0 });
          } else {
            await builds.finish(claim, { log: `\0${claim.holder}` }, now);
            if (held) held.end = `\0${claim.holder}`;
          }
        }
        while ((await builds.nextDue()) !== undefined) {
          now += BUILD_LEASE_MS;
          await claimAll();
        }
        for (const build of all) expect((await find(build)).log).toContain(build.end);
      });
      await fc.assert(property, { numRuns: 10 });
    });

    test("orgs take turns", async () => {
      for (const org of "aaabbc") await add(org);
      let order = "";
      for (let claim = await builds.claim(++now); claim; claim = await builds.claim(++now)) {
        order += claim.org;
        await builds.finish(claim, { log: "" }, now);
      }
      expect(order).toBe("abcaba");
    });

    test("an org has only so many waiting and so many kept, and those that have ended are swept", async () => {
      const tries = await Promise.allSettled(
        Array.from({ length: LIMITS.buildsWaiting + 4 }, () => add("a")),
      );
      expect(tries.flatMap((it) => it.reason?.code ?? [])).toEqual(Array(4).fill("RATE_LIMITED"));
      await store.projects.delete("a");

      const ended = [];
      while (ended.length <= LIMITS.buildsKept) {
        ended.push(await add("b"));
        await builds.finish(await builds.claim(now), { log: "" }, now);
      }
      expect([await find(ended[0]), (await find(ended[1])).state]).toEqual([undefined, "failed"]);
      const sweepAt = now - 1 + LIMITS.endedBuildMs;
      const waiting = await add("b");
      await builds.sweep(new Date(sweepAt));
      const left = await database.selectFrom("builds").select("id").orderBy("number").execute();
      expect(left.map(({ id }) => id)).toEqual([ended.at(-1).id, waiting.id]);
    });
  });
}

describe("a builder whose builds never end", () => {
  beforeAll(() => open());
  beforeEach(reset);

  function start(queue = builds) {
    const [timers, running] = [new Set(), new Set()];
    const clock = {
      now: () => now,
      after(ms, ring) {
        const timer = { at: now + ms, ring };
        timers.add(timer);
        return () => timers.delete(timer);
      },
    };
    const startSandbox = async ({ org }) => {
      const { promise: exited, resolve } = Promise.withResolvers();
      running.add(org);
      const kill = () => running.delete(org) && resolve({ how: "SIGKILL" });
      const [stdout, stderr] = [new PassThrough(), new PassThrough()];
      return {
        stdout,
        stderr,
        exited,
        kill,
        hasMemoryLimit: true,
        gauge: { cpuUsec: () => 0 },
        release() {},
      };
    };
    const builder = new Builder({
      store: { ...store, builds: queue },
      sandboxes: { start: startSandbox },
      isolation: "none",
      clock,
      logger: { warn() {}, error() {} },
    });
    onTestFinished(() => builder.close());
    builder.wake();
    const pass = async (seconds) => {
      for (let i = 0; i < seconds; i++) {
        now += 1000;
        for (const timer of [...timers]) if (timer.at <= now && timers.delete(timer)) timer.ring();
        await builds.nextDue();
      }
    };
    return { builder, timers, pass, orgs: () => [...running].sort() };
  }

  test("runs two at once, keeps their leases, and hands them back when it closes", async () => {
    const queued = [await add("a"), await add("a"), await add("b"), await add("c")];
    const states = async () => (await Promise.all(queued.map(find))).map((it) => it.state).join(" ");
    const { builder, timers, pass, orgs } = start();
    await expect.poll(orgs).toEqual(["a", "b"]);
    await pass(70);
    expect(await states()).toBe("running queued running queued");

    await store.projects.delete(queued.splice(2, 1)[0].project);
    await pass(5);
    await expect.poll(orgs).toEqual(["a", "c"]);
    await builder.close();
    expect([await states(), orgs(), timers.size]).toEqual(["queued queued queued", [], 0]);
  });

  test("stops a build before its lease lapses if the store does not answer", async () => {
    const build = await add("a");
    const { pass, orgs } = start({
      nextDue: () => builds.nextDue(),
      claim: (at) => builds.claim(at),
      renew: () => new Promise(() => {}),
    });
    await expect.poll(orgs).toEqual(["a"]);
    await pass(25);
    await expect.poll(orgs).toEqual([]);
    expect((await find(build)).state).toBe("running");
  });
});

test("a build's output is taken only if it is whole and its artifacts are those that it names", async () => {
  const [one, other] = await Promise.all(
    ["one", "other"].map((text) => buildProject(loadProject(project("a", { app: answering(text) })))),
  );
  const packed = (output) => Buffer.concat(packOutput(output));
  const whole = packed(one);
  expect(unpackOutput(whole).snapshot).toEqual(one.snapshot);
  for (const forged of [{ artifacts: other.artifacts }, { artifacts: new Map() }, { snapshot: undefined }])
    expect(() => unpackOutput(packed({ ...one, ...forged }))).toThrow("not those that its snapshot names");
  await fc.assert(
    fc.property(fc.nat(whole.length - 1), (at) => {
      expect(() => unpackOutput(whole.subarray(0, at))).toThrow("the build's output");
      if (at <= whole.indexOf("\n")) return;
      expect(() => unpackOutput(Buffer.from(whole).fill(whole[at] ^ 1, at, at + 1))).toThrow(/artifact/);
    }),
  );
});

test("where Loams is a project's dependency, a build sees the builder's packages beside it and no others", () => {
  const host = scratch({
    "node_modules/loams-functions/dist/a.js": "",
    "node_modules/loams-functions/.loams/secrets.key": "",
    "node_modules/ajv/package.json": '{ "dependencies": { "hoisted": "1", "nested": "1" } }',
    "node_modules/ajv/node_modules/nested/a.js": "",
    "node_modules/hoisted/a.js": "",
    "node_modules/private/a.js": "",
  });
  const { folders } = toolkit(true, join(host, "node_modules/loams-functions/package.json"));
  const seen = ["loams-functions/dist", "ajv", "hoisted"].map((it) => `node_modules/${it}`);
  expect(folders).toEqual(Object.fromEntries(seen.map((it) => [`loams/${it}`, join(host, it)])));
});
