import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { BUNDLE, indexWith, packArtifact } from "../../model/artifact.ts";
import { sha256 } from "../../model/digest.ts";
import { ArtifactCache } from "../../runners/remote/artifact-cache.ts";
import { dataFrame, FrameReader, messageFrame } from "../../runners/remote/frames.ts";
import { toLetGo } from "../../runners/remote/node/upkeep.ts";
import { place } from "../../runners/remote/placement.ts";
import { scratch } from "../support/cleanup.ts";
import { times } from "../support/http.ts";

describe("placement", () => {
  const part = fc.integer({ min: 0, max: 100 }).map((it) => it / 100);
  const rarely = fc.nat(4).map((it) => it === 0);
  const node = fc.record({
    id: fc.uuid(),
    isWarm: fc.boolean(),
    isSaturated: fc.boolean(),
    isDoubted: rarely,
    refusedAt: fc.option(fc.nat(), { nil: undefined, freq: 2 }),
    busy: part,
    memory: part,
    processors: fc.integer({ min: 1, max: 8 }),
    calls: fc.nat(50),
  });
  const nodes = fc.uniqueArray(node, { selector: (it) => it.id, minLength: 1, maxLength: 12 });
  const idle = { isWarm: false, isSaturated: false, isDoubted: false, refusedAt: undefined };

  test("prefers a node that answers, then room, then spare CPU, then warmth, then the least load", async () => {
    const wishes = [
      (it) => !it.isDoubted,
      (it) => it.refusedAt === undefined,
      (it) => !it.isSaturated,
      (it) => it.isWarm,
    ];
    await fc.assert(
      fc.property(fc.uuid(), nodes, (revision, all) => {
        const chosen = place(revision, all);
        let left = all;
        for (const [i, wish] of wishes.entries()) {
          if (left.some(wish)) left = left.filter(wish);
          else if (i < 2) break;
        }
        expect(left).toContain(chosen);
        if (chosen.isDoubted || chosen.refusedAt !== undefined) return;
        const isFarBetter = (it) =>
          chosen.isWarm
            ? it.calls < chosen.calls && it.busy <= chosen.busy && it.processors >= chosen.processors
            : it.busy < chosen.busy - 0.26 && it.memory <= chosen.memory;
        expect(left.filter(isFarBetter)).toEqual([]);
      }),
    );
  });

  test("a cold function's node depends neither on the gateway nor on the nodes that lose", async () => {
    await fc.assert(
      fc.property(fc.uuid(), nodes, fc.nat(), (revision, any, dropped) => {
        const all = any.map((it) => ({ ...it, ...idle }));
        const { id } = place(revision, all);
        const seenByAnother = all.toReversed().map((it) => ({ ...it, calls: 50 - it.calls }));
        const fewer = seenByAnother.filter((it, i) => it.id === id || i !== dropped % all.length);
        expect(place(revision, fewer).id).toBe(id);
      }),
    );
  });

  test("cold functions spread over equal nodes", () => {
    const all = ["a", "b", "c", "d"].map((id) => ({
      id,
      ...idle,
      busy: 0,
      memory: 0,
      processors: 1,
      calls: 0,
    }));
    const placed = Map.groupBy(Array(400).keys(), (i) => place(String(i), all).id);
    expect(all.filter(({ id }) => placed.get(id).length > 70)).toEqual(all);
  });
});

