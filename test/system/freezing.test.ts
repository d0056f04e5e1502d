import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { MIB } from "../../model/limits.ts";
import { residentHost } from "../support/host.ts";
import { descendantsOf, isAlive, lacks } from "../support/machine.ts";

for (const isolation of ["bubblewrap", "runsc"])
  describe.skipIf(lacks(isolation))(`a program in ${isolation}`, () => {
    test("writes nothing while it is frozen, goes on when thawed, and can be killed frozen", async () => {
      const { sandboxes } = await residentHost();
      const before = descendantsOf(process.pid);
      const program = { program: "/usr/bin/yes", args: [], env: {}, memoryBytes: 256 * MIB };
      const sandbox = await sandboxes.start({ isolation, org: "acme", ...program });
      let bytes = 0;
      sandbox.stdout.on("data", ({ length }) => {
        bytes += length;
      });
      sandbox.stderr.resume();
      const growth = async () => {
        const from = bytes;
        await sleep(300);
        return bytes - from;
      };
      await expect.poll(growth).toBeGreaterThan(0);
      sandbox.freeze();
      await expect.poll(growth).toBe(0);
      expect(await growth()).toBe(0);
      sandbox.thaw();
      await expect.poll(growth).toBeGreaterThan(0);

      const own = descendantsOf(process.pid).filter((pid) => !before.includes(pid));
      sandbox.freeze();
      await sandbox.discard();
      await expect.poll(() => own.filter(isAlive)).toEqual([]);
    });
  });
