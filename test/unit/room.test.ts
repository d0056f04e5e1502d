import * as fc from "fast-check";
import { expect, test } from "vitest";
import { FairShare } from "../../model/fair-share.ts";
import { TokenBucket } from "../../model/token-bucket.ts";
import { Repacking } from "../../runners/resident/repacking.ts";
import { callCapacity, displaced, evictions, memoryMbOf, packCapacity } from "../../runners/resident/room.ts";

test("an instance's room is the lesser of what its memory and its descriptors allow", () => {
  expect([callCapacity(512, 20_000), callCapacity(512, 1024), callCapacity(32, 20_000)]).toEqual([
    2048, 240, 128,
  ]);
});

test("a pack's size and memory limit are held to the node's", () => {
  expect([8192, 160, 1].map((mb) => packCapacity(mb * 2 ** 20))).toEqual([64, 10, 2]);
  expect([[128, 256], [512, 512, 512], [2048]].map((it) => memoryMbOf(it, 2 ** 30))).toEqual([
    384, 1024, 2048,
  ]);
});

test.each([
  [100, 1],
  [2000, 9],
])("64 functions that come %i ms apart are packed %i times", (gapMs, expected) => {
  const repacking = new Repacking();
  let count = 0;
  let isDue = false;
  for (let now = 0; now < 300_000; now += 100) {
    if (now % gapMs === 0 && now < 64 * gapMs) {
      repacking.changed(now);
      isDue = true;
    }
    if (!isDue || !repacking.begin(now)) continue;
    isDue = false;
    count += 1;
  }
  expect(count).toBe(expected);
});

test("functions that never stop coming are still packed within a minute", () => {
  const repacking = new Repacking();
  const begun = Array.from({ length: 130 }, (_, i) => i * 500).filter((now) => {
    repacking.changed(now);
    return repacking.begin(now);
  });
  expect(begun).toEqual([60_000]);
});

test("eviction spares the busy, takes the longest idle first, and takes no more than it must", async () => {
  const tenancy = fc.record({
    mostIdleMs: fc.constant(80),
    bytes: fc.nat(100),
    idleForMs: fc.option(fc.nat(100), { nil: undefined }),
  });
  await fc.assert(
    fc.property(fc.array(tenancy), fc.nat(500), (all, bytes) => {
      const { evicted, fits } = evictions(all, { bytes, instances: 100 });
      const kept = all.filter((it) => !evicted.includes(it));
      const keptBytes = kept.reduce((sum, it) => sum + it.bytes, 0);
      const longestKept = Math.max(-1, ...kept.map((it) => it.idleForMs ?? -1));
      expect(evicted.every((it) => it.idleForMs >= longestKept)).toBe(true);
      expect(longestKept).toBeLessThan(fits ? 80 : 0);
      expect(fits).toBe(keptBytes <= bytes);
      const last = evicted.at(-1);
      if (last?.idleForMs < 80) expect(keptBytes + last.bytes).toBeGreaterThan(bytes);
    }),
  );
});

test("an instance that is overdue goes before one that has been idle for longer", () => {
  const all = [
    { bytes: 1, idleForMs: 200, mostIdleMs: 300 },
    { bytes: 1, idleForMs: 40, mostIdleMs: 30 },
  ];
  expect(evictions(all, { bytes: 1, instances: 9 })).toEqual({ evicted: [all[1]], fits: true });
});

test("on a full node, an org below its share displaces the largest instance of the org that holds most", () => {
  const all = [
    { org: "hog", bytes: 30 },
    { org: "hog", bytes: 50 },
    { org: "modest", bytes: 20 },
  ];
  const room = { bytes: 100, instances: 100 };
  expect(displaced(all, "new", room)).toBe(all[1]);
  expect(displaced(all, "modest", room)).toBe(all[1]);
  expect(displaced(all, "hog", room)).toBeUndefined();
  expect(displaced(all, "new", { ...room, bytes: 300 })).toBeUndefined();
});

test("greedy orgs never take the whole, so the next still gets some", () => {
  const share = new FairShare(4000);
  const takeAll = (org) => {
    let count = 0;
    while (share.take(org)) count++;
    return count;
  };
  expect(["a", "b", "c"].map(takeAll)).toEqual([3555, 395, 44]);
});

test("a token bucket passes no more than its burst and its rate", async () => {
  await fc.assert(
    fc.property(fc.array(fc.nat(50), { minLength: 1, size: "large" }), (gaps) => {
      const bucket = new TokenBucket();
      let now = 0;
      const passed = gaps.filter((gap) => {
        now += gap;
        return bucket.take(now, 10, 5);
      });
      expect(passed.length).toBeLessThanOrEqual(5 + now / 100 + 1e-9);
      expect(passed.length).toBeGreaterThanOrEqual(Math.min(5, gaps.length));
    }),
  );
});