describe("frames", () => {
  const Message = z.object({ text: z.string() });
  function readerOf(mostBytes) {
    const heard = [];
    const handler = { onMessage: (it) => heard.push(it), onData: (bytes) => heard.push(...bytes) };
    return { heard, reader: new FrameReader(Message, mostBytes, handler) };
  }

  test("come out as they went in, wherever the bytes are cut", async () => {
    const frame = fc.oneof(fc.uint8Array(), fc.record({ text: fc.string({ unit: "binary" }) }));
    await fc.assert(
      fc.property(fc.array(frame), fc.integer({ min: 1, max: 30 }), (frames, size) => {
        const { heard, reader } = readerOf(1000);
        const bytes = Buffer.concat(frames.map((it) => ("text" in it ? messageFrame(it) : dataFrame(it))));
        for (let at = 0; at < bytes.length; at += size) reader.read(bytes.subarray(at, at + size));
        expect(heard).toEqual(frames.flatMap((it) => ("text" in it ? it : [...it])));
      }),
    );
  });

  test.each([
    ["too long, before it has come", messageFrame({ text: "x".repeat(100) }).subarray(0, 5)],
    ["of another shape", messageFrame({ text: 1 })],
    ["no frame", Buffer.from("GET / HTTP/1.1")],
  ])("a message is refused that is %s", (_how, bytes) => {
    expect(() => readerOf(50).reader.read(bytes)).toThrow();
  });
});

test("a node keeps only the cold revisions that were called last, and none that is warm goes", () => {
  const all = Array.from({ length: 3000 }, (_, i) => ({
    i,
    isRetired: false,
    isCalled: true,
    idleBeats: 500 - i / 10,
  }));
  const { retired, removed } = toLetGo(
    all,
    () => true,
    ({ i }) => i < 500,
  );
  expect([retired, removed.toReversed()]).toEqual([[], all.slice(500, 1000)]);
});

describe("the artifact cache", () => {
  const packed = ["a", "b", "c"].map((code) =>
    packArtifact(indexWith({}), new Map(Object.values(BUNDLE).map((name) => [name, Buffer.from(code)]))),
  );
  const [a, b, c] = packed.map(sha256);

  function cacheIn(
    folder,
    { room = 2, source = (digest) => packed.find((it) => sha256(it) === digest) } = {},
  ) {
    const fetched = [];
    const fetch = async (org, digest) => fetched.push(`${org}.${digest}`) && source(digest);
    return { fetched, cache: new ArtifactCache({ folder, mostBytes: room * packed[0].length, fetch }) };
  }

  test("fetches once for all who ask, keeps orgs apart, and drops what was used longest ago", async () => {
    const folder = scratch();
    const { cache, fetched } = cacheIn(folder);
    expect((await times(3, () => cache.get("acme", a))).map((it) => it.digest)).toEqual([a, a, a]);
    for (const [org, digest] of [
      ["other", a],
      ["acme", a],
      ["acme", b],
    ])
      await cache.get(org, digest);
    expect(fetched).toEqual([`acme.${a}`, `other.${a}`, `acme.${b}`]);
    expect(readdirSync(folder).sort()).toEqual([`acme.${a}`, `acme.${b}`].sort());
    await expect(cache.get("..", a)).rejects.toThrow();
  });

  test("after a restart it has its whole files, and fetches a damaged one again", async () => {
    const folder = scratch({ [`acme.${c}.part`]: "half" });
    const before = cacheIn(folder).cache;
    for (const digest of [a, b]) await before.get("acme", digest);
    writeFileSync(join(folder, `acme.${b}`), packed[2]);
    const { cache, fetched } = cacheIn(folder);
    for (const digest of [a, b, b]) expect((await cache.get("acme", digest)).digest).toBe(digest);
    expect([fetched, readdirSync(folder).length]).toEqual([[`acme.${b}`], 2]);
    cacheIn(folder, { room: 1 });
    expect(readdirSync(folder)).toHaveLength(1);
  });

  test("keeps neither what has another digest nor what is larger than itself", async () => {
    const folder = scratch();
    await expect(cacheIn(folder, { source: () => packed[1] }).cache.get("acme", a)).rejects.toThrow(
      "damaged",
    );
    const small = new ArtifactCache({ folder, mostBytes: 10, fetch: async () => packed[0] });
    expect([(await small.get("acme", a)).digest, readdirSync(folder)]).toEqual([a, []]);
  });
});
