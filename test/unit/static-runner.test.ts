/** The static runner over a real object store, whose reads are watched. */
import { randomBytes } from "node:crypto";
import { rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { buildProject } from "../../builder/build.ts";
import { loadProject } from "../../builder/project.ts";
import { indexWith, packArtifact, unpackArtifact } from "../../model/artifact.ts";
import { headerValue } from "../../model/headers.ts";
import { KIB, MIB } from "../../model/limits.ts";
import { CATALOGUE_FILE, CONTENTS_FILE, NO_SPAN, packCatalogue } from "../../model/static-site.ts";
import { StaticRunner } from "../../runners/static/static.ts";
import { objectsInFolder } from "../../store/objects.ts";
import { atEnd, scratch } from "../support/cleanup.ts";
import { times } from "../support/http.ts";
import { siteProject } from "../support/site.ts";

const REVISION = { id: "r1", org: "acme" };
const FILM = randomBytes(4 * MIB);

async function built(files) {
  const { artifacts } = await buildProject(loadProject(siteProject(files)));
  return [...artifacts.values()][0];
}

const catalogueOf = (spans) =>
  packCatalogue(
    new Map(
      spans.map(([path, identity]) => [
        path,
        { tag: "0".repeat(32), spans: { identity, br: NO_SPAN, gzip: NO_SPAN } },
      ]),
    ),
  );

function byHand(catalogue, contents) {
  const files = new Map([
    [CATALOGUE_FILE, catalogue],
    [CONTENTS_FILE, Buffer.from(contents)],
  ]);
  return packArtifact(indexWith({ site: { spa: false } }), files);
}

async function serving(bytes, cacheBytes = MIB) {
  const folder = scratch();
  const objects = objectsInFolder(folder);
  await objects.put("site", bytes);
  const reads = { begun: 0, open: 0, bytes: 0 };
  const logger = { error: vi.fn() };
  const runner = new StaticRunner({
    cacheBytes,
    logger,
    async *readArtifact(_artifact, span, signal) {
      reads.begun += 1;
      reads.open += 1;
      try {
        for await (const chunk of objects.read("site", span, signal)) {
          reads.bytes += chunk.length;
          yield chunk;
        }
      } finally {
        reads.open -= 1;
      }
    },
  });
  atEnd(() => runner.close());
  await runner.deploy(REVISION, unpackArtifact(bytes));

  /** A `slow` caller asks for a pause after every chunk. */
  function call(target, { slow = false, wallMs = 30_000 } = {}) {
    const seen = { events: [], chunks: [] };
    const note = (event, fields) => Object.assign(seen, fields).events.push(event);
    const invocation = runner.invoke(
      { invocationId: "i", revisionId: REVISION.id, deadline: Date.now() + wallMs },
      { method: "GET", target, headers: [], body: null },
      {
        head: (status, _text, headers) => note("head", { status, headers }),
        data: (chunk) => seen.chunks.push(chunk) && !slow,
        end: () => note("end", { body: Buffer.concat(seen.chunks) }),
        fail: (error) => note("fail", { error }),
      },
    );
    const done = invocation.settled.then((settlement) => Object.assign(seen, { settlement }));
    const flowing = () => expect.poll(() => seen.chunks.length).toBeGreaterThan(0);
    return { seen, invocation, done, flowing };
  }
  return { runner, reads, logger, call, stored: join(folder, "site") };
}

describe("the cache", () => {
  test("reads once for calls that miss together, though one hangs up, and not at all for later ones", async () => {
    const { call, reads } = await serving(await built({ "a.txt": "a" }));
    call("/a.txt").invocation.cancel();
    const answers = [...(await times(50, () => call("/a.txt").done)), await call("/a.txt").done];
    expect(answers.map((it) => String(it.body))).toEqual(Array(51).fill("a"));
    expect(answers[0].settlement).toEqual({ started: true });
    // The catalogue and the file.
    expect(reads.begun).toBe(2);
  });

  test("keeps what was used last, within its bytes, and a large file pushes nothing out", async () => {
    const files = Object.fromEntries([1, 2, 3].map((n) => [`${n}.png`, randomBytes(400 * KIB)]));
    const { call, reads } = await serving(await built({ ...files, "film.mp4": FILM }));
    const wasRead = [];
    for (const name of ["1.png", "2.png", "1.png", "3.png", "film.mp4", "1.png", "3.png", "2.png"]) {
      const before = reads.begun;
      expect((await call(`/${name}`).done).body.equals(files[name] ?? FILM)).toBe(true);
      if (reads.begun > before) wasRead.push(name);
    }
    expect(wasRead).toEqual(["1.png", "2.png", "3.png", "film.mp4", "2.png"]);
  });

  test("finds any of 30,000 files, though it is smaller than their catalogue", async () => {
    const spans = Array.from({ length: 30_000 }, (_, i) => [`pages/${i}.html`, { start: 5 * i, length: 5 }]);
    const contents = spans.map((_, i) => String(i).padStart(5)).join("");
    const { call } = await serving(byHand(catalogueOf(spans), contents));
    await fc.assert(
      fc.asyncProperty(fc.nat(35_000), async (i) => {
        const { status, body } = await call(`/pages/${i}`).done;
        expect(status === 200 ? Number(body) : status).toBe(i < 30_000 ? i : 404);
      }),
      { numRuns: 300 },
    );
  });
});

describe("a large file", async () => {
  const bytes = await built({ "film.mp4": FILM });

  test("is read no faster than it is taken, and an undeploy waits for its end", async () => {
    const { runner, call, reads } = await serving(bytes);
    const { seen, invocation, flowing } = call("/film.mp4", { slow: true });
    await flowing();
    const undeployed = runner.undeploy(REVISION).then(() => [...seen.events]);
    expect(await call("/film.mp4").done).toMatchObject({
      error: { kind: "NotFound" },
      settlement: { started: false },
    });
    for (let resumed = 0; !seen.body; resumed++) {
      expect(seen.chunks.length).toBeLessThanOrEqual(resumed + 1);
      expect(reads.bytes - seen.chunks.reduce((sum, it) => sum + it.length, 0)).toBeLessThan(256 * KIB);
      invocation.resume();
      await new Promise(setImmediate);
    }
    expect(seen.body.equals(FILM)).toBe(true);
    expect(await undeployed).toEqual(["head", "end"]);
  });

  test.each([
    ["its caller hangs up", (_runner, invocation) => invocation.cancel(), undefined],
    ["the server stops", (runner) => runner.close(), "NotProvisioned"],
    ["its deadline passes", () => vi.advanceTimersByTime(30_000), "DeadlineExceeded"],
  ])("is let go when %s", async (_when, act, kind) => {
    const { runner, call, reads, logger } = await serving(bytes);
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    const { invocation, done, flowing } = call("/film.mp4", { slow: true });
    await flowing();
    act(runner, invocation);
    vi.useRealTimers();
    const { events, error, chunks } = await done;
    await expect.poll(() => reads.open).toBe(0);
    expect([events, error?.kind, chunks.length]).toEqual([kind ? ["head", "fail"] : ["head"], kind, 1]);
    expect(logger.error).not.toHaveBeenCalled();
  });

  test("that the store has cut short fails, and one that it has lost fails before the head", async () => {
    const { call, stored, logger } = await serving(bytes);
    truncateSync(stored, MIB);
    expect(await call("/film.mp4").done).toMatchObject({
      events: ["head", "fail"],
      error: { kind: "Provider" },
    });
    rmSync(stored);
    const { events, error } = await call("/film.mp4").done;
    expect([events, error.message.includes(stored)]).toEqual([["fail"], false]);
    expect(logger.error).toHaveBeenCalledTimes(2);
  });
});

describe("a hand-made artifact", () => {
  const one = catalogueOf([["a", { start: 0, length: 4 }]]);

  test.each([
    ["leads outside contents.bin", catalogueOf([["a", { start: 1, length: 4 }]])],
    ["leads outside contents.bin", catalogueOf([["a", { start: 2 ** 32 - 1, length: 2 }]])],
    ["ends within a record", one.subarray(1)],
    ["is out of order", Buffer.concat([one, one])],
  ])("is refused if its catalogue %s", async (cause, catalogue) => {
    await expect(serving(byHand(catalogue, "1234"))).rejects.toThrow(cause);
  });

  test("can't make a redirect leave the site, whatever paths it has", async () => {
    const part = fc.constantFrom("/", "\\", ".", "..", "evil.example", "\r\n", "\t", ":", "@", "?", "#", "é");
    const paths = await fc.sample(fc.array(part, { minLength: 1, maxLength: 4 }), { numRuns: 500, seed: 1 });
    const names = [...new Set(paths.map((parts) => parts.join("")))];
    const { call } = await serving(byHand(catalogueOf(names.map((it) => [`${it}/index.html`, NO_SPAN])), ""));
    const targets = names.flatMap((it) => [
      encodeURIComponent(it),
      encodeURIComponent(it).replaceAll("%2F", "/"),
    ]);
    const answers = await Promise.all(targets.map((it) => call(`/${it}`).done));
    const locations = answers.flatMap(({ headers }) => headerValue(headers, "location") ?? []);
    expect(locations.length).toBeGreaterThan(100);
    for (const location of locations)
      expect(new URL(location, "https://site.example").href).toBe(`https://site.example${location}`);
  });
});
