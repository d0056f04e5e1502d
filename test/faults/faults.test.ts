/** One deck of rounds; or, when long.ts provides a run, as many as its minutes allow. */
import { afterAll, afterEach, beforeAll, describe, expect, inject, test } from "vitest";
import { lacks } from "../support/machine.ts";
import { censusOf } from "./census.ts";
import { PROMISES } from "./checks/all.ts";
import { isGood } from "./checks/calls.ts";
import { lacksDisks } from "./disk.ts";
import { describeRound, KINDS, ROUNDS_PER_DECK, roundOf } from "./plan.ts";
import { keepEvidence, replayOf, summaryOf } from "./report.ts";
import { finish, play } from "./run.ts";
import { WRITES } from "./targets.ts";
import { startWorld } from "./world.ts";

/**
 * The short run's seed deals no fault twice, and none hides another: its deploy, release and rollback each change what is
 * served, the server is killed with records in its spool, and a killed instance can be replaced.
 */
const provided = inject("faultRun");
const run = provided ?? { seed: 69_775, minutes: 0, parts: {} };
const { seed, minutes, parts } = run;

/** Between the calls to one function. */
const PAUSE_MS = minutes > 0 ? 40 : 400;
const MOST_SHOWN = 10;
const LONGEST_STEP_MS = 120_000;

async function inTime(step, name) {
  const { promise, reject } = Promise.withResolvers();
  using _timer = setTimeout(() => reject(new Error(`${name} does not end`)), LONGEST_STEP_MS);
  await Promise.race([step, promise]);
}

describe.skipIf(lacksDisks() || lacks("bubblewrap"))(`under the faults of seed ${seed}`, () => {
  const rounds = [];
  let world;
  let census;
  let isFinished = false;
  let hasFailed = false;

  async function playAll() {
    world = await startWorld(parts);
    world.load.begin(seed, PAUSE_MS);
    const endAt = Date.now() + minutes * 60_000;
    while (rounds.length < ROUNDS_PER_DECK || Date.now() < endAt) {
      const round = { ...roundOf(seed, rounds.length), beganAt: Date.now() };
      rounds.push(round);
      if (provided) console.log(describeRound(round));
      await inTime(play(world, seed, round), `Round ${round.number}`);
    }
    census = world.members.flatMap(censusOf);
    await inTime(finish(world), "The finish");
    if (provided) console.log(summaryOf(world.history, rounds));
    isFinished = true;
  }

  beforeAll(playAll, (minutes + 10) * 60_000);

  afterEach(({ task }) => {
    hasFailed ||= task.result.state === "fail";
  });

  afterAll(() => {
    if (isFinished && !hasFailed) return;
    console.error([...rounds.slice(-ROUNDS_PER_DECK).map(describeRound), replayOf(run)].join("\n"));
    if (world) console.error(`Its history and logs are in ${keepEvidence(world, rounds)}`);
  });

  test.for(Object.keys(PROMISES))("%s", (promise) => {
    const violations = PROMISES[promise](world.history);
    expect(violations.slice(0, MOST_SHOWN), `${violations.length} violations. ${replayOf(run)}`).toEqual([]);
  });

  test("the run has met every fault, runner and kind of write, and can see what a server has", () => {
    const good = world.history.calls.filter(isGood);
    const setOf = (items, keyOf) => [...new Set(items.map(keyOf))];
    const faults = rounds.flatMap((round) => [...round.conditions, round.strike]);
    expect(setOf(faults, (it) => it.kind).sort()).toEqual(KINDS.toSorted());
    expect(setOf(good, (it) => it.operation)).toEqual(expect.arrayContaining(WRITES));
    expect(setOf(good, (it) => `${it.function} on ${it.runner}`)).toEqual(
      expect.arrayContaining([
        ...["workerd on supervisor", "app on supervisor", "process on process", "site on static"],
        ...["lambda on lambda", "burst on lambda", "burst on supervisor"],
      ]),
    );
    expect(setOf(census, (it) => it.split(" ")[0]).sort()).toEqual([
      "cgroup",
      "code",
      "process",
      "socket",
      "temporary",
    ]);
  });
});
