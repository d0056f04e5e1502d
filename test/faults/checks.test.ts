/** The fault run is only as good as its plan and its checks, so these are tried on histories that are made up. */
import { describe, expect, test } from "vitest";
import { PROMISES } from "./checks/all.ts";
import { emptyHistory } from "./history.ts";
import { endsServer, KINDS, ROUNDS_PER_DECK, roundOf } from "./plan.ts";
import { WALL_MS } from "./targets.ts";

describe("a plan", () => {
  const roundsOf = (seed, from, count) => Array.from({ length: count }, (_, i) => roundOf(seed, from + i));

  test("follows from its seed alone", () => {
    expect(roundsOf(7, 0, 30)).toEqual(roundsOf(7, 0, 30));
    expect(roundsOf(7, 0, 30)).not.toEqual(roundsOf(8, 0, 30));
  });

  test("has every kind of fault in every deck", () => {
    for (let seed = 0; seed < 20; seed++) {
      const deck = roundsOf(seed, seed * ROUNDS_PER_DECK, ROUNDS_PER_DECK);
      const kinds = deck.flatMap(({ conditions, strike }) => [...conditions, strike].map((it) => it.kind));
      expect(new Set(kinds)).toEqual(new Set(KINDS));
    }
  });

  test("ends no server that has neither a disk nor a consumer", () => {
    const has = ({ conditions }, kind) => conditions.some((it) => it.kind === kind);
    const cornered = roundsOf(1, 0, 500).filter(
      (round) => endsServer(round.strike) && has(round, "full data disk") && has(round, "dead consumer"),
    );
    expect(new Set(cornered.map((round) => round.isLate))).toEqual(new Set([true]));
  });
});

