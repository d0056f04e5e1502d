import * as fc from "fast-check";
import { expect, test } from "vitest";
import { TransientMap } from "../../model/transients.ts";

test("a transient map reads as a Map does, through all its renewals", async () => {
  const steps = fc.array(fc.tuple(fc.boolean(), fc.nat(7)), { minLength: 600, maxLength: 900 });
  await fc.assert(
    fc.property(steps, (changes) => {
      const [ours, plain] = [new TransientMap(), new Map()];
      const seen = (map) =>
        changes.map(([isSet, key], i) => [
          isSet ? void map.set(key, i) : map.delete(key),
          map.size,
          map.get(0),
        ]);
      expect(seen(ours)).toEqual(seen(plain));
      expect([...ours.entries()]).toEqual([...plain]);
    }),
    { seed: 1, numRuns: 10 },
  );
});
