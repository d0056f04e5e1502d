import { setImmediate } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Turns } from "../../store/durable-objects/turns.ts";

test("whatever writers and backups do, a folder has one writer, who is still while it is copied", async () => {
  const actor = fc.record({
    kind: fc.constantFrom("leaves", "lingers", "fails to start", "copies"),
    before: fc.nat(6),
    during: fc.nat(6),
  });
  const pause = async (turns) => {
    for (let i = 0; i < turns; i++) await setImmediate();
  };
  await fc.assert(
    fc.asyncProperty(fc.array(actor, { maxLength: 8 }), async (actors) => {
      const turns = new Turns(1);
      const writing = new Set();
      let holders = 0;
      let copying = 0;

      async function act({ kind, before, during }) {
        await pause(before);
        if (kind === "copies") {
          return turns.whileStill("f", async () => {
            expect([writing.size, copying++]).toEqual([0, 0]);
            await pause(during);
            expect([writing.size, --copying]).toEqual([0, 0]);
          });
        }
        const turn = await turns.take("f");
        expect([holders++, copying]).toEqual([0, 0]);
        const stopped = Promise.withResolvers();
        writing.add(turn);
        await pause(during);
        let isAlive = true;
        const thaw = () => isAlive && writing.add(turn);
        if (kind !== "fails to start")
          turn.attach({ freeze: () => writing.delete(turn), thaw, stop: stopped.resolve });
        await (kind === "lingers" ? stopped.promise : pause(during));
        isAlive = false;
        writing.delete(turn);
        holders -= 1;
        turn.release();
      }

      // The last comes after all others have asked, and so ends the turn of one that lingers.
      await Promise.all([...actors, { kind: "leaves", before: 8, during: 0 }].map(act));
      await setImmediate();
      expect(turns.has("f")).toBe(false);
    }),
    { seed: 8, numRuns: 150 },
  );
});