describe("the checks", () => {
  /** One call, from 100,000 to 100,050 ms, that wrote a value under the second of two deploys. */
  function soundHistory() {
    const call = {
      id: "c",
      function: "f",
      project: "p",
      environment: "production",
      isMetered: true,
      operation: "kv",
      bodyBytes: 20,
      beganAt: 100_000,
      endedAt: 100_050,
      status: 200,
      invocationId: "i",
      runner: "supervisor",
      answer: { id: "c", version: 2 },
    };
    const record = { invocation_id: "i", function: "f", runner: "", start_unix_ms: 100_010 };
    const changeTo = (value) => ({ setting: "p/production", value, beganAt: value, endedAt: value });
    return {
      ...emptyHistory(),
      call,
      record,
      calls: [call],
      records: [record],
      changes: [changeTo(1), changeTo(2)],
      runs: new Map([["c", [100_020]]]),
      stored: new Map([["c", { bytes: 20, isIntact: true }]]),
    };
  }
  const set = (fields) => (history) => Object.assign(history, fields);
  const setInCall = (fields) => (history) => Object.assign(history.call, fields);
  const killAt = (time) => set({ kills: [{ workingAt: time, killedAt: time + 20 }] });
  const excuse = (covers, from, to) => set({ excuses: [{ covers, from, to }] });
  const noRecord = set({ records: [] });
  const noValue = set({ stored: new Map() });
  const hangUp = setInCall({
    manner: "leaves",
    status: undefined,
    answer: undefined,
    invocationId: undefined,
  });
  const fail = (error) => setInCall({ status: 503, answer: { error } });
  const refuseWrite = setInCall({ status: 507, answer: { refusal: { retryable: true } } });
  const anyFault = excuse("all", 0, 200_000);
  const secondRecord = (fields) => (history) => history.records.push({ ...history.record, ...fields });
  const change = (fields) => (history) =>
    history.changes.push({ setting: "p/production", value: 3, beganAt: 3, endedAt: 3, ...fields });

  const violationsAfter = (edits) => {
    const history = soundHistory();
    for (const edit of edits) edit(history);
    return Object.values(PROMISES).flatMap((check) => check(history).map((line) => line.split(":")[0]));
  };

  test.for([
    ["a sound history", []],
    ["a record lost to a kill within the batch's second", [noRecord, killAt(101_000)]],
    ["a call that a kill found in flight", [hangUp, noRecord, killAt(100_030)]],
    ["the record of a call whose client left before the head", [hangUp]],
    ["a failure during a fault", [fail({}), anyFault]],
    ["a write that a full disk refused", [refuseWrite, noValue, excuse("writes", 0, 200_000)]],
    ["a deploy that failed, and was not made", [change({ failure: "cut off" }), anyFault]],
    [
      "a deploy that failed, and was made",
      [change({ failure: "cut off" }), anyFault, setInCall({ answer: { id: "c", version: 3 } })],
    ],
  ])("accept %s", ([_name, edits]) => {
    expect(violationsAfter(edits)).toEqual([]);
  });

  test.for([
    ["a second run", "ran twice", [set({ runs: new Map([["c", [100_020, 100_030]]]) })]],
    ["a false `retryable`", "ran, though", [fail({ retryable: true }), anyFault, noRecord, killAt(100_100)]],
    ["a missing record", "has no record", [noRecord]],
    ["a record lost to a kill after its batch", "has no record", [noRecord, killAt(101_300)]],
    ["a missing record of a call after a kill", "has no record", [noRecord, killAt(99_900)]],
    ["a missing record of a call whose client left", "has no record", [hangUp, noRecord]],
    [
      "the same, with a kill after its wall_ms",
      "has no record",
      [hangUp, noRecord, killAt(102_000 + WALL_MS)],
    ],
    ["a repeated record", "recorded twice", [secondRecord({})]],
    ["a second record under another id", "is the record of no call", [secondRecord({ invocation_id: "j" })]],
    [
      "two records for one call without a head",
      "is the record of no call",
      [hangUp, secondRecord({ invocation_id: "j" })],
    ],
    ["a record on an unmetered runner", "recorded, though its runner", [setInCall({ isMetered: false })]],
    [
      "a record of a refused call",
      "recorded, though it never",
      [fail({ retryable: true }), anyFault, set({ runs: new Map() })],
    ],
    ["a record of the wrong runner", "recorded for another", [setInCall({ runner: "lambda" })]],
    ["a lost value", "is lost", [noValue]],
    ["a lost event", "is lost", [setInCall({ operation: "publish" })]],
    ["a value cut short", "is damaged", [setInCall({ bodyBytes: 21 })]],
    ["a refused write that was made", "was refused as not made", [refuseWrite, anyFault]],
    ["a lost deploy", "had been replaced", [change({})]],
    ["another call's answer", "not its own", [setInCall({ answer: { id: "d" } })]],
    ["half an answer", "a part of the answer", [setInCall({ answerBytes: 100, receivedBytes: 50 })]],
    ["half an upload", "a part of the request", [setInCall({ operation: "upload" })]],
    ["a call that never ends", "outlasted", [hangUp, setInCall({ isStuck: true })]],
    ["a failure after a fault", "no fault to cause it", [fail({}), excuse("all", 0, 99_000)]],
    [
      "a full disk that fails a plain call",
      "no fault to cause it",
      [fail({}), setInCall({ operation: "call" }), excuse("writes", 0, 200_000)],
    ],
    [
      "a SIGTERM that fails a call in flight",
      "no fault to cause it",
      [fail({}), excuse("unstarted", 100_030, 200_000)],
    ],
    ["an internal error", "internal error", [fail({ code: "INTERNAL_ERROR" }), anyFault]],
    ["a crash", "ended by itself", [set({ mishaps: ["server ended by itself"] })]],
    ["a leftover", "process 7", [set({ leftovers: ["process 7 workerd"] })]],
  ])("find %s", ([_name, words, edits]) => {
    expect(violationsAfter(edits)).toEqual([expect.stringContaining(words)]);
  });
});
