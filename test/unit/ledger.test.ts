import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Account, Ledger } from "../../runners/resident/ledger.ts";
import { Watchdog } from "../../runners/resident/watchdog.ts";

function bench() {
  const counter = { usec: 0 };
  const unowned = { compileUsec: 0, overheadUsec: 0 };
  const ledger = new Ledger(() => counter.usec, unowned);
  const begin = () => {
    const account = new Account();
    ledger.open(account);
    return account;
  };
  const finish = (account) => {
    ledger.end(account);
    return ledger.close(account);
  };
  return { counter, unowned, ledger, begin, finish };
}

describe("the ledger", () => {
  test("keeps start-up, a lone call with its lagging CPU, and idle time apart", () => {
    const { counter, ledger, begin, finish } = bench();
    counter.usec = 500;
    const first = begin();
    counter.usec += 70;
    ledger.end(first);
    counter.usec += 3;
    expect(ledger.close(first)).toEqual({
      cpuUsec: 73,
      cpuEstimated: false,
      compileUsec: 500,
      overheadUsec: 0,
    });
    counter.usec += 9;
    expect(finish(begin())).toEqual({ cpuUsec: 0, cpuEstimated: false, compileUsec: 0, overheadUsec: 9 });
  });

  test("pays claims first, shares the rest among the active, and charges a waiter nothing", () => {
    const { counter, ledger, begin, finish } = bench();
    const [waiter, heavy, light] = [begin(), begin(), begin()];
    ledger.read();
    counter.usec += 1000;
    ledger.touch(heavy, 900);
    ledger.touch(light);
    ledger.read();
    expect([waiter, heavy, light].map(finish)).toMatchObject(
      [0, 950, 50].map((cpuUsec) => ({ cpuUsec, cpuEstimated: true })),
    );
  });

  test("with none active, all in flight share", () => {
    const { counter, ledger, begin } = bench();
    const accounts = [begin(), begin()];
    ledger.read();
    counter.usec += 11;
    ledger.read();
    expect(accounts.map((it) => it.cpuUsec)).toEqual([6, 5]);
  });

  test("hands out each microsecond exactly once, whatever happens", async () => {
    const step = fc.tuple(
      fc.constantFrom("begin", "touch", "end", "reopen", "close", "read"),
      fc.nat(),
      fc.nat(5000),
      fc.double({ min: 0, max: 1e12, noNaN: true }),
    );
    await fc.assert(
      fc.property(fc.array(step, { maxLength: 80, size: "max" }), (steps) => {
        const { counter, unowned, ledger, begin, finish } = bench();
        const open = [];
        const usages = [];
        for (const [action, pick, usec, claim] of steps) {
          counter.usec += usec;
          const i = pick % open.length;
          if (action === "begin") open.push(begin());
          else if (action === "read") ledger.read();
          else if (open.length === 0) continue;
          else if (action === "touch") ledger.touch(open[i], claim);
          else if (action === "end") ledger.end(open[i]);
          else if (action === "reopen") ledger.open(open[i]);
          else usages.push(finish(open.splice(i, 1)[0]));
        }
        usages.push(...open.map(finish));
        ledger.read();
        const parts = [...usages, unowned].flatMap((it) => [
          it.cpuUsec ?? 0,
          it.compileUsec,
          it.overheadUsec,
        ]);
        expect(parts.every((it) => Number.isInteger(it) && it >= 0)).toBe(true);
        expect(parts.reduce((sum, it) => sum + it)).toBe(counter.usec);
      }),
    );
  });
});

describe("the watchdog, with a limit of 100 ms,", () => {
  function withCalls(count, isolation = "bubblewrap") {
    const watchdog = new Watchdog(100, 0, isolation);
    for (let calls = 1; calls <= count; calls++) watchdog.callsChanged(calls, 0);
    return watchdog;
  }
  const looks = (watchdog, ...ms) => ms.map((it) => watchdog.look(it * 1000));

  test.each([0, 1])("stops an instance with %i calls just past it", (calls) => {
    expect(looks(withCalls(calls), 100, 101)).toEqual(["fine", "stop"]);
  });

  test.each([
    ["bubblewrap", 0.5],
    ["runsc", 2],
  ])("never adds up idle housekeeping in %s, but does a call's trickle", (isolation, ms) => {
    const trickle = Array.from({ length: 1000 }, (_, i) => i * ms);
    expect(looks(withCalls(0, isolation), ...trickle)).not.toContain("stop");
    expect(looks(withCalls(1, isolation), ...trickle)).toContain("stop");
  });

  test("gives a probe the whole limit to be answered in", () => {
    expect(looks(withCalls(50), 0, 20, 30, 130, 131)).toEqual(["fine", "fine", "probe", "probe", "stop"]);
  });

  test("is not put off by one call's output", () => {
    const watchdog = withCalls(50);
    const verdicts = [0, 30, 131].map((ms) => {
      watchdog.heardFrom("spinner");
      return watchdog.look(ms * 1000);
    });
    expect(verdicts.at(-1)).toBe("stop");
  });

  test("stops one that answers probes only when all budgets together are spent", () => {
    const watchdog = withCalls(3);
    const verdicts = [150, 300, 301].map((ms) => {
      watchdog.probeAnswered();
      return watchdog.look(ms * 1000);
    });
    expect(verdicts).toEqual(["fine", "fine", "stop"]);
  });

  test("never stops calls that take turns within their budgets, nor a waiter beside them", async () => {
    await fc.assert(
      fc.property(fc.array(fc.integer({ min: 0, max: 100_000 })), (costs) => {
        const watchdog = withCalls(1);
        let usec = 0;
        for (const [call, cost] of costs.entries()) {
          watchdog.callsChanged(2, usec);
          expect(watchdog.look(usec)).not.toBe("stop");
          usec += cost;
          expect(watchdog.look(usec)).not.toBe("stop");
          watchdog.heardFrom(call);
          watchdog.callsChanged(1, usec);
          expect(watchdog.look(usec)).not.toBe("stop");
        }
      }),
    );
  });
});
